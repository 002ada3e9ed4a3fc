"""Names for the links of an unlabelled routing matrix, read off the flows that each one carries."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse


def pairs(nodes: Sequence[Any], count: int) -> list[tuple[Any, Any]]:
    """`count` ordered pairs, origin-major: all of them, or all but the self pairs."""
    return [(a, b) for a in nodes for b in nodes if a != b or count == len(nodes) ** 2]


def access_links(matrix: sparse.csr_array, ends: Sequence[Sequence[Any]]) -> dict[int, str]:
    """The rows that carry exactly the flows from one node, or exactly those to it, with their names."""
    members: dict[str, list[int]] = defaultdict(list)
    for column, (origin, destination) in enumerate(ends):
        members[f"*>{origin}"].append(column)
        members[f"{destination}>*"].append(column)
    wanted = {tuple(columns): name for name, columns in members.items()}
    sizes = set(map(len, wanted))
    rows = {}
    for row in range(matrix.shape[0]):  # A leaf's only backbone link can look the same, and usually comes first.
        entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
        if entries.stop - entries.start in sizes and np.allclose(matrix.data[entries], 1):
            rows[wanted.get(tuple(sorted(matrix.indices[entries].tolist())))] = row
    return {row: name for name, row in rows.items() if name}


def link_names(matrix: sparse.csr_array, flows: Sequence[str]) -> list[str]:
    """A backbone link is named after the one flow that crosses it and no other; the rest are `link7` and so on."""
    names: dict[int, str] = {}
    ends = [flow.split(">") for flow in flows]
    if all(len(pair) == 2 for pair in ends):
        names = access_links(matrix, ends)
        rest = np.array([row for row in range(matrix.shape[0]) if row not in names], dtype=int)
        backbone = matrix[rest].tocsc()
        direct = [flow for flow in np.flatnonzero(np.diff(backbone.indptr) == 1).tolist() if len(set(ends[flow])) == 2]
        rows = rest[backbone.indices[backbone.indptr[direct]]].tolist()
        claims = Counter(rows)
        names |= {row: flows[flow] for row, flow in zip(rows, direct, strict=True) if claims[row] == 1}
    return [names.get(row, f"link{row + 1}") for row in range(matrix.shape[0])]

"""Finding the suspect labels in a user's own data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from netanom.core.errors import InputError, listing
from netanom.files.output import is_replaceable, protect_inputs, side_file, write_csv
from netanom.files.tables.table import place
from netanom.labels import DEFAULT_DEFENCE, DEFENCES, plugin_name
from netanom.labels.data.datasets import Dataset
from netanom.labels.data.table import Labelled, read_labelled
from netanom.labels.data.table_file import write_without
from netanom.labels.defences.by_name import NoDefence, make_defence, takes
from netanom.labels.screening import screen


@dataclass(frozen=True, eq=False)
class Audit:
    """What a defence made of a labelled table."""

    scores: pd.DataFrame
    """Every row in the table's order: `row` (from 0), any id, `label`, `suggested`, `score` and `flagged`."""
    cut: float
    """Rows that score above it are flagged."""
    defence: str
    notes: list[str]
    """What was odd in the table."""
    undecided: pd.DataFrame
    """Rows that may be poison or a rare family, and are kept: `group` (from 1), `row`, any id, `label`, `reason`."""
    files: list[Path] = field(default_factory=list)
    """The files that were written."""

    @property
    def mask(self) -> np.ndarray:
        """True at each flagged row, so that `frame[~audit.mask]` is the table without them."""
        return self.scores["flagged"].to_numpy()

    @property
    def flagged(self) -> pd.DataFrame:
        """The flagged rows, the most suspect first."""
        rows = self.scores[self.mask].drop(columns="flagged")
        return rows.sort_values("score", ascending=False, kind="stable", ignore_index=True)

    @property
    def estimated_rate(self) -> float:
        """The share of rows flagged."""
        return float(self.mask.mean())


def audit(
    data: str | Path | pd.DataFrame | ArrayLike,
    label: str | int | ArrayLike,
    *,
    id: str | int | None = None,
    ignore: str | Sequence[str | int] = (),
    defence: Any = DEFAULT_DEFENCE,
    model: Any = None,
    seed: int = 0,
    out: str | Path | None = None,
    cleaned: str | Path | None = None,
    undecided: str | Path | None = None,
) -> Audit:
    """Rank the rows of a labelled table by how suspect their labels are. Nothing is written unless asked.

    Args:
        data: A table's file, a DataFrame, or an array of features.
        label: The column of labels; or the labels themselves, one a row.
        id: A column that names the rows. It is copied to the results, and is no feature.
        ignore: Other columns that are no features. Every column of such a name is left out.
        defence: "cross-check", "knee", "knn", or your own as "my_file.py:MyDefence", a class or an object.
        model: A scikit-learn classifier or torch module for the defence to train, in place of its own.
        seed: Seeds the defence's samples and folds.
        out: A CSV file for the flagged rows. The knee plot goes beside it, as a PNG.
        cleaned: A file for the table without them. The other rows stay as they were typed.
        undecided: A CSV file for the undecided groups. By default any go beside `out`, or else `cleaned`.

    >>> rng = np.random.default_rng(0)
    >>> frame = pd.DataFrame({"size": rng.normal(np.repeat([0, 8], 30)), "kind": np.repeat(["ham", "spam"], 30)})
    >>> frame.loc[[3, 7], "kind"] = "spam"
    >>> sorted(audit(frame, "kind").flagged["row"])
    [3, 7]
    """
    name = plugin_name(defence, DEFENCES, "defence")
    plugin = make_defence(name)
    name = name if isinstance(name, str) else type(plugin).__name__
    if isinstance(plugin, NoDefence) or takes(plugin, "trusted"):
        why = "needs trusted rows, which an audit does not have" if takes(plugin, "trusted") else "flags nothing"
        raise InputError(f'"{name}" {why}. Use cross-check, knee or knn.')
    if model is not None and not takes(plugin, "model"):
        raise InputError(f"{name} trains no model. Leave the model out, or use knee or cross-check.")
    if seed < 0:
        raise InputError(f"The seed is {seed}. Give a whole number from 0 up.")
    file = Path(data).expanduser() if isinstance(data, str | Path) else None
    out, cleaned, undecided = (None if path is None else Path(path).expanduser() for path in (out, cleaned, undecided))
    named = [path for path in (out, cleaned, undecided) if path is not None]
    _check_outputs(file, named)
    read = _read(data, label, id, [ignore] if isinstance(ignore, str) else ignore)
    result = _judge(read, name, plugin, model, seed)
    result.files.extend(named)
    if cleaned is not None:
        write_without(read.table, file, result.mask, read.label, cleaned)
    if out is not None:
        from netanom.report.labels.plots import save_knee

        write_csv(result.flagged, out)
        with side_file(_beside(out, "knee.png")) as path:
            save_knee(result.scores.assign(cut=result.cut), path)
        result.files.append(path)
    if undecided is not None:
        write_csv(result.undecided, undecided)
    elif named and len(result.undecided):
        with side_file(_beside(named[0], "undecided.csv")) as path:
            write_csv(result.undecided, path)
        result.files.append(path)
    elif named and is_replaceable(outdated := _beside(named[0], "undecided.csv")):
        outdated.unlink(missing_ok=True)
    return result


def _beside(path: Path, ending: str) -> Path:
    return path.with_name(f"{Path(path.name.removesuffix('.gz')).stem}-{ending}")


def _check_outputs(file: Path | None, outputs: list[Path]) -> None:
    for at, path in enumerate(outputs):
        if path.is_dir() or path.suffix.lower() in (".xlsx", ".xls", ".parquet", ".png"):
            raise InputError(f"{path} cannot take a CSV table. Give the name of a file that ends in .csv.")
        if path.resolve() in [other.resolve() for other in outputs[:at]]:
            raise InputError(f"{path} is named for two different tables. Give two files.")
        protect_inputs(path, [file] if file else [])


def _read(data: Any, label: Any, id: str | int | None, ignore: Sequence[str | int]) -> Labelled:
    is_table = isinstance(data, str | Path | pd.DataFrame)
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, str | int):
        if not is_table:
            raise InputError("An array has no columns to name. Give the labels themselves: audit(x, y).")
        return read_labelled(data, label, id=id, ignore=ignore)
    if isinstance(data, pd.DataFrame) and np.shape(label) == (len(data),):
        # Where the labels were taken from the table by name, they must not stay in it as a feature.
        name = given if isinstance(given := getattr(label, "name", None), str) else "label"
        if name in data and not np.array_equal(data[name], label):
            name = "given label"
        return read_labelled(data.assign(**{name: np.asarray(label)}), name, id=id, ignore=ignore)
    if isinstance(data, str | Path) or id is not None or ignore:
        raise InputError("With a file, an id or columns to ignore, label must be the name of a column.")
    dataset = Dataset.from_arrays(data, label)
    table = pd.DataFrame(dataset.rows.x, columns=list(dataset.features), copy=False)
    table["label"] = dataset.labels[dataset.rows.y]
    table.attrs = {"name": "y", "row": "row", "header": list(table)}
    return Labelled(table, dataset, "label", None, [])


def _judge(read: Labelled, name: str, defence: Any, model: Any, seed: int) -> Audit:
    y, labels, notes = read.dataset.rows.y, read.dataset.labels, list(read.notes)
    if lone := [
        f'{place(read.table, row, read.label)} ("{labels[y[row]]}")'
        for row in np.flatnonzero(np.bincount(y)[y] == 1).tolist()
    ]:
        if len(labels) - len(lone) < 2:
            raise InputError(
                f"{lone[0]} is the only row of its class, which leaves nothing to compare. Add rows of it."
            )
        notes.append(f"Not judged, as the only row of its class; is it a typing slip? {listing(lone, 3)}.")
    verdict = screen(read.dataset, defence, model, seed)
    flagged = verdict.mask
    suggested = np.where(flagged, np.asarray(verdict.suggested), y)
    rows = pd.DataFrame({"row": np.arange(len(y)), "label": _as_column(labels, read)[y]})
    if read.id is not None:
        taken = (*rows, "suggested", "score", "flagged", "group", "reason")
        title = read.id if isinstance(read.id, str) and read.id not in taken else "id"
        rows.insert(1, title, _as_column(read.table[read.id], read))
    scores = rows.assign(
        suggested=_as_column(labels, read).take(suggested, allow_fill=True), score=verdict.scores, flagged=flagged
    )
    groups = verdict.undecided
    sizes = [len(group.rows) for group in groups]
    listed = rows.iloc[[row for group in groups for row in np.sort(group.rows)]].reset_index(drop=True)
    listed.insert(0, "group", np.repeat(np.arange(1, len(groups) + 1), sizes))
    listed["reason"] = np.repeat(np.array([group.reason for group in groups], object), sizes)
    return Audit(scores, verdict.cut, name, [*notes, *verdict.notes], listed)


def _as_column(values: Any, read: Labelled) -> Any:
    """Labels or ids as a pandas array. Text from a file that is all plain whole numbers becomes numbers."""
    column = pd.Series(values)
    whole = read.dataset.files and column.dtype == "str" and column.str.fullmatch(r"0|-?[1-9][0-9]{0,14}").all()
    return (column.astype("int64") if whole else column).array

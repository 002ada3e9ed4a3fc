"""Finding the suspect labels in a user's own data."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from netanom.core.errors import InputError, listing
from netanom.files.output import protect_inputs, write_csv
from netanom.files.tables.table import place, read_table
from netanom.labels import DEFENCES, known_name
from netanom.labels.data.datasets import Dataset
from netanom.labels.data.rows import standardiser
from netanom.labels.data.table import Labelled, read_labelled
from netanom.labels.defences.by_name import NEED_TRUSTED, defend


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
    defence: str = "cross-check",
    model: Any = None,
    seed: int = 0,
    out: str | Path | None = None,
    cleaned: str | Path | None = None,
) -> Audit:
    """Rank the rows of a labelled table by how suspect their labels are. Nothing is written unless asked.

    Args:
        data: A table's file, a DataFrame, or an array of features.
        label: The column of labels; or the labels themselves, one a row.
        id: A column that names the rows. It is copied to the results, and is no feature.
        ignore: Other columns that are no features.
        defence: "cross-check", "knee" or "knn".
        model: A scikit-learn classifier or torch module for the defence to train, in place of its own.
        out: A CSV file for the flagged rows. The knee plot goes beside it, as a PNG.
        cleaned: A CSV file for the table without them.

    >>> rng = np.random.default_rng(0)
    >>> frame = pd.DataFrame({"size": rng.normal(np.repeat([0, 8], 30)), "kind": np.repeat(["ham", "spam"], 30)})
    >>> frame.loc[[3, 7], "kind"] = "spam"
    >>> sorted(audit(frame, "kind").flagged["row"])
    [3, 7]
    """
    defence = known_name(defence, DEFENCES, "defence")
    if defence in (*NEED_TRUSTED, "none"):
        why = "flags nothing" if defence == "none" else "needs trusted rows, which an audit does not have"
        raise InputError(f'"{defence}" {why}. Use cross-check, knee or knn.')
    if seed < 0:
        raise InputError(f"The seed is {seed}. Give a whole number from 0 up.")
    file = Path(data).expanduser() if isinstance(data, str | Path) else None
    out, cleaned = (None if path is None else Path(path).expanduser() for path in (out, cleaned))
    _check_outputs(file, out, cleaned)
    read = _read(data, label, id, [ignore] if isinstance(ignore, str) else ignore)
    result = _judge(read, defence, model, seed)
    if out is not None:
        from netanom.report.labels.plots import save_knee

        write_csv(result.flagged, out)
        save_knee(result.scores.assign(cut=result.cut), figure_path(out))
    if cleaned is not None:
        write_csv(_as_given(read, file)[~result.mask], cleaned)
    return result


def figure_path(out: Path) -> Path:
    """Where the knee plot goes."""
    return out.with_name(f"{Path(out.name.removesuffix('.gz')).stem}-knee.png")


def _check_outputs(file: Path | None, out: Path | None, cleaned: Path | None) -> None:
    outputs = [path for path in (out, cleaned) if path is not None]
    for path in outputs:
        if path.is_dir() or path.suffix.lower() in (".xlsx", ".xls", ".parquet", ".png"):
            raise InputError(f"{path} cannot take a CSV table. Give the name of a file that ends in .csv.")
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError(f"{out} is named for both the flagged rows and the cleaned table. Give two files.")
    for path in outputs + ([figure_path(out)] if out else []):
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
    table.attrs = {"name": "y"}
    return Labelled(table, dataset, "label", None, ["label"], [])


def _judge(read: Labelled, defence: str, model: Any, seed: int) -> Audit:
    rows, labels, notes = read.dataset.rows, read.dataset.labels, list(read.notes)
    # No other row can vouch for the only row of a class, or speak against it.
    judged = np.bincount(rows.y)[rows.y] > 1
    if lone := [
        f'{place(read.table, row, read.label)} ("{labels[rows.y[row]]}")' for row in np.flatnonzero(~judged).tolist()
    ]:
        if len(labels) - len(lone) < 2:
            raise InputError(
                f"{lone[0]} is the only row of its class, which leaves nothing to compare. Add rows of it."
            )
        notes.append(f"Not judged, as the only row of its class; is it a typing slip? {listing(lone, 3)}.")
    x = rows.x[judged] if lone else rows.x
    if defence != "cross-check" or model is not None:
        centre, scale = (0, read.dataset.white) if read.dataset.white else standardiser(x)
        x = (x - centre) / scale
    verdict = defend(x, rows.y[judged], defence, model=model, seed=seed)
    scores, suggested = np.zeros(len(rows)), rows.y.copy()
    scores[judged] = verdict.scores
    flagged = scores > verdict.cut
    suggested[flagged] = np.asarray(verdict.suggested)[verdict.mask]
    table = pd.DataFrame(
        {"row": np.arange(len(rows)), "label": labels[rows.y], "suggested": labels[suggested], "score": scores}
    ).assign(flagged=flagged)
    if read.id is not None:
        name = read.id if isinstance(read.id, str) and read.id not in table else "id"
        table.insert(1, name, read.table[read.id].to_numpy())
    if read.dataset.files:
        table = _whole_numbers(table)
    return Audit(table, verdict.cut, defence, [*notes, *verdict.notes])


def _as_given(read: Labelled, file: Path | None) -> pd.DataFrame:
    """The user's table, with the columns that are not features as they were typed: an id may start with zeros."""
    if file is None:
        return read.table
    table = _whole_numbers(read_table(file, text=read.unused))
    if isinstance(read.label, int):  # The file had no header.
        table.columns = ["label" if at == read.label else f"x{at + 1}" for at in table.columns]
    return table


def _whole_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """Text columns of plain whole numbers as numbers, which are written without quotes."""
    text = [name for name, kind in table.dtypes.items() if kind == "str"]
    whole = [name for name in text if table[name].str.fullmatch(r"0|-?[1-9][0-9]{0,14}").fillna(False).all()]
    return table.astype(dict.fromkeys(whole, "int64"))

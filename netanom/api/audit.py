"""Finding the suspect labels in a user's own data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from netanom.core.arguments import checked
from netanom.core.errors import InputError, listing
from netanom.core.paths import expand_home
from netanom.files.csv_output import write_csv
from netanom.files.output import is_replaceable, protect_inputs, side_file
from netanom.files.tables.table import place
from netanom.labels import DEFAULT_DEFENCE, DEFENCES, plugin_name
from netanom.labels.auditing import audit_dataset
from netanom.labels.data.dataset import Dataset
from netanom.labels.data.table import LabelledTable, read_labelled
from netanom.labels.data.table_file import write_without
from netanom.labels.defences.by_name import NoDefence, check_model, make_defence, takes
from netanom.labels.defences.verdict import Verdict

REVIEW_ROWS = 100
"""The most rows that are listed for review: about what a person reads in one sitting."""

_RESULT_COLUMNS = ("row", "label", "suggested", "score", "flagged", "group", "reason")
_PLAIN_WHOLE_NUMBER = r"0|-?[1-9][0-9]{0,14}"
"""Without a leading zero, and short enough for a spreadsheet to keep every digit."""


@dataclass(frozen=True, eq=False)
class Audit:
    """What a defence made of a labelled table."""

    scores: pd.DataFrame
    """Every row in the table's order: `row` (from 0), any id, `label`, `suggested`, `score` and `flagged`. A row that
    is not flagged has its own label as the suggestion."""
    cut: float
    """Rows that score above it are flagged, unless they are undecided."""
    defence: str
    notes: list[str]
    """What was odd in the table, and any reasons to doubt the result."""
    review: pd.DataFrame
    """The most doubtful rows that are not flagged, highest score first: up to 100, with the columns of `flagged`."""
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
        return _highest_first(self.scores[self.mask].drop(columns="flagged"))

    @property
    def estimated_rate(self) -> float:
        """The share of rows flagged."""
        return float(self.mask.mean())


@checked
def audit(
    data: str | Path | pd.DataFrame | ArrayLike,
    label: str | int | ArrayLike,
    *,
    id: str | int | None = None,
    ignore: str | int | Sequence[str | int] = (),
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
        out: A CSV file for the flagged rows. The rows to review and a plot of the scores go beside it.
        cleaned: A file for the table without the flagged rows. The other rows stay as they were typed.
        undecided: A CSV file for the undecided groups. By default any go beside `out`, or else `cleaned`.

    Returns:
        The flagged rows, the rows to review, the undecided groups and every row's score.

    >>> rng = np.random.default_rng(0)
    >>> frame = pd.DataFrame({"size": rng.normal(np.repeat([0, 8], 30)), "kind": np.repeat(["ham", "spam"], 30)})
    >>> frame.loc[[3, 7], "kind"] = "spam"
    >>> sorted(audit(frame, "kind").flagged["row"])
    [3, 7]
    """
    name = plugin_name(defence, DEFENCES, "defence")
    plugin = make_defence(name)
    if not isinstance(name, str):  # The user gave a class or an object, which `plugin_name` returns as it is.
        name = type(plugin).__name__
    if isinstance(plugin, NoDefence):
        raise InputError(f'"{name}" flags nothing. Use cross-check, knee or knn.')
    if takes(plugin, "trusted"):
        raise InputError(f'"{name}" needs trusted rows, which an audit does not have. Use cross-check, knee or knn.')
    check_model(plugin, name, model)
    if seed < 0:
        raise InputError(f"The seed is {seed}. Give a whole number from 0 up.")
    source = _as_path(data)
    out = _as_path(out)
    cleaned = _as_path(cleaned)
    undecided = _as_path(undecided)
    named_files = [path for path in (out, cleaned, undecided) if path is not None]
    _check_outputs(named_files, source)

    if isinstance(ignore, str | int):
        ignore = [ignore]
    table = _read(data, label, id, ignore)
    notes = table.notes + _notes_on_lone_rows(table)
    verdict = audit_dataset(table.dataset, plugin, model, seed)
    result = _as_tables(verdict, table, name, notes)

    result.files.extend(named_files)
    if cleaned is not None:
        write_without(table.frame, source, result.mask, table.label, cleaned)
    if out is not None:
        _write_flagged(result, out)
    if undecided is not None:
        write_csv(result.undecided, undecided)
    elif named_files:
        _write_undecided_beside(result, named_files[0])
    return result


def _as_path(value: Any) -> Path | None:
    if isinstance(value, str | Path):
        return expand_home(value)
    return None


def _check_outputs(outputs: list[Path], source: Path | None) -> None:
    """Refuse, before any work, names under which the tables cannot be written or would destroy something."""
    earlier_paths = set()
    for path in outputs:
        if path.is_dir() or path.suffix.lower() in (".xlsx", ".xls", ".parquet", ".png"):
            raise InputError(f"{path} cannot take a CSV table. Give the name of a file that ends in .csv.")
        if path.resolve() in earlier_paths:
            raise InputError(f"{path} is named for two different tables. Give two files.")
        earlier_paths.add(path.resolve())
        if source is not None:
            protect_inputs(path, [source])


def _read(data: Any, label: Any, id: str | int | None, ignore: Sequence[str | int]) -> LabelledTable:
    """Read any of the three forms of `data` and `label` that `audit` takes.

    They are, in order: a table and the name of its column of labels; a DataFrame and labels; an array and labels.
    """
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, str | int):
        if not isinstance(data, str | Path | pd.DataFrame):
            raise InputError("An array has no columns to name. Give the labels themselves: audit(x, y).")
        return read_labelled(data, label, id=id, ignore=ignore)
    if isinstance(data, pd.DataFrame) and np.shape(label) == (len(data),):
        # Labels that were taken from the table replace their column, so that it does not stay as a feature.
        name = getattr(label, "name", None)
        if not isinstance(name, str):
            name = "label"
        if name in data and not np.array_equal(data[name], label):
            name = "given label"
        return read_labelled(data.assign(**{name: np.asarray(label)}), name, id=id, ignore=ignore)
    if isinstance(data, str | Path) or id is not None or ignore:
        raise InputError("With a file, an id or columns to ignore, label must be the name of a column.")
    dataset = Dataset.from_arrays(data, label)
    table = pd.DataFrame(dataset.rows.x, columns=list(dataset.features), copy=False)
    table["label"] = dataset.labels[dataset.rows.y]
    table.attrs = {"name": "y", "row": "row", "header": list(table)}
    return LabelledTable(table, dataset, label="label", id=None, notes=[])


def _notes_on_lone_rows(table: LabelledTable) -> list[str]:
    """A note on the rows that are alone in their class. It is an error if fewer than two other classes are left."""
    y = table.dataset.rows.y
    labels = table.dataset.labels
    class_sizes = np.bincount(y)
    lone_rows = np.flatnonzero(class_sizes[y] == 1).tolist()
    if not lone_rows:
        return []
    places = [f'{place(table.frame, row, table.label)} ("{labels[y[row]]}")' for row in lone_rows]
    if len(labels) - len(lone_rows) < 2:
        raise InputError(f"{places[0]} is the only row of its class, which leaves nothing to compare. Add rows of it.")
    return [f"Not judged, as the only row of its class; is it a typing slip? {listing(places, 3)}."]


def _as_tables(verdict: Verdict, table: LabelledTable, defence: str, notes: list[str]) -> Audit:
    """The verdict in the user's own labels and ids."""
    labels = _as_column(table.dataset.labels, table)
    rows = pd.DataFrame({"row": np.arange(len(verdict.scores)), "label": labels[table.dataset.rows.y]})
    if table.id is not None:
        has_usable_name = isinstance(table.id, str) and table.id not in _RESULT_COLUMNS
        rows.insert(1, table.id if has_usable_name else "id", _as_column(table.frame[table.id], table))

    flagged = verdict.mask
    suggested = labels.take(verdict.suggested, allow_fill=True)
    judged = rows.assign(suggested=suggested, score=verdict.scores)
    suggested_if_flagged = judged["suggested"].where(flagged, judged["label"])
    scores = judged.assign(suggested=suggested_if_flagged, flagged=flagged)

    is_doubtful = verdict.scores != 0  # A score of zero says that the defence has no doubt at all.
    review = _highest_first(judged[is_doubtful & ~flagged]).head(REVIEW_ROWS)
    undecided = _undecided_rows(verdict, rows)
    return Audit(scores, verdict.cut, defence, [*notes, *verdict.notes], review, undecided)


def _undecided_rows(verdict: Verdict, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows of the undecided groups, one group after another, each with its group's number and reason."""
    groups = verdict.undecided
    sizes = [len(group.rows) for group in groups]
    positions = [row for group in groups for row in np.sort(group.rows)]
    numbers = np.arange(1, len(groups) + 1)
    reasons = np.array([group.reason for group in groups], object)

    undecided = rows.iloc[positions].reset_index(drop=True)
    undecided.insert(0, "group", np.repeat(numbers, sizes))
    undecided["reason"] = np.repeat(reasons, sizes)
    return undecided


def _as_column(values: Any, table: LabelledTable) -> Any:
    """Labels or ids as a pandas array. Text from a file that is all plain whole numbers becomes numbers."""
    column = pd.Series(values)
    is_text_from_file = bool(table.dataset.files) and column.dtype == "str"
    if is_text_from_file and column.str.fullmatch(_PLAIN_WHOLE_NUMBER).all():
        column = column.astype("int64")
    return column.array


def _highest_first(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sort_values("score", ascending=False, kind="stable", ignore_index=True)


def _write_flagged(result: Audit, out: Path) -> None:
    """Write the flagged rows to `out`, and beside it the rows to review and the plot."""
    from netanom.report.labels.plots import save_knee

    write_csv(result.flagged, out)
    with side_file(_beside(out, "review.csv")) as path:
        write_csv(result.review, path)
    result.files.append(path)
    with side_file(_beside(out, "knee.png")) as path:
        save_knee(result.scores.assign(cut=result.cut), path)
    result.files.append(path)


def _write_undecided_beside(result: Audit, named_file: Path) -> None:
    """Write the undecided groups if there are any. If not, remove the list that an earlier audit wrote."""
    usual_path = _beside(named_file, "undecided.csv")
    if len(result.undecided):
        with side_file(usual_path) as path:
            write_csv(result.undecided, path)
        result.files.append(path)
    elif is_replaceable(usual_path):
        usual_path.unlink(missing_ok=True)


def _beside(path: Path, ending: str) -> Path:
    """Return a path in the same folder: flagged.csv or flagged.csv.gz with "review.csv" gives flagged-review.csv."""
    stem = Path(path.name.removesuffix(".gz")).stem
    return path.with_name(f"{stem}-{ending}")

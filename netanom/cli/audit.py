"""The command `netanom audit`, which prints what `netanom.audit` finds."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from netanom.cli.printing import note, print_table, show
from netanom.core.errors import listing
from netanom.core.words import counted

FLAGGED_SHOWN = 10
OTHERS_SHOWN = 5
"""The flagged rows, and the rows to review or undecided groups, that are printed."""


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A labelled table: CSV, ARFF, Excel or Parquet.")],
    label: Annotated[
        str, typer.Option(metavar="COLUMN", help="The column of labels; without a header, its number from 1.")
    ],
    id: Annotated[str | None, typer.Option(metavar="COLUMN", help="A column that names the rows.")] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A column that is no feature. Repeatable.")
    ] = None,
    defence: Annotated[str, typer.Option(help="cross-check, knee, knn or my_file.py:MyDefence.")] = "cross-check",
    seed: Annotated[int, typer.Option(help="Seeds the samples and folds of the defence.")] = 0,
    cleaned: Annotated[Path | None, typer.Option(help="A file for your own rows, less the flagged ones.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="The CSV file of flagged rows. The rows to review and a plot go beside it.")
    ] = None,
    undecided: Annotated[
        Path | None, typer.Option(help="The CSV file of groups that may be poison or rare; by default beside --out.")
    ] = None,
) -> None:
    """Find the rows of a labelled table whose labels look wrong or poisoned."""
    from netanom.api.audit import audit

    found = audit(
        file,
        label,
        id=id,
        ignore=ignore or (),
        defence=defence,
        seed=seed,
        out=out,
        cleaned=cleaned,
        undecided=undecided,
    )
    for text in found.notes:
        note(f"Note: {text}")
    flagged = found.flagged
    show(
        f"{found.defence} flagged {len(flagged):,} of {len(found.scores):,} rows: an estimated rate of "
        f"{found.estimated_rate:.1%}."
    )
    show("Rows count from 0, without the header and empty lines.")
    if len(flagged):
        show("", "The most suspect:")
        print_table(flagged.head(FLAGGED_SHOWN))
    if len(found.review):
        show("", "Kept, but the most doubtful of the other rows:")
        print_table(found.review.head(OTHERS_SHOWN))
    if len(found.undecided):
        groups = found.undecided.groupby("group")
        show("", f"Kept, but undecided: {counted(len(found.undecided), 'row')} in {counted(len(groups), 'group')}.")
        for number, rows in islice(groups, OTHERS_SHOWN):
            show(f"  {number}. Rows {listing(rows['row'], 3)}. {rows['reason'].iloc[0]}")
    if found.files:
        show("", f"Wrote {', '.join(map(str, found.files))}.")
    if not out:
        show("", "Add --out flagged.csv for every flagged row, the rows to review, and a plot of the scores.")

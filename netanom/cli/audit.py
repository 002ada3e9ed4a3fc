"""`netanom audit`."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from netanom.cli.printing import note, print_table, printable
from netanom.core.errors import listing
from netanom.core.words import counted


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
    seed: int = 0,
    cleaned: Annotated[Path | None, typer.Option(help="A file for your own rows, less the flagged ones.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="The CSV file of flagged rows; the knee plot goes beside it.")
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
    print(
        f"{found.defence} flagged {len(flagged):,} of {len(found.scores):,} rows: "
        f"an estimated rate of {found.estimated_rate:.1%}."
    )
    if len(flagged):
        print("\nThe most suspect (rows count from 0, without the header and empty lines):")
        print_table(flagged.head(10))
    if len(found.undecided):
        groups = found.undecided.groupby("group")
        print(f"\nKept, but undecided: {counted(len(found.undecided), 'row')} in {counted(len(groups), 'group')}.")
        for number, rows in islice(groups, 5):
            print(printable(f"  {number}. Rows {listing(rows['row'], 3)}. {rows['reason'].iloc[0]}"))
    if found.files:
        print(f"\nWrote {', '.join(map(str, found.files))}.")
    if not out:
        print("\nAdd --out flagged.csv for every flagged or undecided row, and the knee plot.")

"""`netanom data list` and `netanom data fetch`."""

from typing import Annotated

import typer

from netanom.cli.printing import note, show

_NAME_WIDTH = 15

app = typer.Typer(help="List and download public datasets.", no_args_is_help=True, rich_markup_mode=None)


@app.command("list")
def list_datasets() -> None:
    """Show the datasets, and which of them are on this machine."""
    from netanom.api.data import datasets
    from netanom.core.bundled import cache_folder

    for row in datasets().itertuples():
        here = "no"
        if row.here == "all":
            here = "yes"
        elif row.here:
            here = f"weeks {row.here}"
        details = [f"credit: {row.credit}", f"on this machine: {here}"]
        if row.weeks:
            details.append(f"unbroken weeks: {row.weeks}")
        show(row.name.ljust(_NAME_WIDTH) + row.about)
        for detail in details:
            show(" " * _NAME_WIDTH + detail)
    show("", f"Downloads go to {cache_folder()}. A folder named by NETANOM_DATA is searched first.")


@app.command()
def fetch(
    name: Annotated[str, typer.Argument(help="A name from `netanom data list`.")],
    weeks: Annotated[str | None, typer.Option(help='Only these weeks, such as "1-2".  [default: all]')] = None,
) -> None:
    """Download a dataset from its publisher, once, and print where its files are."""
    from netanom.api import data
    from netanom.files.downloads import dataset
    from netanom.ingest.sources.datasets import parse_weeks, unbroken_runs

    for path in data.fetch(name, weeks):
        show(str(path))
    entry = dataset(name)
    note(f"Credit: {entry.credit}.")
    if entry.topology:
        first = unbroken_runs(entry, parse_weeks(weeks, entry))[0]
        note(
            "In a scenario:",
            f'  network = {{ topology = "{entry.topology}" }}',
            f'  traffic = {{ dataset = "{entry.name}", weeks = "{first}" }}',
        )

"""Running a scenario from Python."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from netanom.core.arguments import checked
from netanom.core.errors import InputError
from netanom.core.paths import expand_home
from netanom.experiment.execution.runner import Execution, overridden, run_study
from netanom.experiment.scenario.reading import read_scenario
from netanom.experiment.store.result import Result


@checked
def run(
    scenario: str | Path | Mapping[str, Any],
    overrides: Mapping[str, Any] | None = None,
    *,
    out: str | Path | None = None,
    report: bool = True,
    jobs: int | None = None,
    scheduler: str | None = None,
    say: Callable[[str], None] = lambda text: None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Result:
    """Run a scenario and return its tables. Nothing is written or drawn unless `out` is given.

    Args:
        scenario: A TOML file, a bundled scenario's name, or the same keys as a dictionary. In a dictionary a
            detector, scheme, graph, array or DataFrame can stand in place of its name or file.
        overrides: Values by dotted key, as `--set` gives them; None takes a key out.
        out: The run folder. A run that was cut short there is resumed.
        report: Whether the folder gets figures and report.html.
        jobs: The number of worker processes, or 1 to stay in this one. By default, every core is used.
        scheduler: The address of a Dask scheduler to run on instead.
        say: Called with each line that the command prints before it starts.
        progress: Called after each task with the number of cells that are done, and their total. A cell is one
            setting with one target and one repeat.

    Returns:
        The tables by name, such as `result.summary` and `result.flows`.

    Raises:
        InputError: The scenario or one of its files is at fault.
        RunFailed: Some cells failed. The others are in its `result`, and in `out`.

    >>> result = run("classroom", {"attack.volume": [0, 0.5]})
    >>> before, after = result.summary["fnr"]
    >>> bool(before < after)
    True
    """
    execution = Execution(jobs, scheduler, say, progress)
    raw_scenario = overridden(read_scenario(scenario), overrides or {})
    if not raw_scenario.keys:
        raise InputError('The scenario is empty. Set a key, such as {"attack": {"volume": 0.18}}.')
    folder = None
    if out is not None:
        folder = expand_home(out)
    return run_study(raw_scenario, execution, folder, draw_report if report else None)


def draw_report(result: Result, folder: Path) -> None:
    """Write the figures and report.html of a result to a folder."""
    from netanom.report.page import write_page  # It needs matplotlib, which is slow to import.

    write_page([result], folder)

"""Ranking detectors from Python."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from netanom.api.run import draw_report
from netanom.core.arguments import checked
from netanom.core.paths import expand_home
from netanom.detectors import DETECTORS
from netanom.experiment.assess.study import AssessStudy
from netanom.experiment.execution.runner import Execution, overridden, run_study
from netanom.experiment.scenario.reading import RawScenario
from netanom.experiment.store.result import Result

DEFAULT_DETECTORS = ("flow-guard", "daily-profile", "link-limit", "holt-winters", "ewma", "pca")
"""The other built-in detectors are slow, and `full` adds them."""


@checked
def assess(
    detectors: Any = None,
    traffic: Any = None,
    topology: Any = None,
    *,
    schemes: Any = None,
    unit: str | None = None,
    bin: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    full: bool = False,
    out: str | Path | None = None,
    report: bool = True,
    jobs: int | None = None,
    scheduler: str | None = None,
    say: Callable[[str], None] = lambda text: None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Result:
    """Rank detectors by the flood that passes them unnoticed, at one alarm rate, before and after poisoning.

    Args:
        detectors: A name, "my_file.py:MyDetector" or an object, or a list of them; by default `DEFAULT_DETECTORS`.
        traffic: Flows or link loads: a path, an array or a DataFrame, or a list of them. Eight weeks allow every
            campaign, and three the shortest. By default, synthetic weeks that drift.
        topology: A bundled name, a file or a networkx graph; by default Abilene.
        schemes: Chaff schemes to try beside the standard ones, named as the detectors are.
        unit: The unit of the traffic, such as "Mbit/s", where its files do not say.
        bin: The length of a bin, such as "5min", where the files have no times.
        overrides: Values by dotted key, as `--set` gives them, such as {"attack.flows": 20}.
        full: Whether to add the `adaptive` attacker and, unless `detectors` is given, the slow detectors.
        out, report, jobs, scheduler, say, progress: As for `run`.

    Returns:
        The tables, each with the best detector first. `overall` has a row for each detector, and `ranking` one for
        each detector and number of poisoned weeks.

    >>> result = assess(["pca", "link-limit"], overrides={"attack.flows": 2, "repeats": 1})
    >>> result.ranking["weeks"].tolist()
    [0, 1, 3, 6, 0, 1, 3, 6]
    """
    notes: list[str] = []
    if detectors is None or (isinstance(detectors, Sequence) and len(detectors) == 0):
        detectors, notes = _built_in_detectors(full)
    arguments = {
        "traffic.files": traffic,
        "network.topology": topology,
        "traffic.unit": unit,
        "traffic.bin": bin,
        "detector.name": detectors,
        "attack.scheme": schemes,
        "attack.adaptive": full,
    }
    keys = {key: value for key, value in arguments.items() if value is not None}
    scenario = overridden(RawScenario("assess", keys), overrides or {}, AssessStudy)
    if "detector.name" not in (overrides or {}):
        scenario = replace(scenario, notes=notes)

    execution = Execution(jobs, scheduler, say, progress)
    folder = None if out is None else expand_home(out)
    draw = draw_report if report else None
    return run_study(scenario, execution, folder, draw, AssessStudy)


def _built_in_detectors(full: bool) -> tuple[list[str], list[str]]:
    """The detectors to rank where none are named, and notes on those that are left out."""
    if not full:
        others = ", ".join(name for name in DETECTORS if name not in DEFAULT_DETECTORS)
        return list(DEFAULT_DETECTORS), [f"The detectors are the quick built-in ones; --full adds {others}."]
    if find_spec("torch") is None:
        note = 'autoencoder is left out, as it needs the labels extra: pip install ".[labels]"'
        return [name for name in DETECTORS if name != "autoencoder"], [note]
    return list(DETECTORS), []

"""Ranking detectors from Python."""

from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from netanom.api.run import draw_report
from netanom.detectors import DETECTORS
from netanom.experiment.assess.protocol import quick_detectors
from netanom.experiment.assess.study import AssessStudy
from netanom.experiment.execution.runner import Execution, overridden, run_study
from netanom.experiment.scenario.reading import RawScenario
from netanom.experiment.store.result import Result


def assess(
    detectors: Any = None,
    traffic: Any = None,
    topology: Any = None,
    *,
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
        detectors: A name, "my_file.py:MyDetector" or an object, or a list of them; by default the quick built-in ones.
        traffic: Flows or link loads: a path, an array or a DataFrame, or a list of them. Seven weeks are enough.
            By default, synthetic weeks that drift.
        topology: A bundled name, a file or a networkx graph; by default Abilene.
        unit: The unit of the traffic, such as "Mbit/s", where its files do not say.
        bin: The length of a bin, such as "5min", where the files have no times.
        overrides: Values by dotted key, as `--set` gives them, such as {"attack.flows": 20}.
        full: Whether to add the `adaptive` attacker and, unless `detectors` is given, the slow detectors.
        out, report, jobs, scheduler, say, progress: As for `run`.

    Returns:
        The tables. `ranking` has a row for each detector and number of poisoned weeks, the best detector first.

    >>> result = assess(["pca", "link-limit"], overrides={"attack.flows": 2, "repeats": 1})
    >>> result.ranking["weeks"].tolist()
    [0, 1, 3, 0, 1, 3]
    """
    notes = []
    if detectors is None or (isinstance(detectors, Sequence) and not len(detectors)):
        detectors = list(DETECTORS) if full else quick_detectors()
        if not full:
            slow = " and ".join(name for name in DETECTORS if name not in detectors)
            notes.append(f"The detectors are the quick built-in ones; --full adds {slow}.")
        elif find_spec("torch") is None:
            detectors.remove("autoencoder")
            notes.append("autoencoder is left out, as torch is not installed.")
    given = {"traffic.files": traffic, "network.topology": topology, "traffic.unit": unit, "traffic.bin": bin}
    keys = {key: value for key, value in given.items() if value is not None}
    keys |= {"detector.name": detectors, "attack.adaptive": full}
    overrides = overrides or {}
    raw = RawScenario("assess", keys, notes=() if "detector.name" in overrides else notes)
    execution, folder = Execution(jobs, scheduler, say, progress), None if out is None else Path(out).expanduser()
    return run_study(
        overridden(raw, overrides, AssessStudy), execution, folder, draw_report if report else None, AssessStudy
    )

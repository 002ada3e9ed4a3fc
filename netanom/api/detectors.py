"""Detectors and monitors, for notebooks and scripts."""

from contextlib import suppress
from typing import Any

from netanom.api.loading import Traffic, check_traffic
from netanom.core.arguments import checked
from netanom.core.arrays import Floats, present_bins
from netanom.core.errors import InputError, listing
from netanom.core.section import Section
from netanom.detectors.base import Detector
from netanom.detectors.batch import fit_kept, score_present
from netanom.experiment.network.schema import DetectorConfig, Retraining
from netanom.experiment.scenario.sweep import validate
from netanom.simulation.monitor import Monitor
from netanom.simulation.policy import Clock

_LINKS = "_netanom_links"
"""The attribute in which a model that `fit_detector` made keeps the names of its links."""


class _Tables(Section):
    """The tables of a scenario that these functions take as keyword arguments."""

    detector: DetectorConfig
    retraining: Retraining = Retraining()


@checked
def make_detector(detector: Any = "pca", **settings: Any) -> Detector:
    """A detector that has not been fitted.

    Args:
        detector: A built-in name, "my_file.py:MyDetector", a class or an object, scikit-learn's and PyOD's too.
        settings: Its keys, as in a scenario's [detector] table.

    >>> make_detector("pca", components=2).components
    2
    """
    return validate({"detector": {"name": detector, **settings}}, _Tables).detector.plugin


@checked
def fit_detector(detector: Any, traffic: Traffic, **settings: Any) -> Detector:
    """A copy of a detector, fitted to the present bins of this traffic. It flags scores above its `threshold_`.

    Args:
        detector: As for `make_detector`, or what that returned.
        traffic: What `load_traffic` or `synthetic_traffic` returned.
        settings: As for `make_detector`.

    >>> from netanom import synthetic_traffic
    >>> traffic = synthetic_traffic("abilene", weeks=2)
    >>> pca = fit_detector("pca", traffic.week(0))
    >>> pca.components_.shape, score_traffic(pca, traffic.week(1)).shape
    ((4, 54), (2016,))
    """
    check_traffic(traffic)
    unfitted = make_detector(detector, **settings)
    present = present_bins(traffic.loads)
    if present.sum() < 2:
        raise InputError(f"The traffic has {present.sum()} of {len(traffic)} bins present: too few to learn from.")
    model = fit_kept(unfitted, traffic.loads, present, traffic.routing, traffic.times)
    with suppress(AttributeError):  # A class with __slots__ has no room for it.
        setattr(model, _LINKS, traffic.routing.links)
    return model


@checked
def score_traffic(model: Detector, traffic: Traffic) -> Floats:
    """A fitted detector's score for each bin, NaN where the bin is missing. An online detector learns from them.

    Args:
        model: What `fit_detector` returned.
        traffic: Traffic of the same links.
    """
    check_traffic(traffic)
    if getattr(model, "threshold_", None) is None or not callable(getattr(model, "score", None)):
        raise InputError("The model is no fitted detector. Pass what fit_detector(detector, traffic) returned.")
    links = traffic.routing.links
    fitted_links = getattr(model, _LINKS, None)
    if fitted_links is not None and fitted_links != links:
        raise InputError(
            f"The model was fitted to other links ({listing(fitted_links, 2)}) than this traffic has "
            f"({listing(links, 2)}). Fit it to traffic of the same network, with the same links measured."
        )
    try:
        return score_present(model, traffic.loads, traffic.times)
    except (AttributeError, IndexError, ValueError) as error:
        # A model that was fitted by hand has no names of links, so the wrong network shows only here.
        if fitted_links or isinstance(error, InputError):
            raise
        raise InputError(
            f"{type(model).__name__} could not score these {len(links):,} links: {error}. "
            "Fit it to traffic of the same network, with fit_detector."
        ) from error


@checked
def make_monitor(detector: Any, traffic: Traffic, **retraining: Any) -> Monitor:
    """A monitor that has seen nothing yet, for traffic with this one's network, bins and start.

    Its `step(loads)` takes the next bins x links in Mbit/s, in blocks of any length, and returns their `scores`,
    `thresholds` and `flagged`. It first trains as the first week ends; until then scores are NaN.

    Args:
        detector: As for `make_detector`, or what that returned.
        traffic: What `load_traffic` or `synthetic_traffic` returned.
        retraining: Keys of a scenario's [retraining] table, such as `every="1d"`.

    >>> from netanom import synthetic_traffic
    >>> traffic = synthetic_traffic("abilene", weeks=2)
    >>> monitor = make_monitor("pca", traffic, every="1d")
    >>> len(monitor.step(traffic.week(0).loads).periods), len(monitor.step(traffic.week(1).loads).periods)
    (0, 7)
    """
    check_traffic(traffic)
    tables = validate({"detector": {"name": detector}, "retraining": retraining}, _Tables)
    policy = tables.retraining.policy(tables.detector.plugin, traffic.bin_seconds)
    return Monitor(policy, traffic.routing, Clock.starting(traffic.start, traffic.bin_seconds))

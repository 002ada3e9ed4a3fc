"""The keys of a network scenario. Each field's docstring is its line in the scenario reference."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from netanom.attacks import SCHEMES
from netanom.attacks.floods import Shape
from netanom.attacks.schedules import BoilingFrog, Schedule, WeekLong
from netanom.core.errors import InputError
from netanom.core.section import Section
from netanom.core.units import WEEK_SECONDS, Duration, Rate, whole_bins
from netanom.detectors import DETECTORS
from netanom.detectors.adapter import adapt
from netanom.detectors.base import Detector
from netanom.experiment.scenario.schema import PluginConfig, Scenario
from netanom.experiment.scenario.validation import validated
from netanom.ingest.options import TrafficOptions
from netanom.network.topology import NetworkOptions
from netanom.simulation.policy import Policy

MOST_VOLUME = 1000
"""Beyond this, a covariance with chaff in it has too few digits left for the traffic."""
MOST_WEEKS = 5000
PAPER_VOLUME = 0.18

Span = Annotated[Duration, Field(gt=0)]


class Event(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # GEANT's nodes are called 1 to 23.

    at: Duration
    """When the link fails, from the start of the traffic, such as "3d"."""
    down: tuple[str, str]
    """The two ends of the link. It fails in both directions."""
    duration: Span | None = None
    """How long it stays down; by default, to the end."""


class CapacityOptions(NetworkOptions):
    capacity: Literal["enforce", "ignore"] = "enforce"
    """Whether chaff and floods are cut to the free capacity of their path, or carried whole as in the PCA paper."""


class Network(CapacityOptions):
    events: tuple[Event, ...] = ()
    """Link failures. Flows, chaff and the DoS are rerouted; the detector is not told."""

    @field_validator("events", mode="before")
    @classmethod
    def _one_event(cls, events: Any) -> Any:
        return (events,) if isinstance(events, dict) else events


def named_flows(flows: Any) -> Any:
    """`attack.flows` with a single name taken as a list of one."""
    if isinstance(flows, str):
        return "all" if flows.casefold() == "all" else (flows,)
    if isinstance(flows, list | tuple) and not flows:
        raise InputError('The list is empty. Name a flow, or write "all".')
    return flows


class AttackConfig(PluginConfig):
    built_in = SCHEMES
    naming_key = "scheme"

    scheme: Any = "add-more-if-bigger"
    """A built-in scheme, or "my_file.py:MyScheme"."""
    volume: Annotated[float, Field(ge=0, le=MOST_VOLUME, strict=True)] | None = None
    """Week-Long: mean chaff as a fraction of the mean load on the flow's links; 0.18 unless `growth` is set."""
    growth: Annotated[float, Field(ge=1, strict=True)] | None = None
    """Boiling Frog: week 0 is clean, and week w carries the volume growth^w - 1."""
    weeks: Annotated[int, Field(ge=1, le=MOST_WEEKS)] | None = None
    """Poisoned weeks: by default all that measured traffic allows, else 1, or 24 with `growth`."""
    clean_weeks: Annotated[int, Field(ge=0, le=MOST_WEEKS)] = 0
    """Weeks without chaff before the poisoned ones. Boiling Frog has at least one, its week 0."""
    flows: Literal["all"] | Annotated[int, Field(ge=1)] | tuple[str, ...] = "all"
    """Targets, each attacked alone: "all" flows, a sample's size, or names: "A>B", "all>B", "A>all", "victims"."""
    quiet: bool = False
    """Whether chaff is cut, bin by bin, to what the current model leaves unflagged."""
    during_test: bool = False
    """Whether chaff goes on in the week of the DoS."""

    @property
    def schedule(self) -> Schedule:
        if self.growth is not None:
            return BoilingFrog(self.growth, max(1, self.clean_weeks))
        return WeekLong(PAPER_VOLUME if self.volume is None else self.volume, self.clean_weeks)

    @field_validator("flows", mode="before")
    @classmethod
    def _one_flow(cls, flows: Any) -> Any:
        return named_flows(flows)

    @model_validator(mode="after")
    def _one_schedule(self) -> Self:
        if self.volume is not None and self.growth is not None:
            raise InputError(
                "attack.volume is for Week-Long and attack.growth for Boiling Frog. Keep one of them; "
                "--set attack.volume= takes that key out."
            )
        return self

    def _accept(self, plugin: Any) -> Any:
        if not hasattr(plugin, "knows") or not callable(getattr(plugin, "chaff", None)):
            raise InputError(f"{type(plugin).__name__} is not a scheme: it needs `knows` and chaff(view, budget, rng).")
        return plugin


class DetectorConfig(PluginConfig):
    built_in = DETECTORS
    naming_key = "name"

    name: Any = "pca"
    """A built-in detector, "my_file.py:MyDetector", or a scikit-learn or PyOD class as "package.module:Class"."""

    def _accept(self, plugin: Any) -> Any:
        return adapt(plugin)


class Retraining(Section):
    every: Span | None = None
    """The time between two trainings; "7d" unless the detector prefers another."""
    window: Span | None = None
    """How much of the latest traffic each training sees; "7d" unless the detector prefers another."""
    committee: Annotated[int, Field(ge=1, le=99)] | None = None
    """An odd number of equal parts of the window, whose models vote; 1 unless the detector prefers another."""
    reject_flagged: bool | None = None
    """Whether flagged bins stay out of training; by default they do with `growth`, and not otherwise."""

    @field_validator("committee")
    @classmethod
    def _odd(cls, members: int | None) -> int | None:
        if members is not None and members % 2 == 0:
            raise InputError(f"A committee of {members} can tie. Give an odd number.")
        return members

    def policy(
        self, detector: Detector, bin_seconds: float, reject_flagged: bool = False, alarm_rate: float | None = None
    ) -> Policy:
        """These keys in bins. One that is unset is the detector's own, or else a week, 1 or `reject_flagged`."""
        try:
            preferred = validated(getattr(detector, "retraining", {}), Retraining, Path())
        except InputError as error:
            raise InputError(f"In {type(detector).__name__}.retraining: {error}") from None
        keys: dict[str, Any] = {"every": WEEK_SECONDS, "window": WEEK_SECONDS, "committee": 1}
        keys["reject_flagged"] = reject_flagged
        keys |= {key: value for table in (preferred, self) for key, value in table if value is not None}
        for key in "every", "window":
            keys[key] = whole_bins(keys[key], bin_seconds, f"retraining.{key}")
        if keys["window"] < 2 * keys["committee"]:
            raise InputError(
                "retraining.window is too short to learn from: a model would get under two bins. "
                "Lengthen it, or check the length of a bin."
            )
        return Policy(detector, alarm_rate=alarm_rate, **keys)


class EvaluationConfig(Section):
    alarm_rate: Annotated[float, Field(gt=0, lt=1, strict=True)] | None = None
    """Thresholds are set to flag this share of each week's clean bins, such as 0.05; unset, detectors set them."""


class Anomaly(Section):
    size: Rate | None = None
    """The size of the DoS, such as "213.33 Mbit/s"; by default 0.8 of the mean link load, or 20 of it for a creep."""
    shape: Shape = "spike"
    """One bin; the full size for `duration` (the default if that is set); a climb to it; or all that goes unflagged."""
    duration: Span | None = None
    """How long the DoS lasts, unless it is a spike; by default "1h", or "6h" for a creep."""
    normal_below: Rate | None = None
    """A bin is normal when no flow jumps by this much; by default half the size. Fix it when comparing sizes."""

    @model_validator(mode="before")
    @classmethod
    def _lasting(cls, given: Any) -> Any:
        return {"shape": "sustained", **given} if isinstance(given, dict) and "duration" in given else given

    def applies(self, key: str) -> bool:
        return (key, self.shape) not in {("duration", "spike"), ("normal_below", "creep")}


_RESULTS = "week size_mbps flow repeat n fnr fpr tpr alarm_rate auc bin day score reason outcome error setting run"


class NetworkScenario(Scenario):
    columns = dict.fromkeys(_RESULTS.split(), "") | {
        "detector": "detector.name",
        "scheme": "attack.scheme",
        "volume": "attack.volume",
        "growth": "attack.growth",
        "size": "anomaly.size",
    }

    network: Network = Field(default_factory=Network)
    traffic: TrafficOptions = Field(default_factory=TrafficOptions)
    attack: AttackConfig = Field(default_factory=AttackConfig)
    detector: DetectorConfig = Field(default_factory=DetectorConfig)
    retraining: Retraining = Field(default_factory=Retraining)
    anomaly: Anomaly = Field(default_factory=Anomaly)
    evaluation: EvaluationConfig = Field(default_factory=EvaluationConfig)

"""The keys of a network scenario. Each field's docstring is its line in the scenario reference.

Each class is one table of the TOML file, and `NetworkScenario`, at the end, puts them together. `plan.py` turns their
values into what the simulation takes. *Week-Long* and *Boiling Frog* are the schedules of `attacks/schedules.py`, a
*DoS* is the flood that follows the chaff, and a *creep* is a flood that sends as much as stays unflagged.
"""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from netanom.attacks import SCHEMES
from netanom.attacks.floods import Shape
from netanom.attacks.schedules import BoilingFrog, Schedule, VolumeBase, WeekLong
from netanom.core.errors import InputError
from netanom.core.section import Section, scenario_folder
from netanom.core.units import WEEK_SECONDS, Duration, Rate, whole_bins
from netanom.detectors import DETECTORS
from netanom.detectors.adapter import adapt
from netanom.detectors.base import Detector
from netanom.experiment.scenario.schema import PluginConfig, Scenario
from netanom.experiment.scenario.validation import validated
from netanom.ingest.options import TrafficOptions
from netanom.network.topology import NetworkOptions
from netanom.simulation.policy import Policy

MAX_VOLUME = 1000
"""Beyond this volume, a covariance with chaff in it has too few digits left for the traffic."""
MAX_WEEKS = 5000
"""About a century. A larger number is a slip, and is refused at once."""
PAPER_VOLUME = 0.18
"""The volume at which Rubinstein et al. report that PCA misses half of the attacks."""

PositiveDuration = Annotated[Duration, Field(gt=0)]


class Event(Section):
    """A link failure."""

    model_config = ConfigDict(coerce_numbers_to_str=True)  # GEANT's nodes are called 1 to 23.

    at: Duration
    """When the link fails, from the start of the traffic, such as "3d"."""
    down: tuple[str, str]
    """The two ends of the link. It fails in both directions."""
    duration: PositiveDuration | None = None
    """How long it stays down; by default, to the end."""


class CapacityOptions(NetworkOptions):
    capacity: Literal["enforce", "ignore"] = "enforce"
    """Whether chaff and floods are cut to the free capacity of their path, or carried whole as in the PCA paper."""


class NetworkConfig(CapacityOptions):
    events: tuple[Event, ...] = ()
    """Link failures. Flows, chaff and the DoS are rerouted; the detector is not told."""

    @field_validator("events", mode="before")
    @classmethod
    def _one_event(cls, events: Any) -> Any:
        return (events,) if isinstance(events, dict) else events


class DetectorConfig(PluginConfig):
    built_in = DETECTORS
    naming_key = "name"

    name: Any = "pca"
    """A built-in detector, "my_file.py:MyDetector", or a scikit-learn or PyOD class as "package.module:Class"."""

    def _accept(self, plugin: Any) -> Any:
        return adapt(plugin)


def named_flows(flows: Any) -> Any:
    """`attack.flows`, with a single name taken as a list of one."""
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
    volume: Annotated[float, Field(ge=0, le=MAX_VOLUME, strict=True)] | None = None
    """Week-Long: the mean chaff as a share of `volume_of`; 0.18 unless `growth` is set."""
    growth: Annotated[float, Field(ge=1, strict=True)] | None = None
    """Boiling Frog: week 0 is clean, and week w carries the volume growth^w - 1."""
    volume_of: VolumeBase = "path"
    """What the volume is a share of: the mean load of the target's links, of its ingress link, or its own traffic."""
    weeks: Annotated[int, Field(ge=1, le=MAX_WEEKS)] | None = None
    """Poisoned weeks: by default all that measured traffic allows, else 1, or 24 with `growth`."""
    clean_weeks: Annotated[int, Field(ge=0, le=MAX_WEEKS)] = 0
    """Weeks without chaff before the poisoned ones. Boiling Frog has at least one, its week 0."""
    flows: Literal["all"] | Annotated[int, Field(ge=1)] | tuple[str, ...] = "all"
    """Targets, each attacked alone: "all" flows, a sample's size, or names: "A>B", "all>B", "A>all", "victims"."""
    quiet: bool = False
    """Whether chaff is cut, bin by bin, to what the current model leaves unflagged."""
    during_test: bool = False
    """Whether chaff goes on in the week of the DoS."""
    surrogate: Any = None
    """The detector that `adaptive` searches against, named like `detector.name`; by default, the one on guard."""

    _surrogate: DetectorConfig | None = PrivateAttr(None)

    @property
    def schedule(self) -> Schedule:
        if self.growth is not None:
            return BoilingFrog(self.growth, max(1, self.clean_weeks))
        if self.volume is not None:
            return WeekLong(self.volume, self.clean_weeks)
        return WeekLong(PAPER_VOLUME, self.clean_weeks)

    @property
    def surrogate_detector(self) -> DetectorConfig | None:
        """The detector that `surrogate` names, with its default settings, if the scheme searches against one."""
        return self._surrogate if self.applies("surrogate") else None

    @property
    def accepted_keys(self) -> tuple[str, ...]:
        keys = super().accepted_keys
        if self.plugin.knows == "detector":
            return keys
        return tuple(key for key in keys if key != "surrogate")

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

    @model_validator(mode="after")
    def _load_surrogate(self, info: ValidationInfo) -> Self:
        if isinstance(self.surrogate, dict | int | float):
            raise InputError('attack.surrogate must name a detector, such as "pca" or "my_file.py:MyDetector".')
        if self.surrogate is not None:
            try:
                self._surrogate = validated({"name": self.surrogate}, DetectorConfig, scenario_folder(info))
            except InputError as error:
                raise InputError(f"attack.surrogate: {error}") from None
        return self

    def _accept(self, plugin: Any) -> Any:
        if not hasattr(plugin, "knows") or not callable(getattr(plugin, "chaff", None)):
            raise InputError(f"{type(plugin).__name__} is not a scheme: it needs `knows` and chaff(view, budget, rng).")
        return plugin


class Retraining(Section):
    every: PositiveDuration | Literal["never"] | None = None
    """The time between two trainings, or "never" to keep the first week's model; "7d" unless the detector prefers
    another."""
    window: PositiveDuration | None = None
    """How much of the latest traffic each training sees; "7d" unless the detector prefers another."""
    committee: Annotated[int, Field(ge=1, le=99)] | None = None
    """An odd number of equal parts of the window, whose models vote; 1 unless the detector prefers another."""
    reject_flagged: bool | None = None
    """Whether flagged bins stay out of training; by default they do with `growth`, and not otherwise."""
    trim: Annotated[float, Field(ge=0, le=0.5, strict=True)] | None = None
    """Fit, leave out this share of the training bins with the highest scores, and fit again; by default 0."""

    @field_validator("every", mode="wrap")
    @classmethod
    def _duration_or_never(cls, every: Any, validate: Any) -> Any:
        try:
            return validate(every)
        except ValueError:
            raise InputError(f'"{every}" is not a duration above zero, such as "7d", or "never".') from None

    @field_validator("committee")
    @classmethod
    def _odd(cls, members: int | None) -> int | None:
        if members is not None and members % 2 == 0:
            raise InputError(f"A committee of {members} can tie. Give an odd number.")
        return members

    def policy(
        self, detector: Detector, bin_seconds: float, reject_flagged: bool = False, alarm_rate: float | None = None
    ) -> Policy:
        """Turn these keys into a policy. A key that is unset takes the detector's preference, or else its default.

        Args:
            detector: Not fitted. Its `retraining` attribute, if it has one, holds its preferences.
            bin_seconds: The length of a bin.
            reject_flagged: The default of that key.
            alarm_rate: The share of clean bins to flag, or None for the detector's own threshold.
        """
        try:
            preferred = validated(getattr(detector, "retraining", {}), Retraining, Path())
        except InputError as error:
            raise InputError(f"In {type(detector).__name__}.retraining: {error}") from None
        keys: dict[str, Any] = {"every": WEEK_SECONDS, "window": WEEK_SECONDS, "reject_flagged": reject_flagged}
        # The detector's preferences replace the defaults, and the scenario's own keys replace both.
        for table in preferred, self:
            keys |= {key: value for key, value in table if value is not None}

        once = keys["every"] == "never"
        if once:
            keys["every"] = WEEK_SECONDS
        for key in "every", "window":
            keys[key] = whole_bins(keys[key], bin_seconds, f"retraining.{key}")
        policy = Policy(detector, alarm_rate=alarm_rate, once=once, **keys)
        if policy.part < 2:
            raise InputError(
                "retraining.window is too short to learn from: a model would get under two bins. "
                "Lengthen it, or check the length of a bin."
            )
        return policy


class EvaluationConfig(Section):
    alarm_rate: Annotated[float, Field(gt=0, lt=1, strict=True)] | None = None
    """Thresholds are set to flag this share of each week's clean bins, such as 0.05; unset, detectors set them."""
    example: str | None = None
    """The target that the figures of one attack show; by default, the one whose links carry the median load."""


class Anomaly(Section):
    size: Rate | None = None
    """The size of the DoS, such as "213.33 Mbit/s"; by default 0.8 of the mean link load, or 20 of it for a creep."""
    shape: Shape = "spike"
    """One bin; the full size for `duration` (the default if that is set); a climb to it; or all that goes unflagged."""
    duration: PositiveDuration | None = None
    """How long the DoS lasts, unless it is a spike; by default "1h", or "6h" for a creep."""
    normal_below: Rate | None = None
    """A bin is normal when no flow jumps by this much; by default half the size. Fix it when comparing sizes."""

    @model_validator(mode="before")
    @classmethod
    def _sustained_if_it_lasts(cls, given: Any) -> Any:
        if isinstance(given, dict) and "duration" in given:
            return {"shape": "sustained", **given}
        return given

    def applies(self, key: str) -> bool:
        if key == "duration":
            return self.shape != "spike"
        if key == "normal_below":
            return self.shape != "creep"
        return True


_RESULT_COLUMNS = (
    "week size_mbps flow repeat n fnr fpr tpr alarm_rate auc angle_deg bin day score reason outcome error setting run"
)
"""Names that the result tables use, and that a swept key therefore cannot take for its column."""


class NetworkScenario(Scenario):
    reserved_columns = dict.fromkeys(_RESULT_COLUMNS.split(), "") | {
        "detector": "detector.name",
        "scheme": "attack.scheme",
        "volume": "attack.volume",
        "growth": "attack.growth",
        "size": "anomaly.size",
    }

    network: NetworkConfig = Field(default_factory=NetworkConfig)
    traffic: TrafficOptions = Field(default_factory=TrafficOptions)
    attack: AttackConfig = Field(default_factory=AttackConfig)
    detector: DetectorConfig = Field(default_factory=DetectorConfig)
    retraining: Retraining = Field(default_factory=Retraining)
    anomaly: Anomaly = Field(default_factory=Anomaly)
    evaluation: EvaluationConfig = Field(default_factory=EvaluationConfig)

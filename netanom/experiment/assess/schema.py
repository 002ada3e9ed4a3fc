"""The keys of an assessment. They are a network scenario's, less those that the protocol fixes."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from netanom.core.section import Section
from netanom.core.units import WEEK_SECONDS, Rate
from netanom.experiment.network.schema import (
    MOST_VOLUME,
    PAPER_VOLUME,
    CapacityOptions,
    DetectorConfig,
    Retraining,
    Span,
    named_flows,
)
from netanom.experiment.scenario.schema import Scenario
from netanom.ingest.options import TrafficOptions


class Attacks(Section):
    volume: Annotated[float, Field(gt=0, le=MOST_VOLUME, strict=True)] = PAPER_VOLUME
    """Mean chaff as a fraction of the mean load on the target's links."""
    flows: Literal["all"] | Annotated[int, Field(ge=1)] | tuple[str, ...] = 6
    """The targets: the size of a sample of flows and victims, "all" of both, or names."""
    adaptive: bool = False
    """Whether `adaptive` is tried beside the fixed schemes."""

    @field_validator("flows", mode="before")
    @classmethod
    def _names(cls, flows: Any) -> Any:
        return named_flows(flows)


class AssessTraffic(TrafficOptions):
    drift: bool = True
    """Whether synthetic weeks drift. Steady ones flatter every detector that learns a level."""


class AssessRetraining(Retraining):
    window: Span | None = 3 * WEEK_SECONDS
    """How much of the latest traffic each training sees."""


class Creep(Section):
    size: Rate | None = None
    """The most that the attacker can send; by default 20 mean link loads."""
    shape: Literal["creep"] = "creep"
    duration: Span = 6 * 3600
    """How long the attacker has to build up a flood."""


class AlarmRate(Section):
    alarm_rate: Annotated[float, Field(gt=0, lt=1, strict=True)] = 0.05
    """The share of each week's clean bins that every detector flags."""


class Assessment(Scenario):
    columns = dict.fromkeys(["weeks", "low", "high", "target", "span", "attack", "rank"], "") | {
        "detector": "detector.name"
    }

    repeats: Annotated[int, Field(ge=1, le=10_000)] = 4
    """The most spans of weeks on which the protocol is run."""
    network: CapacityOptions = Field(default_factory=CapacityOptions)
    traffic: AssessTraffic = Field(default_factory=AssessTraffic)
    attack: Attacks = Field(default_factory=Attacks)
    detector: DetectorConfig = Field(default_factory=DetectorConfig)
    retraining: AssessRetraining = Field(default_factory=AssessRetraining)
    anomaly: Creep = Field(default_factory=Creep)
    evaluation: AlarmRate = Field(default_factory=AlarmRate)

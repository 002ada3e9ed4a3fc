"""What the readers of RRDtool's output and of MRTG's logs return, and `round_robin` turns into samples."""

from dataclasses import dataclass, field

from netanom.core.arrays import Floats
from netanom.core.units import format_duration
from netanom.ingest.samples import Finding


@dataclass(eq=False)
class RateRows:
    """One file's rates, oldest first."""

    file: str
    columns: list[str]
    ends: Floats
    """The end of each row's bin, in seconds since 1970."""
    values: Floats
    """Rows x columns."""
    step: float | None
    """The seconds from one row to the next."""
    unit: str | None = None
    findings: list[Finding] = field(default_factory=list)


def coarser_rows_finding(name: str, step: float, coarser_steps: list[float]) -> list[Finding]:
    """A finding that says which bin length would reach further back, if any would."""
    if not coarser_steps:
        return []
    phrase = (
        f"older rows left out, being coarser than {format_duration(step)} "
        f"(--bin {format_duration(min(coarser_steps))} reads further back)"
    )
    return [Finding("coarse rows", phrase, (name,))]

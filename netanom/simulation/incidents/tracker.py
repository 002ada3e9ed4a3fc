"""Following departures from bin to bin. The state is a few plain values, so that it can be stored as JSON."""

from collections.abc import Callable
from dataclasses import dataclass, field

from netanom.simulation.incidents.departures import SILENT, Departure, Kind, alike

NEVER = -1e300
"""The excess of an episode that has had none."""

_MOST_FADING = 3
"""The bins of a fall that count as the beginning of a silence."""


@dataclass
class Episode:
    """One departure for as long as it lasts. It is an incident once it has an `id`.

    An *excess* is a score's height above the detector's own threshold (see `budget.excess`).
    """

    serial: int
    kind: Kind
    start_bin: int
    end_bin: int
    """The latest bin that showed it."""
    votes: dict[str, float] = field(default_factory=dict)
    """For each target that has explained it, the sum of the squared sizes."""
    latest: str = ""
    """The target in its latest bin."""
    mbps: float = 0.0
    """The size in its latest bin."""
    peak_mbps: float = 0.0
    total_mbps: float = 0.0
    bins: int = 0
    """How many bins showed it."""
    strength: float = 0.0
    """In the latest bin that was measured; zero if that did not show it."""
    silent: bool = False
    severity: float = NEVER
    """The highest excess that was put down to it. It is an incident once this passes the threshold."""
    tried: tuple[float, float] = (0.0, NEVER)
    """The largest size at which it was scored alone, and that excess."""
    absent: int = 0
    """The measured bins since `end_bin`."""
    id: int | None = None

    @property
    def target(self) -> str:
        return max(self.votes, key=self.votes.__getitem__)

    @property
    def mean_mbps(self) -> float:
        return self.total_mbps / self.bins

    def extend(self, bin: int, seen: Departure) -> None:
        if self.id is None and seen.mbps > 3 * self.peak_mbps:  # What came before was no part of it.
            self.start_bin, self.votes, self.total_mbps, self.bins = bin, {}, 0.0, 0
        self.votes[seen.target] = self.votes.get(seen.target, 0) + seen.mbps**2
        self.end_bin, self.absent, self.latest, self.mbps, self.strength = bin, 0, seen.target, seen.mbps, seen.strength
        self.peak_mbps, self.silent = max(self.peak_mbps, seen.mbps), self.silent or seen.strength == SILENT
        self.total_mbps, self.bins = self.total_mbps + seen.mbps, self.bins + 1

    def excess_alone(self, seen: Departure, alone: Callable[[Departure], float]) -> float:
        """What it would score by itself. The detector is asked only when it has grown; a smaller size is scaled."""
        if self.silent:
            return 0.0
        if seen.mbps > 1.1 * self.tried[0]:
            self.tried = seen.mbps, alone(seen)
        size, excess = self.tried
        return excess - abs(1 + excess) * max(1 - seen.mbps / size, 0) if size else NEVER


@dataclass
class Tracker:
    """The episodes that are under way, and which of them the detector's score is put down to."""

    patience: int
    """An episode ends when this many measured bins in a row do not show it."""
    exact: bool
    """Whether flows are measured, and not read from link loads."""
    live: list[Episode] = field(default_factory=list)
    serials: int = 0
    cause: int | None = None
    """The serial of the episode that the score is put down to. It may have ended, if the alarm lasts longer."""
    cause_weight: float = 0.0
    """What another must beat to take its place while the alarm lasts."""

    def step(
        self, bin: int, departures: list[Departure], excess: float, alone: Callable[[Departure], float] | None = None
    ) -> list[Episode]:
        """Take in one measured bin, and return the episodes that end with it.

        `alone` gives the excess that a departure would have in otherwise usual traffic. Pass it in a bin that may
        alarm, so that one episode does not hide another.
        """
        if not (self.live or departures or self.cause_weight):
            return []
        before = {episode.serial: episode.strength for episode in self.live}
        unmatched = self._extend(bin, departures)
        for episode in self.live:
            if episode.end_bin < bin:
                episode.strength, episode.absent = 0.0, episode.absent + 1
        # A faint departure begins an episode only where the detector alarms and there is nothing else to blame.
        unexplained = excess > 0 and not self.cause_weight and not any(before.values())
        for rank, seen in enumerate(sorted(unmatched, key=lambda seen: -seen.strength)):
            if seen.strength >= 1 or (unexplained and not rank):
                self.serials += 1
                self.live.append(Episode(self.serials, seen.kind, bin, bin))
                self.live[-1].extend(bin, seen)
        self._choose_cause(before)
        self._share(departures, excess, alone)
        if excess <= 0:
            self.cause, self.cause_weight = None, 0.0
        ended = [episode for episode in self.live if episode.absent >= self.patience]
        if ended:
            self.live = [episode for episode in self.live if episode.absent < self.patience]
        return ended

    def _extend(self, bin: int, departures: list[Departure]) -> list[Departure]:
        """Add each departure to its episode, and return those that have none."""
        if not self.live:
            return departures
        for belongs in _same_target, self._renamed:
            unmatched = []
            for seen in departures:
                for episode in self.live:
                    if episode.end_bin < bin and _same_sort(episode, seen) and belongs(episode, seen):
                        episode.extend(bin, seen)
                        break
                else:
                    unmatched.append(seen)
            departures = unmatched
        return departures

    def _renamed(self, episode: Episode, seen: Departure) -> bool:
        """Whether an episode goes on at much the same size under a name that is easily mistaken for its own."""
        continues = not episode.absent and not episode.silent and episode.mbps / 2 < seen.mbps < 2 * episode.mbps
        return continues and alike(episode.latest, seen.target, self.exact)

    def _choose_cause(self, before: dict[int, float]) -> None:
        """Detectors alarm on a level or on a change, so both count. An episode that has just ended may be the cause."""
        for episode in self.live:
            weight = episode.strength + 2 * abs(episode.strength - before.get(episode.serial, 0))
            if weight > self.cause_weight:
                self.cause, self.cause_weight = episode.serial, weight

    def _share(self, departures: list[Departure], excess: float, alone: Callable[[Departure], float] | None) -> None:
        """The cause takes the bin's excess, unless another outscores it. Others take what they would score alone."""
        shown, own = [episode for episode in self.live if not episode.absent], {}
        if alone and any(episode.serial != self.cause for episode in shown):
            seen = {one[:2]: one for one in departures}
            for episode in shown:
                own[episode.serial] = episode.excess_alone(seen[episode.kind, episode.latest], alone)
        for episode in self.live:
            earned = own.get(episode.serial, NEVER)
            leads = episode.serial == self.cause and earned >= max(own.values(), default=NEVER)
            share = excess if leads or (episode.silent and not episode.absent) else min(excess, earned)
            episode.severity = max(episode.severity, share)


def _same_sort(episode: Episode, seen: Departure) -> bool:
    """A silence is an episode of its own, but for the bins in which it begins and ends, which lose only a part."""
    if episode.kind != seen.kind:
        return False
    if episode.silent:
        return SILENT in (seen.strength, episode.strength)
    return seen.strength != SILENT or episode.bins <= _MOST_FADING


def _same_target(episode: Episode, seen: Departure) -> bool:
    """The ordinary unrest of a target does not prolong an episode that was much larger."""
    lasts = seen.mbps >= episode.mean_mbps / (4 if seen.strength < 2 or episode.silent else 16)
    return lasts and (seen.target == episode.latest or seen.target == episode.target)

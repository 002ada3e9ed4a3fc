"""`flow-guard`'s closed forms. A reading is linear in what is sent, so one product with P serves every rate."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from netanom.core.arrays import Floats
from netanom.detectors.batch import Scorer
from netanom.detectors.flow_guard.member import Member, Residuals, whiten
from netanom.detectors.target_batch import TargetBatch

if TYPE_CHECKING:
    from netanom.detectors.flow_guard.detector import FlowGuard


class GuardScorer(Scorer):
    """Targets that share a model are scored in one pass, and members that they share are whitened once."""

    def __init__(self, models: Sequence["FlowGuard"], batch: TargetBatch) -> None:
        super().__init__(models, batch)
        self._models, self._clean = models, np.empty(0)
        self._bins = slice(None) if batch.present.all() else batch.present
        self._loads = batch.loads[self._bins]

    def scores(self, added: Floats | None = None) -> Floats:
        if added is not None:
            return self._scores(added, False)[0]
        if not self._clean.size:
            self._clean = self._scores(None, True)[1]
        return self._clean

    def peaks(self, profile: Floats, background: Floats | None = None) -> Floats:
        if len(profile) > 1 or background is not None or self._clean.size:
            return super().peaks(profile, background)
        spiked, self._clean = self._scores(profile, True)
        return spiked

    def largest_unflagged(self, wanted: Floats, background: Floats | None = None) -> Floats:
        from netanom.detectors.flow_guard.kernels import largest_rates

        base, rates, unsure = self.per_bin(background), np.zeros(wanted.shape), np.zeros(wanted.shape, dtype=bool)
        for model, targets, whitened in self._by_model(np.flatnonzero(wanted.any(axis=1)).tolist()):
            directions = self.batch.paths[0, targets]
            for target, lifts in zip(targets, _lifts(model, directions), strict=True):
                own = target, self._bins
                limits = np.array([member.limits(self.thresholds[target]) for member in model.members_])
                top = largest_rates(model.targets_.columns, model.rules(), limits, whitened, model.rank_, lifts)
                rates[own] = np.clip(top - base[own], 0, wanted[own])
            # No higher rate passes. This one fails too if a link is dark, or a reading is out on its other side.
            sent = base[targets] + rates[targets] * (1 - 1e-7)
            scores = self._score(model, whitened, directions, sent[:, self._bins])
            for target, row in zip(targets, scores, strict=True):
                unsure[target, self._bins] = row > self.thresholds[target]
        if (unsure := unsure & (wanted > 0)).any():
            rates[unsure] = super().largest_unflagged(np.where(unsure, wanted, 0), background)[unsure]
        return rates

    def _scores(self, added: Floats | None, clean_too: bool) -> Floats:
        """2 x targets x bins: the scores with `added`, and with `clean_too` those without."""
        series, scores = self.per_bin(added), np.full((2, *self.batch.chaff.shape), np.nan)
        for model, targets, whitened in self._by_model(range(len(self.batch))):
            sending = [] if added is None else targets
            cases = sending + targets[:1] * clean_too
            sent = series[cases][:, self._bins]
            sent[len(sending) :] = 0
            rows = self._score(model, whitened, self.batch.paths[0, cases], sent)
            for target, row in zip(sending, rows, strict=False):
                scores[0, target, self._bins] = row
            for target in targets * clean_too:
                scores[1, target, self._bins] = rows[-1]
        return scores

    def _score(self, model: "FlowGuard", whitened: Floats, directions: Floats, added: Floats) -> Floats:
        """Cases x present bins, each case with its direction and its series."""
        scores, dark_below = model.votes(whitened, _lifts(model, directions), added), model.dark_below()
        for link in np.flatnonzero(self._lowest + added.min(initial=0) < dark_below).tolist():
            dark = self._loads[:, link] + directions[:, link, None] * added < dark_below[link]
            scores = np.maximum(scores, model.dark_score * dark)
        return scores

    @cached_property
    def _lowest(self) -> Floats:
        return self._loads.min(axis=0, initial=np.inf)

    def _by_model(self, targets: Iterable[int]) -> Iterator[tuple["FlowGuard", list[int], Floats]]:
        """Each model with those of the targets that have it, and its members' whitened residuals."""
        sharing = defaultdict(list)
        for target in targets:
            sharing[id(self._models[target])].append(target)
        seats = max(len(model.members_) for model in self._models)
        residuals = [Residuals(self._loads, self.batch.times[self._bins]) for _ in range(seats)]
        whitened = np.empty((seats, *self._loads.T.shape))
        seated: list[Member | None] = [None] * seats
        for own in sharing.values():
            model = self._models[own[0]]
            for seat, member in enumerate(model.members_):
                if seated[seat] is not member:
                    seated[seat] = member
                    residuals[seat].whiten(member, whitened[seat])
            yield model, own, whitened[: len(model.members_)]


def _lifts(model: "FlowGuard", directions: Floats) -> Floats:
    """Directions x members x links: what 1 Mbit/s adds to the whitened residuals."""
    return np.array([whiten(member.precision, directions.T) for member in model.members_]).transpose(2, 0, 1).copy()

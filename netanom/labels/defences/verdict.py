"""What every defence returns: a score for each row, and the threshold, or *cut*, above which a row is flagged.

A *family* is a real subgroup of a class, such as one rare kind of intrusion. It can look just like a cluster of poison.
"""

from dataclasses import dataclass

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class UndecidedGroup:
    """Rows that a defence could not tell from a rare but real family. They are listed, never flagged or dropped."""

    rows: Ints
    """Indices into the rows that the defence was given, from 0."""
    reason: str
    """One sentence for the user: what makes the group suspect, and why that does not settle it."""


@dataclass(frozen=True, eq=False)
class Verdict:
    """A score for each row, higher for the more suspect, and the cut above which a row is flagged.

    >>> verdict = Verdict(np.array([0.1, 0.9, 0.2, 0.3]), cut=0.5)
    >>> verdict.mask.tolist(), verdict.estimated_rate
    ([False, True, False, False], 0.25)
    >>> group = UndecidedGroup(np.array([1, 3]), "Two equal rows, far from all others.")
    >>> Verdict(verdict.scores, cut=0.5, undecided=(group,)).mask.tolist()
    [False, False, False, False]
    """

    scores: Floats
    """(rows,)"""
    cut: float
    suggested: np.ndarray | None = None
    """Each row's likeliest label other than the one that it has, from a defence that predicts labels."""
    earlier: tuple["Verdict", ...] = ()
    """The passes that led to this one, from a defence that iterates."""
    notes: tuple[str, ...] = ()
    """Reasons to doubt the verdict."""
    undecided: tuple[UndecidedGroup, ...] = ()
    """Groups that may be poison or a rare family. Their rows are not flagged, whatever their scores."""

    @property
    def mask(self) -> Bools:
        """True at each flagged row."""
        flagged = self.scores > self.cut
        for group in self.undecided:
            flagged[group.rows] = False
        return flagged

    @property
    def estimated_rate(self) -> float:
        """The share of rows flagged."""
        return float(self.mask.mean())


def best_other_class(class_scores: Floats, y: Ints) -> Ints:
    """Each row's class with the highest of its `class_scores` (rows, classes), apart from its own label `y`."""
    others = class_scores.astype(float)
    others[np.arange(len(y)), y] = -np.inf
    return others.argmax(axis=1)

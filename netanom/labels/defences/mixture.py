"""From held-out predictions to the odds that each label is bad, with no rate given.

A row's true class follows the prediction. Its label is that class, or else the row is bad. One fit finds the rate
at which each label is given wrongly, and how far to believe each model's predictions.
"""

import numpy as np

from netanom.core.arrays import Floats, Ints

SHARPNESS = 7.5
"""The first guess at the factor from the models' mean support to class logits."""
FITTED_ROWS, CELLS = 20_000, 1_000_000
"""The parameters are fitted to this many rows at most, and no array has more than `CELLS` rows x classes."""


def odds_of_bad(support: Floats, y: Ints, order: Ints) -> tuple[Floats, Floats]:
    """Each row's log-odds of being bad, and its chance of each class (rows, classes) by its features alone.

    `support` is (models, rows, classes), on the scale of a ridge fit to one-hot labels. `order` is the rows to fit
    to, shuffled.

    Clean labels that are hard to predict look much like easy ones of which many are bad. So a second fit
    assumes almost no bad rows and doubts the predictions instead. It wins unless the first explains the
    labels better, by a margin that grows with the rate that the first one claims and with the overlap
    of the classes that it leaves.
    """
    classes = support.shape[2]
    shares = np.log((np.bincount(y, minlength=classes) + 1) / (len(y) + classes))
    sample = order[: min(FITTED_ROWS, CELLS // classes)]
    mixture = _Mixture(support[:, sample], y[sample])
    sharpness = _first_guess(support[:, sample], y[sample])

    def fitted(sharpness_spread: float, base: float, base_spread: float) -> tuple[Floats, float]:
        means_and_spreads = [
            (np.log(sharpness), sharpness_spread),
            # A ridge that weighs unequal classes alike is biased by an amount that only the data show.
            (shares, 0.3 + 0.4 * np.ptp(shares)),
            # Each label starts with the same share of bad rows, so a rare class is not explained away as noise.
            (shares + np.log(classes / (classes - 1)), 0.5),
            ([base], base_spread),
        ]
        prior = np.concatenate([means for means, _ in means_and_spreads])
        precision = np.concatenate([np.full(len(means), spread**-2.0) for means, spread in means_and_spreads])
        return _most_probable(mixture, prior, precision)

    parameters, likelihood = fitted(sharpness_spread=0.35, base=-3, base_spread=2)
    _, chance, _, total = mixture.terms(parameters)
    rate, overlap = np.median(1 - 1 / total[mixture.y]), 1 - chance.max(axis=0).mean()
    if rate > 0.02:
        clean, its_likelihood = fitted(sharpness_spread=3, base=-6, base_spread=0.1)
        # Where classes are well apart, the two fits differ by chance alone, and the second has more freedom.
        allowance = 4 + 7 * max(1 - overlap / 0.05, 0) * min(rate / 0.05, 1)
        if rate >= 0.5 or likelihood - its_likelihood < (100 * rate * overlap) ** 2 - allowance:
            parameters = clean
    odds, chances = np.empty(len(y)), np.empty(support.shape[1:], np.float32)
    for start in range(0, len(y), CELLS // classes):
        rows = slice(start, start + CELLS // classes)
        block = _Mixture(support[:, rows], y[rows])
        joint, chance, _, _ = block.terms(parameters)
        odds[rows] = np.log((joint * ~block.own).sum(axis=0)) - np.log((joint * block.own).sum(axis=0))
        chances[rows] = chance.T
    return odds, chances


def _first_guess(support: Floats, y: Ints) -> Floats:
    """Each model's sharpness. They add up to `SHARPNESS`, or to more where rows are far from a tie between classes.

    Labels alone cannot tell well-parted classes with some bad rows from timid predictions, so this looks at
    the best class's lead over the next. For Gaussian leads the true sharpness would be twice their mean over
    their variance; real tails are heavier, so it takes less.
    """

    def clarity(support: Floats) -> float:
        runner_up, best = np.sort(support, axis=1)[:, -2:].T
        leads = [(best - runner_up)[y == label] for label in np.unique(y)]
        return 1 / float(np.mean([(lead.var() + 0.1 / len(lead)) / max(lead.mean(), 1e-6) for lead in leads]))

    shares = np.array([clarity(model) for model in support])
    shares /= shares.sum()
    return shares * np.clip(0.6 * clarity(np.tensordot(shares, support, 1)), SHARPNESS, 3 * SHARPNESS)


class _Mixture:
    """Arrays are (classes, rows). The parameters, in order: the log of each model's sharpness; each class's bias; each
    label's pull on bad rows; and the log-odds of being bad.
    """

    def __init__(self, support: Floats, y: Ints) -> None:
        self.support = np.ascontiguousarray(support.mT, dtype=float)
        self.y = y
        self.own = np.arange(support.shape[2])[:, None] == y

    def terms(self, parameters: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The probability of each true class together with the row's label, and the terms that it is made of."""
        models, classes, _ = self.support.shape
        sharpness, bias, pull, base = np.split(parameters, np.cumsum([models, classes, classes]))
        logits = np.tensordot(np.exp(sharpness), self.support, 1) + bias[:, None]
        chance = np.exp(np.maximum(logits - logits.max(axis=0), -200))
        chance /= chance.sum(axis=0)
        odds = np.exp((pull + base).clip(-30, 30))[:, None]
        total = 1 + (odds.sum(axis=0) - odds)
        joint = chance / total * np.where(self.own, 1, odds[self.y, 0])
        return joint, chance, odds, total

    def likelihood_and_slopes(self, parameters: Floats) -> tuple[float, Floats]:
        """The log-likelihood, and each row's gradient of it (parameters, rows)."""
        joint, chance, odds, total = self.terms(parameters)
        likelihood = joint.sum(axis=0)
        truth = joint / likelihood
        by_bias = truth - chance
        by_sharpness = np.exp(parameters[: len(self.support), None]) * (by_bias * self.support).sum(axis=1)
        scaled = truth / total
        by_pull = self.own * (1 - truth) - odds * (scaled.sum(axis=0) - scaled)
        slopes = np.vstack([by_sharpness, by_bias, by_pull, by_pull.sum(axis=0)])
        return np.log(likelihood).sum(), slopes


def _most_probable(mixture: _Mixture, prior: Floats, precision: Floats) -> tuple[Floats, float]:
    """Climb the posterior under a Gaussian prior by Fisher scoring, halving any step that goes downhill.

    Returns the parameters at the top, and their log-likelihood.
    """
    best, height, step = prior, -np.inf, np.zeros_like(prior)
    for _ in range(60):
        trial = best + step
        likelihood, slopes = mixture.likelihood_and_slopes(trial)
        reached = likelihood - float(precision @ (trial - prior) ** 2) / 2
        if reached < height:
            step /= 2
            continue
        best, height = trial, reached
        gradient = slopes.sum(axis=1) - precision * (best - prior)
        step = np.linalg.solve(slopes @ slopes.T + np.diag(precision), gradient)
        if gradient @ step < 1e-2:
            break
        step /= max(1, np.abs(step).max())
    return best, height + float(precision @ (best - prior) ** 2) / 2

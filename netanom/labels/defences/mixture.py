"""Turns held-out scores into the probability that each label is wrong, with no rate of wrong labels given.

This is step 4 of `cross_check.py`. A *held-out* score comes from a classifier that did not train on the row. The model
is a *mixture* because a row's true class is hidden: the probability of its label is a sum over all classes.

The model has two steps. First, a row's true class c follows from the scores s of the models m:

    P(c | row) = softmax over c of (sum over m of weight[m] s[m, c] + bias[c])

Then the row either keeps that class as its label, or gets another label l, at odds of odds[l] to 1. The weights, biases
and odds are fitted to the labels at their maximum posterior, under Gaussian priors.

Labels that are right but hard to predict look much like easy ones of which many are wrong. So the model is fitted
twice, under a *noisy* and a *clean* prior, and the noisy fit must explain the labels better to be believed.

The priors were set on the paper's datasets and on samples of two intrusion tables. Each was then varied on the
development tables that docs/label-defences.md lists, and the values here did about as well as any.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from netanom.core.arrays import Floats, Ints

TOTAL_WEIGHT = 7.0
"""The prior's sum of the models' weights: scores that differ by 1 give log-odds of 7. 6 to 8 did as well."""
BIAS_SD = 0.3
"""How far a class's bias may be from the logarithm of its share of the rows."""
LABEL_ODDS_SD = 0.5
"""How far one label's log-odds may be from the common level. Flips from one class to another need this freedom."""
GAIN_PER_OVERLAP = 8.0
GAIN_ALLOWANCE = 1.5
"""The noisy fit wins if its log-likelihood is higher by over GAIN_PER_OVERLAP x overlap² x sqrt(rows) - GAIN_ALLOWANCE.
The overlap is the mean probability that a row's true class is not its likeliest one. Several such rules did equally
well on the development tables, and this is the most cautious of them where classes overlap much."""

MAX_FITTED_ROWS = 20_000
MAX_CELLS = 1_000_000
"""The limit on rows x classes in one array. These two bound the work and the memory."""


class Prior(NamedTuple):
    """The part of the prior in which the two fits differ."""

    log_weight_sd: float
    log_odds: float
    """The mean of the common level of the log-odds of a wrong label."""
    log_odds_sd: float


NOISY = Prior(log_weight_sd=0.35, log_odds=-3, log_odds_sd=2)
"""The scores are to be believed, and any share of the labels may be wrong."""
CLEAN = Prior(log_weight_sd=3, log_odds=-6, log_odds_sd=0.1)
"""About one label in 400 is wrong, and the scores may mean much or little."""


class MixtureParameters(NamedTuple):
    """The parameters of the model, or the gradient with respect to each of them."""

    log_weights: Floats
    """(models,)"""
    biases: Floats
    """(classes,)"""
    label_log_odds: Floats
    """(classes,), to be added to the common level."""
    common_log_odds: Floats
    """(1,)"""

    @classmethod
    def from_vector(cls, vector: Floats, models: int, classes: int) -> "MixtureParameters":
        """The inverse of `np.concatenate(parameters)`."""
        return cls(*np.split(vector, np.cumsum([models, classes, classes])))

    @property
    def odds(self) -> Floats:
        """For each label, the odds that a row of another class gets it in place of its own."""
        return np.exp((self.label_log_odds + self.common_log_odds).clip(-30, 30))

    @property
    def keep_probabilities(self) -> Floats:
        """For each class, the probability that its rows keep it as their label."""
        return 1 / (1 + self.odds.sum() - self.odds)

    def class_probabilities(self, scores: Floats) -> Floats:
        """P(true class | row) as (rows, classes), from `scores` (models, rows, classes). All are above zero."""
        logits = np.tensordot(np.exp(self.log_weights), scores, axes=1) + self.biases
        return softmax(logits, axis=1) + 1e-100

    def joint(self, class_probabilities: Floats, y: Ints) -> Floats:
        """P(true class and the label `y` | row), as (rows, classes)."""
        is_label = y[:, None] == np.arange(len(self.biases))
        return class_probabilities * self.keep_probabilities * np.where(is_label, 1, self.odds[y, None])


def log_odds_of_wrong_labels(scores: Floats, y: Ints, fit_rows: Ints) -> tuple[Floats, Floats]:
    """Fit the mixture, and apply it to every row.

    Args:
        scores: Held-out scores (models, rows, classes), on the scale of a ridge fit to one-hot labels.
        y: Each row's label, as a class number.
        fit_rows: The rows that the parameters may be fitted to, shuffled.

    Returns:
        Each row's log-odds that its label is wrong, and its class probabilities (rows, classes) by its features alone.
    """
    classes = scores.shape[2]
    block_rows = MAX_CELLS // classes
    sample = fit_rows[: min(MAX_FITTED_ROWS, block_rows)]
    parameters = _better_fit(scores[:, sample].astype(float), y[sample], np.bincount(y, minlength=classes))

    log_odds = np.empty(len(y))
    probabilities = np.empty((len(y), classes), np.float32)
    for start in range(0, len(y), block_rows):
        rows = slice(start, start + block_rows)
        by_features = parameters.class_probabilities(scores[:, rows])
        joint = parameters.joint(by_features, y[rows])
        is_label = y[rows, None] == np.arange(classes)
        log_odds[rows] = np.log(joint.sum(axis=1, where=~is_label) / joint[is_label])
        probabilities[rows] = by_features
    return log_odds, probabilities


def _better_fit(scores: Floats, y: Ints, counts: Ints) -> MixtureParameters:
    """The noisy fit if it is clearly the better one, and else the clean fit. `counts` is the rows of each class."""
    noisy = _fit(scores, y, counts, NOISY)
    clean = _fit(scores, y, counts, CLEAN)
    noisy_likelihood, _ = log_likelihood(noisy, scores, y)
    clean_likelihood, _ = log_likelihood(clean, scores, y)
    gain = noisy_likelihood - clean_likelihood
    # The more the classes overlap, the more a false rate of wrong labels gains by mending the shape of the softmax.
    # Where they are well apart the two fits differ by chance alone, and the clean one has more freedom.
    by_features = noisy.class_probabilities(scores)
    overlap = 1 - by_features.max(axis=1).mean()
    # The noisy fit is believed only if it takes over half of the labels to be the true class.
    likeliest_classes = noisy.joint(by_features, y).argmax(axis=1)
    most_labels_are_right = np.mean(likeliest_classes == y) > 0.5
    required_gain = GAIN_PER_OVERLAP * overlap**2 * np.sqrt(len(y)) - GAIN_ALLOWANCE
    if most_labels_are_right and gain > required_gain:
        return noisy
    return clean


def _fit(scores: Floats, y: Ints, counts: Ints, prior: Prior) -> MixtureParameters:
    """The parameters at the maximum of the posterior."""
    models, _, classes = scores.shape
    log_shares = np.log((counts + 1) / (counts.sum() + classes))
    mean = MixtureParameters(
        log_weights=np.full(models, np.log(TOTAL_WEIGHT / models)),
        biases=log_shares,
        # Each label starts with the same share of wrong rows, so that a rare class is not explained away as noise.
        label_log_odds=log_shares + np.log(classes / (classes - 1)),
        common_log_odds=np.array([prior.log_odds]),
    )
    sds = np.concatenate(
        MixtureParameters(
            log_weights=np.full(models, prior.log_weight_sd),
            biases=np.full(classes, BIAS_SD),
            label_log_odds=np.full(classes, LABEL_ODDS_SD),
            common_log_odds=np.array([prior.log_odds_sd]),
        )
    )

    def parameters_at(z: Floats) -> MixtureParameters:
        """`z` is each parameter's distance from the prior's mean, in standard deviations."""
        return MixtureParameters.from_vector(np.concatenate(mean) + sds * z, models, classes)

    def negative_log_posterior(z: Floats) -> tuple[float, Floats]:
        """The value to minimise, and its gradient. In terms of `z`, the Gaussian prior adds |z|² / 2."""
        value, gradient = log_likelihood(parameters_at(z), scores, y)
        return float(z @ z) / 2 - value, z - sds * np.concatenate(gradient)

    # The bounds keep the optimiser's trial steps from overflowing.
    result = minimize(negative_log_posterior, np.zeros(len(sds)), jac=True, bounds=[(-40, 40)] * len(sds))
    return parameters_at(result.x)


def log_likelihood(parameters: MixtureParameters, scores: Floats, y: Ints) -> tuple[float, MixtureParameters]:
    """The log-likelihood of the labels `y` given the `scores` (models, rows, classes), and its gradient."""
    by_features = parameters.class_probabilities(scores)
    joint = parameters.joint(by_features, y)
    likelihoods = joint.sum(axis=1)
    # P(true class | row and its label). Each `d_v` below is the gradient of the log-likelihood with respect to v.
    posterior = joint / likelihoods[:, None]

    d_logits = posterior - by_features
    d_log_weights = np.exp(parameters.log_weights) * np.tensordot(scores, d_logits, axes=2)
    # For each label: the rows that got it wrongly according to the posterior, less those that the odds would expect.
    probability_wrong = 1 - posterior[np.arange(len(y)), y]
    wrongly_given = np.bincount(y, weights=probability_wrong, minlength=joint.shape[1])
    keeping = posterior.sum(axis=0) * parameters.keep_probabilities
    expected_wrong = parameters.odds * (keeping.sum() - keeping)
    d_log_odds = wrongly_given - expected_wrong
    gradient = MixtureParameters(d_log_weights, d_logits.sum(axis=0), d_log_odds, d_log_odds.sum(keepdims=True))
    return float(np.log(likelihoods).sum()), gradient

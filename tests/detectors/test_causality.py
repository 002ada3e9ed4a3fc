"""A detector that reads bins which it should not is refused, since its rates would be wrong."""

import re

import numpy as np
import pandas as pd
import pytest

import netanom

SCENARIO = {"attack": {"flows": 1, "volume": 0}, "traffic": {"bin": "30min"}}


class Average:
    """Scores the step over an exponential average, and does not say that it reads earlier bins."""

    threshold_ = 100.0

    def fit(self, loads, routing):
        pass

    def score(self, loads):
        frame = pd.DataFrame(loads)
        return (frame - frame.ewm(alpha=0.5, adjust=False).mean().shift()).fillna(0).to_numpy().max(axis=1)


class Centred(Average):
    def score(self, loads):
        return (loads - loads.mean(axis=0)).max(axis=1)


class Coin(Average):
    def score(self, loads):
        return np.random.default_rng().uniform(0, 200, len(loads))


def run(detector):
    return netanom.run(SCENARIO, {"detector.name": detector}, jobs=1).summary


def test_undeclared_memory_is_refused_with_a_memory_that_works():
    with pytest.raises(netanom.InputError, match="reads further back than the 0 bins") as refusal:
        run(Average())
    mended = Average()
    mended.memory = int(re.search(r"Set memory = (\d+)", str(refusal.value))[1])
    assert run(mended)["fnr"][0] < 0.05


def test_a_look_ahead_is_refused_by_run_and_detect():
    with pytest.raises(netanom.InputError, match="bins after it"):
        run(Centred())
    with pytest.raises(netanom.InputError, match="bins after it"):
        netanom.detect(netanom.generate(weeks=1, bin="30min"), "abilene", unit="Mbit/s", detector=Centred())


def test_random_scores_are_a_fair_control():
    assert 0.3 < run(Coin())["auc"][0] < 0.7

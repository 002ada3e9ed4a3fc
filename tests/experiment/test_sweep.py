"""Keys that have no effect in a setting do not repeat it."""

from netanom.core.section import Section
from netanom.experiment.scenario.schema import Scenario
from netanom.experiment.scenario.sweep import expand


class Attack(Section):
    method: str = "flip"
    steps: int = 1

    def applies(self, key):
        return key != "steps" or self.method == "gradient"


class Example(Scenario):
    attack: Attack


def test_a_key_is_swept_only_where_it_applies():
    settings = expand({"seed": [0, 1], "attack": {"method": ["flip", "gradient"], "steps": [5, 9]}}, Example)
    cases = [("flip", None), ("gradient", 5), ("gradient", 9)]
    assert [tuple(setting.swept.values()) for setting in settings] == [(s, *case) for s in (0, 1) for case in cases]


def test_a_key_that_applies_nowhere_is_still_accepted():
    (setting,) = expand({"attack": {"steps": [5, 9]}}, Example)
    assert setting.swept == {"steps": None}

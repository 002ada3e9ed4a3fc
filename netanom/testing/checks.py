"""Checks that a detector or a scheme keeps the promises that the simulator relies on."""

from collections.abc import Callable, Mapping
from typing import Any

from netanom.attacks import SCHEMES
from netanom.core.errors import InputError
from netanom.core.plugins import load_class
from netanom.detectors import DETECTORS
from netanom.detectors.adapter import adapt
from netanom.testing.detector_checks import DETECTOR_CHECKS
from netanom.testing.sample import Broken
from netanom.testing.scheme_checks import ATTACK_CHECKS


def check_detector(detector: Any) -> list[str]:
    """Try a detector on a small made-up network, and return the names of the checks that it passed.

    `detector` is an object, a class, or a name as in a scenario. It is not changed. If any check fails, an
    `InputError` lists each one with its fix.

    >>> check_detector("link-jump")[:3]
    ['interface', 'repeatable', 'inputs untouched']
    """
    return _run(DETECTOR_CHECKS, adapt(_instance(detector, DETECTORS)))


def check_attack(scheme: Any) -> list[str]:
    """The same for a chaff scheme.

    >>> check_attack("burst")
    ['interface', 'repeatable', 'inputs untouched', 'pickling', 'budget', 'fast paths']
    """
    return _run(ATTACK_CHECKS, _instance(scheme, SCHEMES))


def _instance(subject: Any, built_in: Mapping[str, str]) -> Any:
    if isinstance(subject, str):
        subject = load_class(subject, built_in)
    if not isinstance(subject, type):
        return subject
    try:
        return subject()
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{subject.__name__} needs settings, so pass an instance of it: {error}") from error


def _run(checks: Mapping[str, Callable[[Any], None]], subject: Any) -> list[str]:
    failures: dict[str, Exception] = {}
    for name, check in checks.items():
        try:
            check(subject)
        except Exception as error:
            failures[name] = error
            if name == "interface":  # Every other check would only repeat it.
                break
    if not failures:
        return list(checks)
    lines = [f"{type(getattr(subject, 'estimator', subject)).__name__} failed these checks:"]
    crashes = [error for error in failures.values() if not isinstance(error, Broken)]
    for name, fault in failures.items():
        lines.append(f"- {name}: " + (f"it raised {type(fault).__name__}: {fault}" if fault in crashes else str(fault)))
    raise InputError("\n".join(lines)) from next(iter(crashes), None)

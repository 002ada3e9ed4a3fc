"""Checks that a detector or a scheme keeps the promises that the simulator relies on."""

from collections.abc import Callable, Mapping
from typing import Any

from netanom.attacks import SCHEMES
from netanom.core.arguments import checked
from netanom.core.errors import InputError
from netanom.core.plugins import load_class
from netanom.detectors import DETECTORS
from netanom.detectors.adapter import adapt
from netanom.testing.detector_checks import DETECTOR_CHECKS
from netanom.testing.sample import CheckFailed
from netanom.testing.scheme_checks import ATTACK_CHECKS


@checked
def check_detector(detector: Any) -> list[str]:
    """Try a detector on a small made-up network.

    Args:
        detector: An object, a class, or a name as in a scenario. It is not changed.

    Returns:
        The names of the checks, if it passed them all.

    Raises:
        InputError: If any check fails. The message lists each such check with its fix.

    >>> check_detector("link-jump")[:3]
    ['interface', 'repeatable', 'inputs untouched']
    """
    return run_checks(DETECTOR_CHECKS, adapt(_instance(detector, DETECTORS)))


@checked
def check_attack(scheme: Any) -> list[str]:
    """Try a chaff scheme on a small made-up network, as `check_detector` tries a detector.

    >>> check_attack("burst")
    ['interface', 'repeatable', 'inputs untouched', 'pickling', 'budget', 'fast paths']
    """
    return run_checks(ATTACK_CHECKS, _instance(scheme, SCHEMES))


def run_checks(checks: Mapping[str, Callable[[Any], None]], subject: Any) -> list[str]:
    """Apply each check to the subject, which is a plug-in.

    Returns:
        The names of the checks, if it passed them all.

    Raises:
        InputError: With a line for each check that raised `CheckFailed` or crashed.
    """
    failures = []
    first_crash = None
    for name, check in checks.items():
        try:
            check(subject)
            continue
        except CheckFailed as fault:
            failures.append(f"- {name}: {fault}")
        except Exception as crash:
            failures.append(f"- {name}: it raised {type(crash).__name__}: {crash}")
            first_crash = first_crash or crash
        if name == "interface":  # Every other check would only repeat this failure.
            break
    if not failures:
        return list(checks)
    own_object = getattr(subject, "estimator", subject)  # An adapter holds the user's object.
    raise InputError("\n".join([f"{type(own_object).__name__} failed these checks:", *failures])) from first_crash


def _instance(subject: Any, built_in: Mapping[str, str]) -> Any:
    """The object that a name, a class or an object stands for."""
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

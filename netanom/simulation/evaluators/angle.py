"""The angle between a target and the normal subspace, which is what chaff against PCA aims to close.

A flood of x Mbit/s along a direction a adds a residual of length x |a| sin(angle). At an angle of 0 it is invisible,
whatever its size (Rubinstein et al., 2009).

The *normal subspace* is spanned by the principal components that the detector has learnt. The *residual* is the part of
a bin's link loads that lies outside it, and a long residual raises an alarm.
"""

import numpy as np

from netanom.core.arrays import Floats
from netanom.detectors.base import Detector
from netanom.detectors.subspace.base import Subspace
from netanom.simulation.evaluators.evaluation import WeekUnderTest


def subspace_angles(week: WeekUnderTest) -> Floats:
    """Measure each target's angle, with the models and the routing that are in force as the test week begins.

    Returns:
        Degrees from 0 to 90 for each target; for a committee, the median over its members. They are NaN if the
        detector has no normal subspace.
    """
    monitor = week.monitor
    if not isinstance(monitor.policy.detector, Subspace):
        return np.full(len(week.block), np.nan)
    first_routing = week.block.path_of_bin[0]
    directions = week.block.paths[first_routing]
    if not monitor.members:
        return _angles(list(monitor.models), directions)
    medians = []
    for committee, direction in zip(monitor.members, directions, strict=True):
        models = [member.model for member in committee]
        medians.append(np.median(_angles(models, direction[None])))
    return np.array(medians)


def _angles(models: list[Detector], directions: Floats) -> Floats:
    """The angle in degrees between each model's components and its row of `directions` (models x links)."""
    components = np.array([model.components_ for model in models])  # type: ignore[attr-defined]
    # The components are orthonormal, so this is the length of each direction's projection onto the subspace.
    projected_lengths = np.linalg.norm(components @ directions[:, :, None], axis=(1, 2))
    with np.errstate(invalid="ignore"):  # A target that no measured link carries has no direction.
        cosines = projected_lengths / np.linalg.norm(directions, axis=1)
    return np.degrees(np.arccos(np.minimum(cosines, 1)))

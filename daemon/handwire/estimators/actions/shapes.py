"""Describes a hand's shape, whatever its side, size and rotation."""

import numpy as np

from handwire.estimators.anatomy import PALM_JOINTS
from handwire_kernels.arrays import F32, Array

FIRST, SECOND = np.triu_indices(21, 1)
FEATURES = len(FIRST)
IS_ON_PALM = np.isin(FIRST, PALM_JOINTS) & np.isin(SECOND, PALM_JOINTS)
# As matrices, which are quicker than indexing.
DIFFERENCES, PALM_MEAN = np.eye(21)[FIRST] - np.eye(21)[SECOND], IS_ON_PALM / IS_ON_PALM.sum()


def shape_features(joints: Array) -> F32:
    """Return the distances between all pairs of (..., 21, 3) joints, in sizes of the palm."""
    distances = np.sqrt(np.square(DIFFERENCES @ joints) @ np.ones(3))
    palm = distances @ PALM_MEAN[:, None]
    return np.asarray(distances / (palm + 1e-9), np.float32)

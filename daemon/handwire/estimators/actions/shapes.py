"""Describes a hand's shape, whatever its side, size and rotation."""

import numpy as np

from handwire.estimators.anatomy import PALM_JOINTS
from handwire_kernels.arrays import F32, Array

FIRST, SECOND = np.triu_indices(21, 1)
FEATURES = len(FIRST)
IS_ON_PALM = np.isin(FIRST, PALM_JOINTS) & np.isin(SECOND, PALM_JOINTS)


def shape_features(joints: Array) -> F32:
    """Return the distances between all pairs of (..., 21, 3) joints, in sizes of the palm."""
    offsets = joints[..., FIRST, :] - joints[..., SECOND, :]
    distances = np.sqrt(np.einsum("...i,...i", offsets, offsets))
    palm = distances[..., IS_ON_PALM].mean(axis=-1, keepdims=True)
    return np.asarray(distances / (palm + 1e-9), np.float32)

"""Tells from a hand's pose whether it belongs to someone who wears the camera.

A wearer's hand points up and away, leans towards the middle, and lies on its own side.
"""

import math

import numpy as np

from handwire.estimators.anatomy import PALM_JOINTS
from handwire_kernels.arrays import F64

ARMS_LENGTH_M = 0.9  # generous, since a wide lens with unknown intrinsics makes hands seem far
# A logistic regression on `pose_features`, made by `training.wearer.fit_wearer`.
WEIGHTS = (-2.8, -1.4, 3.1, 0.5, -0.4, -3.9, -0.6, 1.2, 2.4, 1.7, -0.6)
BIAS = -1.1


def wearer_odds(joints: F64, leftness: float) -> float:
    """Return the log odds for 21 joints in an upright camera's space."""
    return BIAS + float(np.dot(WEIGHTS, pose_features(joints, leftness)))


def pose_features(joints: F64, leftness: float) -> list[float]:
    """Return the hand's direction, palm normal and place, mirrored to those of a right hand."""
    sign = -math.tanh(leftness / 2)
    x, y, z = _unit(*(joints[9] - joints[0]).tolist())
    a, b, c = (joints[5] - joints[17]).tolist()
    nx, ny, nz = (sign * each for each in _unit(b * z - c * y, c * x - a * z, a * y - b * x))
    palm = joints[PALM_JOINTS].mean(axis=0).tolist()
    across, down, _ = _unit(*palm)
    place = [min(max(each, -0.3), 0.3) for each in (sign * across, down)]
    beyond_reach_m = max(math.hypot(*palm) - ARMS_LENGTH_M, 0)
    return [sign * x, y, z, abs(x), max(y, 0), sign * nx, ny, nz, *place, beyond_reach_m]


def _unit(x: float, y: float, z: float) -> tuple[float, float, float]:
    length = math.hypot(x, y, z, 1e-9)
    return x / length, y / length, z / length

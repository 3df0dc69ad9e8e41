"""Tells from a hand's pose whether it belongs to someone who wears the camera.

A wearer's hand points up and away, leans towards the middle, and lies on its own side.
"""

import math
from operator import mul, sub

from handwire.estimators.anatomy import palm_centre
from handwire_kernels.arrays import F64

ARMS_LENGTH_M = 0.9  # generous, since a wide lens with unknown intrinsics makes hands seem far
# A logistic regression on `pose_features`, from `python -m handwire.cli.rebuild wearer`.
WEIGHTS = (-2.8, -1.4, 3.1, 0.5, -0.4, -3.9, -0.6, 1.2, 2.4, 1.7, -0.6)
BIAS = -1.1
ARM_WEIGHT = 3.0  # about that of the direction and of the place, above


def wearer_odds(joints: F64, leftness: float) -> float:
    """Return the log odds for 21 joints in an upright camera's space."""
    return BIAS + float(sum(map(mul, WEIGHTS, pose_features(joints, leftness))))


def pose_features(joints: F64, leftness: float) -> list[float]:
    """Return the hand's direction, palm normal and place, mirrored to those of a right hand."""
    sign, points = -math.tanh(leftness / 2), joints.tolist()
    x, y, z = _unit(*map(sub, points[9], points[0]))
    a, b, c = map(sub, points[5], points[17])
    nx, ny, nz = (sign * each for each in _unit(b * z - c * y, c * x - a * z, a * y - b * x))
    palm = palm_centre(points)
    across, down, _ = _unit(*palm)
    place = [min(max(each, -0.3), 0.3) for each in (sign * across, down)]
    beyond_reach_m = max(math.hypot(*palm) - ARMS_LENGTH_M, 0)
    return [sign * x, y, z, abs(x), max(y, 0), sign * nx, ny, nz, *place, beyond_reach_m]


def arm_leftness(joints: F64) -> float:
    """Return the log odds that a wearer's hand is the left, from where its arm comes from."""
    wrist, knuckle = joints[0].tolist(), joints[9].tolist()
    return ARM_WEIGHT * (_unit(*map(sub, knuckle, wrist))[0] - _unit(*wrist)[0])


def upness(joints: F64) -> float:
    """Return how far the hand points up, from -1 to 1."""
    return -_unit(*(joints[9] - joints[0]).tolist())[1]


def _unit(x: float, y: float, z: float) -> tuple[float, float, float]:
    length = math.hypot(x, y, z, 1e-9)
    return x / length, y / length, z / length

"""Places a hand's landmarks in camera space, in metres."""

import math
from statistics import fmean

import numpy as np

from handwire.estimators.joints.landmarks import Landmarks
from handwire.frame import Intrinsics
from handwire_kernels.arrays import F64

PARENTS = [0, 1, 2, 3, 0, 5, 6, 7, 0, 9, 10, 11, 0, 13, 14, 15, 0, 17, 18, 19]  # of joints 1 to 20
ADULT_BONES_M = 0.76  # all twenty, end to end
POINT_DEPTH_GAIN = 2.5  # the depths of `Landmarks.points` are this much too shallow


def lift(hand: Landmarks, intrinsics: Intrinsics) -> F64:
    """Return (21, 3) joints that project onto the keypoints and have an average adult's size.

    The network gives each joint's depth twice: in pixels, and as part of a shape in metres. The
    mean of the two is better than either.
    """
    fx, fy, cx, cy = intrinsics
    # On 21 points, plain Python is quicker than NumPy and needs no compiling.
    columns, rows, depths = hand.points.T.tolist()
    shape_x, shape_y, shape_z = map(_centred, hand.shape_m.T.tolist())
    xs, ys = [(each - cx) / fx for each in columns], [(each - cy) / fy for each in rows]
    obliquity = math.hypot(fmean(xs), fmean(ys), 1)
    sight = fmean(xs) / obliquity, fmean(ys) / obliquity, 1 / obliquity
    # The network sees the hand as if straight ahead, so depth runs along the line of sight.
    rays = []
    for x, y in zip(xs, ys, strict=True):
        along = max(x * sight[0] + y * sight[1] + sight[2], 0.1)
        rays.append((x / along, y / along, 1 / along))
    # Both gains give depths in units of the hand's distance.
    spread = math.hypot(*[math.dist(ray, sight) for ray in rays])
    shape_gain = spread / (math.hypot(*shape_x, *shape_y) + 1e-6)
    point_gain = POINT_DEPTH_GAIN / (fx * obliquity)
    joints = []
    for (x, y, z), of_shape, of_point in zip(rays, shape_z, _centred(depths), strict=True):
        reach = 1 + max((shape_gain * of_shape + point_gain * of_point) / 2, -0.8)
        joints.append((reach * x, reach * y, reach * z))
    bones = sum(map(math.dist, joints[1:], [joints[parent] for parent in PARENTS]))
    return np.multiply(joints, ADULT_BONES_M / max(bones, 1e-6))


def _centred(values: list[float]) -> list[float]:
    mean = fmean(values)
    return [value - mean for value in values]

"""Places a hand's landmarks in camera space, in metres."""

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
    rays = np.ones((21, 3))
    rays[:, :2] = (hand.points[:, :2] - (cx, cy)) / (fx, fy)
    sight = rays.mean(axis=0)
    obliquity = np.linalg.norm(sight)
    sight /= obliquity
    # The network sees the hand as if straight ahead, so depth runs along the line of sight.
    rays /= np.maximum(rays @ sight, 0.1)[:, None]
    shape = hand.shape_m - hand.shape_m.mean(axis=0)
    # Both are in units of the hand's distance.
    from_shape = shape[:, 2] * np.linalg.norm(rays - sight) / (np.linalg.norm(shape[:, :2]) + 1e-6)
    from_points = (hand.points[:, 2] - hand.points[:, 2].mean()) / (fx * obliquity)
    depths = (from_shape + POINT_DEPTH_GAIN * from_points) / 2
    joints = rays * (1 + np.maximum(depths, -0.8))[:, None]
    bones = np.linalg.norm(joints[1:] - joints[PARENTS], axis=1)
    return np.asarray(joints * (ADULT_BONES_M / max(bones.sum(), 1e-6)))

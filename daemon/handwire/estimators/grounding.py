"""Gives joints from colour their true distance and size, from an aligned depth image."""

from dataclasses import replace

import numpy as np

from handwire.estimators.base import Pose
from handwire_kernels.arrays import F64, U16

ADULT_FINGERS_MM = 438.0  # the three bones of each digit, end to end
FLESH_M = 0.009  # from a joint to the skin
COVERS_M = 0.012  # a joint this near another's line of sight lies under it
SIZES = (0.55, 1.6)  # of a hand, against an average adult's
AGREEING_M = 0.02
MIN_AGREEING = 5  # joints
TRUST = 0.7  # in a visible joint's own reading


def hand_sizes(joints_mm: F64) -> F64:
    """Return the size of (hands, 21, 3) joints, against an average adult's."""
    bones = np.diff(joints_mm[:, 1:].reshape(-1, 5, 4, 3), axis=2)
    return np.asarray(np.linalg.norm(bones, axis=3).sum(axis=(1, 2)) / ADULT_FINGERS_MM)


def grounded(pose: Pose, depth_mm: U16) -> Pose:
    """Return the pose slid along its lines of sight to the surface, or as it is if there is none.

    Held objects and the background give wrong readings at some joints, so the size is the one on
    which most joints agree.
    """
    corner = np.subtract(depth_mm.shape[::-1], 1)
    columns, rows = np.clip(pose.keypoints.round(), 0, corner).astype(int).T
    is_inside = ((pose.keypoints >= 0) & (pose.keypoints <= corner)).all(axis=1)
    measured = depth_mm[rows, columns] * is_inside / 1000 + FLESH_M
    depths, sights = pose.joints[:, 2], pose.joints[:, :2] / pose.joints[:, 2:]
    is_near = np.linalg.norm(sights[:, None] - sights, axis=2) * depths.mean() < COVERS_M
    fronts = np.where(is_near, depths, np.inf).min(axis=1)

    sizes = measured / fronts
    is_possible = (sizes > SIZES[0]) & (sizes < SIZES[1])
    agree = (np.abs(sizes[:, None] * fronts - measured) < AGREEING_M) & is_possible
    inliers = agree[(agree.sum(axis=1) * is_possible).argmax()]
    if inliers.sum() < MIN_AGREEING:
        return pose
    size = np.median(sizes[inliers])
    misses = measured - size * depths
    is_visible = (fronts == depths) & (np.abs(misses) < 1.5 * AGREEING_M)
    joints = pose.joints * (size + TRUST * is_visible * misses / depths)[:, None]
    return replace(pose, joints=joints, source="both")

"""Takes a hand out of a depth image. The detector overlooks a hand beside a plainer one."""

import numpy as np

from handwire_kernels.arrays import F32, U16
from handwire_kernels.jit import jit
from handwire_kernels.pose_layout import Camera

REACH_MM = 25.0  # from a joint of an average hand to beyond its skin


def without_hand(depth_mm: U16, camera: Camera, joints_mm: F32, size: float) -> U16:
    """Return a batch of one frame, with no reading on the hand."""
    erased, middle = depth_mm.copy(), joints_mm.mean(axis=0)
    centres_mm = np.concatenate([joints_mm, (joints_mm + middle) / 2])
    _erase_balls(erased[0], camera, centres_mm, REACH_MM * size)
    return erased


@jit
def _erase_balls(depth_mm: U16, camera: Camera, centres_mm: F32, radius_mm: float) -> None:
    fx, fy, cx, cy = camera
    for ball in range(len(centres_mm)):
        x, y, z = centres_mm[ball, 0], centres_mm[ball, 1], max(centres_mm[ball, 2], 2 * radius_mm)
        u, v, reach = x / z * fx + cx, y / z * fy + cy, radius_mm / z * max(fx, fy)
        for row in range(max(int(v - reach), 0), min(int(v + reach) + 1, depth_mm.shape[0])):
            for column in range(max(int(u - reach), 0), min(int(u + reach) + 1, depth_mm.shape[1])):
                at = np.uint64(row), np.uint64(column)
                across_mm2 = ((row - v) ** 2 + (column - u) ** 2) * (radius_mm / reach) ** 2
                if across_mm2 + (depth_mm[at] - z) ** 2 < radius_mm**2:
                    depth_mm[at] = 0

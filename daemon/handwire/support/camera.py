"""The pinhole camera."""

import numpy as np

from handwire_kernels.arrays import F64, Array
from handwire_kernels.pose_layout import Camera


def to_camera(pixels: Array, camera: Camera) -> F64:
    """(..., 3) of u, v and depth to x, y, z."""
    points = np.array(pixels, float)
    points[..., :2] = (points[..., :2] - camera[2:]) / camera[:2] * points[..., 2:]
    return points


def to_pixels(points: Array, camera: Camera) -> F64:
    """(..., 3) of x, y, z to (..., 2) of u, v."""
    return np.asarray(points[..., :2] / np.maximum(points[..., 2:], 1e-6) * camera[:2] + camera[2:])

"""The pinhole camera."""

import math

import numpy as np

from handwire_kernels.arrays import F64, Array
from handwire_kernels.pose_layout import Camera

USUAL_DIAGONAL_VIEW = math.radians(78)


def usual_intrinsics(width: int, height: int) -> Camera:
    """Return the intrinsics of a typical webcam or phone that gives pictures of this size."""
    focal = round(math.hypot(width, height) / 2 / math.tan(USUAL_DIAGONAL_VIEW / 2), 1)
    return focal, focal, (width - 1) / 2, (height - 1) / 2


def to_camera(pixels: Array, camera: Camera) -> F64:
    """Convert (..., 3) points from pixels and depth to camera space."""
    points = np.array(pixels, float)
    points[..., :2] = (points[..., :2] - camera[2:]) / camera[:2] * points[..., 2:]
    return points


def to_pixels(points: Array, camera: Camera) -> F64:
    """Convert (..., 3) points in camera space to (..., 2) pixels."""
    return np.asarray(points[..., :2] / np.maximum(points[..., 2:], 1e-6) * camera[:2] + camera[2:])


def moved(points: F64, matrix: F64) -> F64:
    """Apply a 4x4 pose to (..., 3) points."""
    return points @ matrix[:3, :3].T + matrix[:3, 3]

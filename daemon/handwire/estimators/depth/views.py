"""Makes and moves views. `handwire_kernels.pose_layout` says what a view is."""

import math
from typing import Any

import numpy as np

from handwire_kernels.arrays import F32, F64, I64, U16, Array, Bool
from handwire_kernels.jit import jit
from handwire_kernels.pose_layout import VIEW, Camera
from handwire_kernels.subroutine import subroutine

MIN_SIZE, MAX_SIZE = 0.55, 1.75  # against an average adult's hand
WRIST, MIDDLE_KNUCKLE = 0, 9


@subroutine
def _aim(
    view: Any, x: float, y: float, z: float, down: tuple[float, float, float], size: float
) -> None:
    z = max(z, 50.0)
    size = min(max(size, MIN_SIZE), MAX_SIZE)
    distance = math.sqrt(x * x + y * y + z * z)
    rx, ry, rz = down[1] * z - down[2] * y, down[2] * x - down[0] * z, down[0] * y - down[1] * x
    unit = size / max(math.sqrt(rx * rx + ry * ry + rz * rz), 1e-9)
    rx, ry, rz = rx * unit, ry * unit, rz * unit
    centre, right = (x, y, z), (rx, ry, rz)
    for axis in range(3):
        view["centre"][axis], view["right"][axis] = centre[axis], right[axis]
        after, last = (axis + 1) % 3, (axis + 2) % 3
        view["down"][axis] = (centre[after] * right[last] - centre[last] * right[after]) / distance
    view["distance"] = distance / size


@jit
def aimed(centres_mm: F64, downs: F64, sizes: F64) -> Array:
    """Return views of frame 0 with these centres, downward directions and hand sizes."""
    views = np.zeros(len(sizes), VIEW)
    for i in range(len(views)):
        x, y, z = centres_mm[i]
        _aim(views[i], x, y, z, (downs[i, 0], downs[i, 1], downs[i, 2]), sizes[i])
    return views


def of_hands(joints_mm: F64, sizes: F64) -> Array:
    """Return views of frame 0, for (hands, 21, 3) joints in MediaPipe's order."""
    downs = joints_mm[:, WRIST] - joints_mm[:, MIDDLE_KNUCKLE]
    return aimed(joints_mm.mean(axis=1), downs, sizes)


def at_seeds(seeds: Bool, stride: int, depth_mm: U16, camera: Camera) -> Array:
    cells = np.flatnonzero(seeds)
    views = np.empty(len(cells), VIEW)
    _aim_at_cells(cells, seeds.shape[1], seeds.shape[2], stride, depth_mm, camera, views)
    return views


@jit
def _aim_at_cells(
    cells: I64, rows: int, columns: int, stride: int, depth_mm: U16, camera: Camera, views: Array
) -> None:
    fx, fy, cx, cy = camera
    u32 = np.uint32  # it divides faster
    pixels = np.empty((len(views), 3), np.int64)
    for i in range(len(views)):  # a short loop, so that its cache misses overlap
        frame = cells[i] // (rows * columns)
        cell = u32(cells[i] - frame * rows * columns)
        u, v = (
            cell % u32(columns) * stride + stride // 2,
            cell // u32(columns) * stride + stride // 2,
        )
        views[i]["frame"], pixels[i, 0], pixels[i, 1], pixels[i, 2] = (
            frame,
            u,
            v,
            depth_mm[frame, v, u],
        )
    for i in range(len(views)):
        u, v, z = pixels[i, 0], pixels[i, 1], float(pixels[i, 2])
        _aim(views[i], (u - cx) / fx * z, (v - cy) / fy * z, z, (0.0, 1.0, 0.0), 1.0)


@subroutine
def move(view: Any, step: F32) -> None:
    """Move a view by a shift (3), a new up (2), both in its own terms, and the log of a zoom."""
    centre, right, down = view["centre"], view["right"], view["down"]
    closer = 1 + step[2] / view["distance"]
    x = centre[0] * closer + step[0] * right[0] + step[1] * down[0]
    y = centre[1] * closer + step[0] * right[1] + step[1] * down[1]
    z = centre[2] * closer + step[0] * right[2] + step[1] * down[2]
    across, along = -float(step[3]), -float(step[4])
    new_down = (
        across * right[0] + along * down[0],
        across * right[1] + along * down[1],
        across * right[2] + along * down[2],
    )
    size = math.sqrt(right[0] ** 2 + right[1] ** 2 + right[2] ** 2) * math.exp(min(step[5], 1))
    _aim(view, x, y, z, new_down, size)


@jit
def moved(views: Array, steps: F32) -> Array:
    result = views.copy()
    for i in range(len(views)):
        move(result[i], steps[i])
    return result


def jittered(
    views: Array, shift_mm: float, turn: float, zoom: float, random: np.random.Generator
) -> Array:
    """Shift, turn and zoom each view at random, with these standard deviations."""
    angles = random.normal(0, turn, len(views))
    shifts, zooms = random.normal(0, shift_mm, (len(views), 3)), random.normal(0, zoom, len(views))
    return moved(views, np.c_[shifts, np.sin(angles), -np.cos(angles), zooms].astype(np.float32))


def joined(*parts: Array) -> Array:
    """Concatenate views as bytes, since NumPy is slow to compare record types."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(VIEW)


def mirrored(views: Array) -> Array:
    result = views.copy()
    result["right"] *= -1
    return result


def sizes_of(views: Array) -> F32:
    return np.asarray(np.sqrt(np.square(views["right"]).sum(axis=1)))


def _axes(views: Array) -> F32:
    away = views["centre"] / views["distance"][:, None]
    return np.concatenate([views["right"], views["down"], away], axis=1).reshape(-1, 3, 3)


def from_view(views: Array, points: F32) -> F32:
    """Convert (views, n, 3) points from each view's own millimetres to the camera's."""
    return np.asarray(points @ _axes(views) + views["centre"][:, None])


def into_view(views: Array, points_mm: Array) -> F32:
    inverse = _axes(views).transpose(0, 2, 1) / np.square(sizes_of(views))[:, None, None]
    return np.asarray((points_mm - views["centre"][:, None]) @ inverse, np.float32)

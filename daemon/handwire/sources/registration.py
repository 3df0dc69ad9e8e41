"""Aligns a depth camera's image with a colour camera's, and keeps all that either sees.

The colour camera stays the viewpoint, since moving colour by noisy depth would tear the fingers'
edges. Its picture gets black margins, as wide as depth's view needs.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from handwire.frame import Intrinsics, check_size
from handwire_kernels.arrays import F32, F64, U8, U16
from handwire_kernels.jit import jit

MAX_ZOOM = 1.6  # sharper colour is shrunk to this, or every later step would pay for the margins
DISTANCES_MM = (300.0, 1e9)  # between these, the margins hold all of depth's view


class Lens(NamedTuple):
    size: tuple[int, int]
    intrinsics: Intrinsics
    distortion: tuple[float, ...] = (0.0,) * 5  # Brown and Conrady's k1, k2, p1, p2 and k3


class Registration:
    def __init__(self, depth: Lens, color: Lens, rotation: F64, shift_mm: F64) -> None:
        """`rotation` and `shift_mm` lead from the depth camera's space to the colour camera's."""
        self._rays, self._shift_mm = _rays(depth, rotation), shift_mm.astype(np.float32)
        scale = min(MAX_ZOOM * depth.intrinsics[0] / color.intrinsics[0], 1.0)
        inner = 2 * np.ceil(np.multiply(color.size, scale / 2)).astype(int)  # even, for video
        inner = np.minimum(inner, color.size)
        focals = np.multiply(color.intrinsics[:2], scale)
        centre = np.add(color.intrinsics[2:], 0.5) * scale - 0.5
        self._maps = cv2.initUndistortRectifyMap(
            _matrix(color.intrinsics),
            np.array(color.distortion),
            np.eye(3),
            _matrix((*focals, *centre)),
            inner.tolist(),
            cv2.CV_16SC2,
        )

        edges = (self._rays.take((0, -1), axis).reshape(3, -1) for axis in (1, 2))
        rim = np.hstack(list(edges))
        points = np.vstack([rim.T * distance + shift_mm for distance in DISTANCES_MM])
        pixels = points[:, :2] / points[:, 2:] * focals + centre
        overhangs = np.maximum(-pixels, pixels + 1 - inner).max(axis=0)
        # Opposite margins are equal, which is how estimators tell them from a dark scene.
        self._margins = np.ceil(np.maximum(overhangs - 0.5, 0)).astype(int).tolist()
        self._width, self._height = (inner + np.multiply(self._margins, 2)).tolist()
        check_size(self._width, self._height)
        self.intrinsics: Intrinsics = (*focals.tolist(), *(centre + self._margins).tolist())
        self._zoom = float(max(focals / depth.intrinsics[:2]))

    def color(self, bgr: U8) -> U8:
        picture = cv2.remap(bgr, self._maps[0], self._maps[1], cv2.INTER_LINEAR)
        x, y = self._margins
        return np.asarray(cv2.copyMakeBorder(picture, y, y, x, x, cv2.BORDER_CONSTANT))

    def depth(self, depth_mm: U16) -> U16:
        seen = np.zeros((self._height, self._width), np.uint16)
        camera = np.array(self.intrinsics, np.float32)
        _project(depth_mm, self._rays, self._shift_mm, camera, np.float32(self._zoom), seen)
        return seen


def _matrix(intrinsics: tuple[float, ...]) -> F64:
    fx, fy, cx, cy = intrinsics
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def _rays(lens: Lens, rotation: F64) -> F32:
    """Return (3, h, w): where each pixel's point lies at a depth of 1, once it is turned."""
    pixels = np.dstack(np.meshgrid(*map(np.arange, lens.size))).reshape(-1, 1, 2).astype(float)
    slopes = cv2.undistortPoints(pixels, _matrix(lens.intrinsics), np.array(lens.distortion))
    rays = rotation @ np.c_[slopes.reshape(-1, 2), np.ones(len(pixels))].T
    return np.asarray(rays, np.float32).reshape(3, *lens.size[::-1])


@jit
def _project(
    depth_mm: U16, rays: F32, shift_mm: F32, camera: F32, zoom: np.float32, seen: U16
) -> None:
    """Draw each reading as a square of its own size. The nearest wins."""
    f32, u64 = np.float32, np.uint64
    (height, width), columns = seen.shape, depth_mm.shape[1]
    squares, depths = np.empty((4, columns), np.int32), np.empty(columns, np.uint16)
    half = f32(0.7) * zoom  # a little overlap closes the cracks on slanting surfaces
    for row in range(depth_mm.shape[0]):
        for column in range(columns):  # a loop to itself, so that it vectorises
            depth = f32(depth_mm[row, column])
            z = min(max(rays[2, row, column] * depth + shift_mm[2], f32(1)), f32(65535))
            x = (rays[0, row, column] * depth + shift_mm[0]) / z * camera[0] + camera[2]
            y = (rays[1, row, column] * depth + shift_mm[1]) / z * camera[1] + camera[3]
            squares[0, column] = math.ceil(min(max(x - half, f32(0)), f32(width)))
            squares[1, column] = math.ceil(min(max(x + half, f32(0)), f32(width)))
            squares[2, column] = math.ceil(min(max(y - half, f32(0)), f32(height)))
            squares[3, column] = math.ceil(min(max(y + half, f32(0)), f32(height)))
            depths[column] = np.uint16(z + f32(0.5))
        for column in range(columns):
            if depth_mm[row, column]:
                for v in range(squares[2, column], squares[3, column]):
                    for u in range(squares[0, column], squares[1, column]):
                        # No reading wraps round to the far end.
                        drawn = np.uint16(seen[u64(v), u64(u)] - 1)
                        seen[u64(v), u64(u)] = np.minimum(drawn + 1, depths[column])

"""The turned square around a hand that the landmark network looks at.

Points are complex numbers here: for so few, plain Python is several times quicker than NumPy.
"""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from handwire.frame import Intrinsics
from handwire_kernels.arrays import F64, U8
from handwire_kernels.cpu.crops import cut_out
from handwire_kernels.crop_layout import REPEATED_BORDER, Warp

WRIST = 0
# The wrist and the first joints of each digit. Fingertips move too fast to steer a crop by.
STEADY_JOINTS = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]
CROP_OVER_HAND = 2.0
SHIFT_TO_FINGERS = 0.1
MAX_SLOPE = 1.5


@dataclass(frozen=True)
class Crop:
    x: float  # of the centre, in source pixels
    y: float
    size: float  # of a side, in source pixels
    angle: float = 0.0  # radians clockwise, from the picture's up to the crop's
    mirrored: bool = False
    slope: tuple[float, float] = (0.0, 0.0)  # x and y over z of the line of sight; see `facing`

    @property
    def axes(self) -> F64:
        """The crop's x, y and depth axes in the picture, as the rows of a (3, 3) matrix."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        sign = -1.0 if self.mirrored else 1.0
        return np.array([[sign * cos, sign * sin, 0], [-sin, cos, 0], [0, 0, 1]])

    @property
    def _steps(self) -> tuple[complex, complex]:
        """The crop's x and y axes in the picture, each as long as a side of the crop."""
        across, slope = cmath.rect(self.size, self.angle), complex(*self.slope)
        down = _stretched(1j * across, slope)
        return _stretched(-across if self.mirrored else across, slope), down

    @property
    def spans(self) -> F64:
        """`_steps` and the depth axis, as the rows of a (3, 3) matrix."""
        across, down = self._steps
        return np.array(
            [[across.real, across.imag, 0], [down.real, down.imag, 0], [0, 0, self.size]]
        )

    def facing(self, intrinsics: Intrinsics) -> "Crop":
        """Return the crop as a camera that turned to look straight at it would see it.

        A wide lens stretches a hand that is far from the middle, away from the middle.
        """
        fx, fy, cx, cy = intrinsics
        x = min(max((self.x - cx) / fx, -MAX_SLOPE), MAX_SLOPE)
        y = min(max((self.y - cy) / fy, -MAX_SLOPE), MAX_SLOPE)
        across = _stretched(self._steps[1], complex(x, y), undo=True) / 1j
        return Crop(self.x, self.y, abs(across), cmath.phase(across), self.mirrored, (x, y))

    def to_source(self, points: F64) -> F64:
        """Convert (n, 3) points from the crop, whose sides are at -0.5 and 0.5, to pixels."""
        return points @ self.spans + (self.x, self.y, 0)

    def from_source(self, points: F64) -> F64:
        """Undo `to_source`."""
        return (points - (self.x, self.y, 0)) @ np.linalg.inv(self.spans)

    def warp(self, pixels: int, border: int = REPEATED_BORDER, to_rgb: bool = False) -> Warp:
        """Return the crop as a back end cuts it. `border` says what lies beyond the frame."""
        # Sampling a large hand at single points would alias, and the landmarks would shake.
        samples = 2 if self.size > 3 * pixels else 1
        side = samples * pixels
        across, down = (step / side for step in self._steps)
        first = complex(self.x, self.y) - (across + down) * (side - 1) / 2
        matrix = np.array(
            [[across.real, down.real, first.real], [across.imag, down.imag, first.imag]]
        )
        return Warp(matrix, pixels, samples, border, to_rgb)

    def cut(self, bgr: U8, pixels: int, border: int = REPEATED_BORDER) -> U8:
        """Return the crop as a square picture, cut on the CPU. Any of OpenCV's borders will do."""
        return cut_out(bgr, self.warp(pixels, border))


def _stretched(vector: complex, slope: complex, undo: bool = False) -> complex:
    """Lengthen the part of a vector that lies along `slope`, as perspective does there."""
    obliquity = math.hypot(1, abs(slope))
    gain = (-1 / obliquity if undo else 1) / (1 + obliquity)
    return vector + gain * (vector * slope.conjugate()).real * slope


def angle_of(direction: F64) -> float:
    """Return the angle of the crop in which this direction points up."""
    return math.atan2(direction[0], -direction[1])


def crop_around(keypoints: F64) -> Crop:
    """Return the crop in which a hand with these 21 keypoints stands upright and centred."""
    points = as_complex(keypoints)
    angle = cmath.phase(1j * ((points[5] + 2 * points[9] + points[13]) / 4 - points[WRIST]))
    turn = cmath.rect(1, angle)
    upright = [points[joint] / turn for joint in STEADY_JOINTS]
    xs, ys = sorted([each.real for each in upright]), sorted([each.imag for each in upright])
    width, height = xs[-1] - xs[0], ys[-1] - ys[0]
    centre = turn * complex(xs[0] + width / 2, ys[0] + (0.5 - SHIFT_TO_FINGERS) * height)
    return Crop(centre.real, centre.imag, max(CROP_OVER_HAND * max(width, height), 1.0), angle)


def misfit(used: Crop, fitting: Crop) -> float:
    """Return roughly how far a hand is from its usual place in the `used` crop, in crop sizes."""
    shift = math.hypot(used.x - fitting.x, used.y - fitting.y) / fitting.size
    turn = math.remainder(used.angle - fitting.angle, math.tau)
    return math.hypot(shift, 0.5 * math.log(used.size / fitting.size), 0.25 * turn)


def extent(keypoints: F64) -> float:
    """Return the longer side of the keypoints' box."""
    xs, ys = keypoints.T.tolist()[:2]
    return float(max(max(xs) - min(xs), max(ys) - min(ys)))


def separation(first: F64, second: F64) -> float:
    """Return the mean distance between two hands' keypoints, over the larger hand's extent."""
    distances = map(math.dist, first[:, :2].tolist(), second[:, :2].tolist())
    return sum(distances) / len(first) / max(extent(first), extent(second), 1.0)


def as_complex(keypoints: F64) -> list[complex]:
    return list(map(complex, *keypoints.T.tolist()[:2]))

"""The turned square around a hand that the landmark network looks at."""

import math
from dataclasses import dataclass, replace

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
    def spans(self) -> F64:
        """The crop's axes as they lie in the picture, each as long as a side of the crop."""
        return self.size * self.axes @ _stretch(self.slope)

    def facing(self, intrinsics: Intrinsics) -> "Crop":
        """Return the crop as a camera that turned to look straight at it would see it.

        A wide lens stretches a hand that is far from the middle, away from the middle.
        """
        fx, fy, cx, cy = intrinsics
        x, y = np.clip([(self.x - cx) / fx, (self.y - cy) / fy], -MAX_SLOPE, MAX_SLOPE).tolist()
        up = -self.spans[1] @ np.linalg.inv(_stretch((x, y)))
        return replace(self, size=math.hypot(*up), angle=angle_of(up), slope=(x, y))

    def to_source(self, points: F64) -> F64:
        """Convert (n, 3) points from the crop, whose sides are at -0.5 and 0.5, to pixels."""
        return points @ self.spans + (self.x, self.y, 0)

    def from_source(self, points: F64) -> F64:
        """The inverse of `to_source`."""
        return (points - (self.x, self.y, 0)) @ np.linalg.inv(self.spans)

    def warp(self, pixels: int, border: int = REPEATED_BORDER, to_rgb: bool = False) -> Warp:
        """Return the crop as a back end cuts it. `border` says what lies beyond the frame."""
        # Sampling a large hand at single points would alias, and the landmarks would shake.
        samples = 2 if self.size > 3 * pixels else 1
        side, matrix = samples * pixels, np.empty((2, 3))
        matrix[:, :2] = self.spans[:2, :2].T / side
        matrix[:, 2] = (self.x, self.y) - matrix[:, :2].sum(axis=1) * (side - 1) / 2
        return Warp(matrix, pixels, samples, border, to_rgb)

    def cut(self, bgr: U8, pixels: int, border: int = REPEATED_BORDER) -> U8:
        """Return the crop as a square picture, cut on the CPU. Any of OpenCV's borders will do."""
        return cut_out(bgr, self.warp(pixels, border))


def _stretch(slope: tuple[float, float]) -> F64:
    """Return the matrix that lengthens the direction of `slope` as perspective does there."""
    x, y = slope
    gain = 1 / (1 + math.hypot(1, x, y))
    return np.array(
        [[1 + gain * x * x, gain * x * y, 0], [gain * x * y, 1 + gain * y * y, 0], [0, 0, 1]]
    )


def angle_of(direction: F64) -> float:
    """Return the angle of the crop in which this direction points up."""
    return math.atan2(direction[0], -direction[1])


def crop_around(keypoints: F64) -> Crop:
    """Return the crop in which a hand with these 21 keypoints stands upright and centred."""
    points = keypoints[:, :2]
    knuckles = (points[5] + 2 * points[9] + points[13]) / 4
    angle = angle_of(knuckles - points[WRIST])
    axes = Crop(0, 0, 1, angle).axes[:2, :2]
    upright = points[STEADY_JOINTS] @ axes.T
    low, high = upright.min(axis=0), upright.max(axis=0)
    x, y = ((low + high) / 2 - (0, SHIFT_TO_FINGERS * (high[1] - low[1]))) @ axes
    return Crop(x, y, max(CROP_OVER_HAND * (high - low).max(), 1.0), angle)


def extent(keypoints: F64) -> float:
    """Return the longer side of the keypoints' box."""
    return float(np.ptp(keypoints[:, :2], axis=0).max())


def separation(first: F64, second: F64) -> float:
    """Return the mean distance between two hands' keypoints, over the larger hand's extent."""
    distances = np.linalg.norm(first[:, :2] - second[:, :2], axis=1)
    return float(distances.mean()) / max(extent(first), extent(second), 1.0)

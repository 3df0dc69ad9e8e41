"""Gives estimators the upright picture without black bars, and maps their results back."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from handwire.estimators.base import Detection, Mask, Point, Pose
from handwire.frame import Frame, Intrinsics
from handwire.support.camera import usual_intrinsics
from handwire_kernels.arrays import F64, U8, Array

BLACK = 12  # compression leaves bars a little above zero
MIN_BARS = 0.08  # of a side, both together: thinner ones do no harm
MAX_BARS = 0.85
SAMPLES = 32  # along a row or column
SLACK = 0.02  # of a side, by which two bars may differ, and a bar from one frame to the next
TURNS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


@dataclass(frozen=True)
class Framing:
    size: tuple[int, int]  # of the source
    bars: tuple[int, int]  # the width of those at the left and right, and at the top and bottom
    rotate: int  # degrees clockwise, which make the picture upright

    @classmethod
    def of(cls, frame: Frame, rotate: int, earlier: "Framing | None" = None) -> Self:
        if frame.color is None or frame.depth_mm is not None:
            return cls(frame.size, (0, 0), rotate)
        bars = _bar(frame.color.swapaxes(0, 1)), _bar(frame.color)
        if earlier and earlier.size == frame.size:
            changes = np.abs(np.subtract(bars, earlier.bars)) if bars != earlier.bars else 0
            bars = earlier.bars if np.all(changes <= np.multiply(SLACK, frame.size)) else bars
        return cls(frame.size, bars, rotate)

    @property
    def is_plain(self) -> bool:
        return not self.rotate and self.bars == (0, 0)

    @cached_property
    def _inner_size(self) -> tuple[int, int]:
        return self.size[0] - 2 * self.bars[0], self.size[1] - 2 * self.bars[1]

    @cached_property
    def turn(self) -> F64:
        """Row vectors times this matrix go from the upright picture's axes to the source's."""
        cos, sin = (round(f(math.radians(self.rotate))) for f in (math.cos, math.sin))
        return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]], float)

    @cached_property
    def _origin(self) -> F64:
        """Where the upright picture's first pixel lies in the source."""
        is_reversed = self.turn[:2, :2].sum(axis=0) < 0
        return np.asarray(self.bars + is_reversed * np.subtract(self._inner_size, 1), float)

    def source_intrinsics(self, frame: Frame) -> Intrinsics:
        """Return the frame's own, or else those of a usual field of view."""
        if frame.intrinsics:
            return frame.intrinsics
        fx, fy, cx, cy = usual_intrinsics(*self._inner_size)
        return fx, fy, cx + self.bars[0], cy + self.bars[1]

    def upright_intrinsics(self, frame: Frame) -> Intrinsics:
        fx, fy, cx, cy = self.source_intrinsics(frame)
        if not self.is_plain:
            cx, cy = (self.turn[:2, :2] @ ((cx, cy) - self._origin)).tolist()
        return (fy, fx, cx, cy) if self.rotate % 180 else (fx, fy, cx, cy)

    def upright(self, frame: Frame) -> Frame:
        if self.is_plain:
            return frame
        images = {name: self.upright_image(image) for name, image in frame.images.items()}
        camera = frame.intrinsics and self.upright_intrinsics(frame)
        return replace(frame, **images, intrinsics=camera)  # type: ignore[arg-type]

    def upright_image(self, image: Array) -> Array:
        (left, top), (width, height) = self.bars, self._inner_size
        inner = image[top : top + height, left : left + width]
        return cv2.rotate(inner, TURNS[self.rotate]) if self.rotate else inner.copy()

    def in_source(self, found: Detection) -> Detection:
        if self.is_plain:
            return found
        return replace(
            found,
            place=self._point(found.place),
            mask=found.mask and self._mask(found.mask),
            faint_mask=found.faint_mask and self._mask(found.faint_mask),
            poses={side: self._pose(pose) for side, pose in found.poses.items()},
        )

    def _points(self, points: Array | Point) -> F64:
        return np.asarray(points @ self.turn[:2, :2] + self._origin)

    def _point(self, point: Point) -> Point:
        x, y = self._points(point).tolist()
        return x, y

    def _angle(self, angle: float) -> float:
        return (angle + math.radians(self.rotate)) % math.pi

    def _mask(self, mask: Mask) -> Mask:
        contours = [self._points(each).astype(np.int32) for each in mask.contours]
        centre, angle = self._point(mask.centre), self._angle(mask.angle)
        return replace(mask, centre=centre, angle=angle, contours=contours)

    def _pose(self, pose: Pose) -> Pose:
        return replace(
            pose,
            centre=self._point(pose.centre),
            angle=self._angle(pose.angle),
            joints=pose.joints @ self.turn,
            keypoints=self._points(pose.keypoints),
        )


def _bar(bgr: U8) -> int:
    """Return the height of the equal black bars above and below a picture, or 0."""
    samples = bgr[:, :: max(bgr.shape[1] // SAMPLES, 1)]
    if samples[int(MIN_BARS / 2 * len(bgr))].max() > BLACK:
        return 0
    lit = np.flatnonzero(samples.max(axis=(1, 2)) > BLACK)
    above, below = (int(lit[0]), len(bgr) - 1 - int(lit[-1])) if len(lit) else (0, 0)
    is_pair = abs(above - below) <= SLACK * len(bgr)
    return min(above, below) if is_pair and MIN_BARS <= 2 * above / len(bgr) <= MAX_BARS else 0

"""Carries a hand's landmarks on by optical flow, for a few frames after the network has read them.

Flow cannot tell how a finger moves in depth, or what it hides. So it is trusted only while the hand
looks as it did, and moves as one piece.
"""

import cmath
from dataclasses import replace
from typing import Any, NamedTuple, Self

import cv2
import numpy as np

from handwire.estimators.joints.crops import Crop, as_complex
from handwire.estimators.joints.landmarks import Landmarks
from handwire_kernels.arrays import F32, U8, Array

PIXELS = 96
LUCAS_KANADE: dict[str, Any] = {
    "winSize": (13, 13),
    "maxLevel": 2,
    "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03),
}
# Means over the joints.
MAX_BEND = 0.008  # in crop sizes: what is left of the flow without its shift, turn and growth
MAX_MISMATCH = 8.0  # in grey levels, around each joint


class Anchor(NamedTuple):
    """A hand as the landmark network last read it."""

    frame: int
    seen: Landmarks
    crop: Crop
    picture: Array  # of the crop, small and grey
    places: F32  # (21, 2) pixels of that picture

    @classmethod
    def of(cls, frame: int, bgr: U8, seen: Landmarks, crop: Crop) -> Self:
        places = (crop.from_source(seen.points)[:, :2] + 0.5) * PIXELS - 0.5
        return cls(frame, seen, crop, _grey(bgr, crop), places.astype(np.float32))

    def carried_to(self, bgr: U8, crop: Crop) -> Landmarks | None:
        """Return the hand in a crop of a later frame, or None if it has changed too much."""
        places, is_found, mismatch = cv2.calcOpticalFlowPyrLK(
            self.picture, _grey(bgr, crop), self.places, self.places.copy(), **LUCAS_KANADE
        )
        before, after = _centred(self.places), _centred(places)
        # As a complex number, the least-squares turn and growth is one quotient.
        motion = sum(a * b.conjugate() for a, b in zip(after, before, strict=True))
        motion /= sum(abs(each) ** 2 for each in before) + 1e-9
        bend = sum(abs(a - motion * b) for a, b in zip(after, before, strict=True)) / len(after)
        if bend > MAX_BEND * PIXELS or not is_found.all() or cv2.mean(mismatch)[0] > MAX_MISMATCH:
            return None
        points = self.seen.points / self.crop.size  # the depths stay as they were
        points[:, :2] = (places + 0.5) / PIXELS - 0.5
        turn = Crop(0, 0, 1, crop.angle - self.crop.angle + cmath.phase(motion)).axes
        return replace(self.seen, points=crop.to_source(points), shape_m=self.seen.shape_m @ turn)


def _grey(bgr: U8, crop: Crop) -> Array:
    return cv2.cvtColor(crop.cut(bgr, PIXELS), cv2.COLOR_BGR2GRAY)


def _centred(places: Array) -> list[complex]:
    points = as_complex(places)
    middle = sum(points) / len(points)
    return [each - middle for each in points]

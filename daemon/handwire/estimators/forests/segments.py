"""Hand-like segments and their geometry, in working pixels."""

import math
from functools import cached_property

import cv2
import numpy as np

from handwire.estimators.forests.identification import Placement
from handwire_kernels.arrays import F64, I32, U8, Array

EDGE_MARGIN = 0.02  # of the width
# A forearm thickens by less than this for each pixel away from the fingertips.
ARM_TAPER = 0.2


class Segment:
    """A filled outer contour in a frame of `shape` (height, width)."""

    def __init__(self, contour: Array, shape: tuple[int, ...]) -> None:
        self.contour: I32 = contour.reshape(-1, 2)
        self.shape = shape
        self.area = cv2.contourArea(contour)

    @cached_property
    def window(self) -> tuple[slice, slice]:
        x, y, width, height = cv2.boundingRect(self.contour)
        return slice(y, y + height), slice(x, x + width)

    @cached_property
    def inside(self) -> U8:
        """An image of `window` that is 1 on the segment."""
        rows, columns = self.window
        inside = np.zeros((rows.stop - rows.start, columns.stop - columns.start), np.uint8)
        cv2.fillPoly(inside, [self.contour], (1,), offset=(-columns.start, -rows.start))
        return inside

    def mean(self, image: U8) -> float:
        return cv2.mean(image[self.window], self.inside)[0]

    @cached_property
    def placement(self) -> Placement:
        """The centre and tilt of the ellipse with the segment's moments."""
        moments = cv2.moments(self.inside, binaryImage=True)
        x = self.window[1].start + moments["m10"] / moments["m00"] + 0.5
        tilt = 0.5 * math.atan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"])
        return x / self.shape[1], -tilt % math.pi  # image y points down

    @cached_property
    def edge_points(self) -> I32:
        """Return its points near the left, right or bottom edge, where an arm would enter."""
        height, width = self.shape
        margin = EDGE_MARGIN * width
        x, y = self.contour.T
        near: I32 = self.contour[
            (np.minimum(x, width - 1 - x) <= margin) | (y >= height - 1 - margin)
        ]
        return near

    def hand_centre(self) -> F64:
        """Return the thickest place near the end that is farthest from the wearer's body."""
        height, width = self.shape
        body = (width / 2, 1.5 * height)
        root = self.edge_points.mean(axis=0) if len(self.edge_points) else body
        tip = self.contour[np.argmax(np.square(self.contour - root).sum(axis=1))]
        padded = cv2.copyMakeBorder(self.inside, 1, 1, 1, 1, cv2.BORDER_CONSTANT)
        thickness = cv2.distanceTransform(padded, cv2.DIST_L2, 3)[1:-1, 1:-1]
        rows, columns = self.window
        dx = np.arange(columns.start - tip[0], columns.stop - tip[0], dtype=np.float32)
        dy = np.arange(rows.start - tip[1], rows.stop - tip[1], dtype=np.float32)
        score = thickness - ARM_TAPER * np.sqrt(dx * dx + (dy * dy)[:, None])
        x, y = cv2.minMaxLoc(score, self.inside)[3]
        return np.array([x + columns.start, y + rows.start], np.float64)


def find_segments(binary: Array, min_share: float = 0.0) -> list[Segment]:
    """Return the outer contours that cover at least `min_share` of the frame, largest first."""
    contours, _ = cv2.findContours(
        binary.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    segments = (Segment(contour, binary.shape) for contour in contours)
    large = [segment for segment in segments if segment.area >= min_share * binary.size]
    return sorted(large, key=lambda segment: -segment.area)

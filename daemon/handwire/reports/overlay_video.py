"""A video of a source with its results drawn on."""

from fractions import Fraction
from typing import BinaryIO

import av
import cv2
import numpy as np

from handwire.depth.links import links
from handwire.depth.views import to_pixels
from handwire.frame import Frame
from handwire.reports.pictures import LABEL_BGR, WHITE
from handwire.result import MASK_VALUES, Result
from handwire.tracker import Tracker
from handwire_kernels.arrays import U8

TICKS_PER_S = 90_000
FARTHEST_MM = 1500


class OverlayVideo:
    """H.264 with the source's own timing, at its first frame's size."""

    def __init__(self, file: BinaryIO, tracker: Tracker) -> None:
        self._tracker = tracker
        self._container = av.open(file, "w", format="mp4")
        self._stream = self._container.add_stream("libx264", 30, {"preset": "veryfast"})
        self._stream.codec_context.time_base = Fraction(1, TICKS_PER_S)
        self._origin_s: float | None = None
        self._tick = -1

    def add(self, frame: Frame, result: Result) -> None:
        if self._origin_s is None:
            self._origin_s = frame.time_s
            # H.264 halves the colour planes, so both sides must be even.
            self._stream.width, self._stream.height = (side + side % 2 for side in frame.size)
        picture = av.VideoFrame.from_ndarray(self._draw(frame, result), "bgr24")
        self._tick = max(self._tick + 1, round((frame.time_s - self._origin_s) * TICKS_PER_S))
        picture.pts, picture.time_base = self._tick, Fraction(1, TICKS_PER_S)
        self._container.mux(self._stream.encode(picture))

    def close(self) -> None:
        with self._container:
            if self._origin_s is not None:
                self._container.mux(self._stream.encode())

    def _draw(self, frame: Frame, result: Result) -> U8:
        plain = frame.color
        if plain is None:
            depth_mm = frame.images["depth_mm"]
            grey = (255 - cv2.convertScaleAbs(depth_mm, alpha=255 / FARTHEST_MM)) * (depth_mm > 0)
            plain = np.repeat(grey.astype(np.uint8)[..., None], 3, axis=2)
        picture, scale = plain.copy(), max(frame.size[0] / 900, 0.35)
        for hand in result.hands:
            cv2.fillPoly(picture, hand.contours, LABEL_BGR[MASK_VALUES[hand.side]])
        cv2.addWeighted(picture, 0.5, plain, 0.5, 0, picture)
        for hand in result.hands:
            if hand.joints is not None and frame.intrinsics:
                pixels = np.clip(to_pixels(1000 * hand.joints, frame.intrinsics), -9999, 9999)
                bones = list(pixels.astype(np.int32)[links(self._tracker.skeleton)])
                cv2.polylines(picture, bones, False, WHITE, round(scale + 0.5), cv2.LINE_AA)
            corner = (round(hand.centre[0] - 40 * scale), max(hand.box[1] - 6, round(24 * scale)))
            label = f"{hand.side} {hand.id}"
            cv2.putText(picture, label, corner, cv2.FONT_HERSHEY_SIMPLEX, scale, WHITE)
        return picture

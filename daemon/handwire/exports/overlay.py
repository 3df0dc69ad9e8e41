"""A video of a source with its results drawn on."""

from fractions import Fraction
from typing import BinaryIO

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

from handwire.exports.drawing import draw_result, picture_of
from handwire.frame import Frame
from handwire.result import Result

TICK_S = Fraction(1, 90_000)
MAX_PAUSE_S = 10.0  # MP4 cannot hold a gap of hours, and nobody would sit through it
# The fastest preset, with the three cheap tools that do most for the file's size turned back on.
ENCODER_OPTIONS = {
    "preset": "ultrafast",
    "crf": "26",
    "x264-params": "cabac=1:deblock=0,0:8x8dct=1",
}
BT601 = 6  # OpenCV's matrix, by its number in ITU-T H.273. Players would guess another for HD


class OverlayVideo:
    """H.264 with the source's own timing, at its first frame's size."""

    def __init__(self, file: BinaryIO) -> None:
        self._container = av.open(file, "w", format="mp4")
        self._stream = self._container.add_stream("libx264", 30, ENCODER_OPTIONS)
        self._codec = self._stream.codec_context
        self._codec.time_base, self._codec.thread_type = TICK_S, "AUTO"
        self._codec.colorspace, self._codec.color_range = BT601, ColorRange.MPEG
        self._source_s: float | None = None
        self._video_s = 0.0

    def add(self, frame: Frame, result: Result) -> None:
        if self._source_s is None:
            # H.264 halves the colour planes, so both sides must be even.
            self._codec.width, self._codec.height = (side + side % 2 for side in frame.size)
        else:
            self._video_s += min(max(frame.time_s - self._source_s, 2.0 * TICK_S), MAX_PAUSE_S)
        self._source_s = frame.time_s
        picture = video_frame(frame, result, (self._codec.width, self._codec.height))
        picture.pts, picture.time_base = round(self._video_s / TICK_S), TICK_S
        self._container.mux(self._stream.encode(picture))

    def close(self) -> None:
        with self._container:
            if self._source_s is not None:
                self._container.mux(self._stream.encode())


def video_frame(frame: Frame, result: Result, size: tuple[int, int]) -> av.VideoFrame:
    """Return the drawn picture as the encoder takes it. OpenCV converts faster than FFmpeg."""
    drawn = draw_result(picture_of(frame), result)
    bgr = drawn if frame.size == size else cv2.resize(drawn, size)
    planes = np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_I420), np.uint8)
    return av.VideoFrame.from_numpy_buffer(planes, "yuv420p")

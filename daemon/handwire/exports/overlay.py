"""A video of a source with its results drawn on."""

from fractions import Fraction
from typing import BinaryIO

import av

from handwire.exports.drawing import draw_result, picture_of
from handwire.frame import Frame
from handwire.result import Result

TICKS_PER_S = 90_000
MAX_PAUSE_S = 10.0  # MP4 cannot hold a gap of hours, and nobody would sit through it


class OverlayVideo:
    """H.264 with the source's own timing, at its first frame's size."""

    def __init__(self, file: BinaryIO) -> None:
        self._container = av.open(file, "w", format="mp4")
        self._stream = self._container.add_stream("libx264", 30, {"preset": "veryfast"})
        self._stream.codec_context.time_base = Fraction(1, TICKS_PER_S)
        self._source_s: float | None = None
        self._video_s = 0.0

    def add(self, frame: Frame, result: Result) -> None:
        if self._source_s is None:
            # H.264 halves the colour planes, so both sides must be even.
            self._stream.width, self._stream.height = (side + side % 2 for side in frame.size)
        else:
            self._video_s += min(max(frame.time_s - self._source_s, 2 / TICKS_PER_S), MAX_PAUSE_S)
        self._source_s = frame.time_s
        picture = av.VideoFrame.from_ndarray(draw_result(picture_of(frame), result), "bgr24")
        picture.pts, picture.time_base = (
            round(self._video_s * TICKS_PER_S),
            Fraction(1, TICKS_PER_S),
        )
        self._container.mux(self._stream.encode(picture))

    def close(self) -> None:
        with self._container:
            if self._source_s is not None:
                self._container.mux(self._stream.encode())

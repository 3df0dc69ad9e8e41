"""Video files."""

from collections.abc import Generator, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from handwire.errors import HandwireError, about, require
from handwire.frame import MAX_SIDE_PIXELS, Frame, check_size, in_millimetres
from handwire.sources.base import FileSource
from handwire.sources.damage import CheckedPackets, DamageError
from handwire.sources.pictures import Converter
from handwire.support.clock import USUAL_PERIOD_S
from handwire.support.parallel import cores

# FFmpeg "plays" text files as pictures of their text.
TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}
DEPTH_PIXELS = ("gray16le", "gray16be")
FIRST_YEAR = 1990  # earlier dates are a format's zero, not a clock's reading
MAX_THREADS = 4
MAX_REORDER_S = 0.6  # 16 frames, the most that H.264 allows, and a little more
# A decoder checks this before it allocates, in mid-stream too. It counts its own padding.
DECODER_OPTIONS = {"max_pixels": str((MAX_SIDE_PIXELS + 64) ** 2)}


class VideoFile(FileSource):
    def __init__(self, path: Path, depth_unit_mm: float | None = None) -> None:
        self._path, self.label, self._depth_unit_mm = path, str(path), depth_unit_mm

    def read(self) -> Generator[Frame, None, None]:
        with about(self.label), self._open() as container:
            yield from self._decode(container)

    def _open(self) -> InputContainer:
        require(self._path.stat().st_size, "the file is empty")
        try:
            # A `Path` cannot be mistaken for a URL or a pattern, nor can a playlist fetch a URL.
            return av.open(
                self._path,
                options=DECODER_OPTIONS,
                container_options={"protocol_whitelist": "file"},
            )
        except av.FFmpegError as error:
            raise HandwireError(f"not a video that can be decoded ({error.strerror})") from error

    def _decode(self, container: InputContainer) -> Iterator[Frame]:
        stream = video_track(container)
        decoder = stream.codec_context
        decoder.thread_type, decoder.thread_count = "AUTO", min(cores(), MAX_THREADS)
        self.frame_count = stream.frames or None
        self.start_time = _creation_time(container)
        converter = Converter(float(stream.sample_aspect_ratio or 1))
        packets, stamps, index = CheckedPackets(container, stream), _Stamps(container, stream), 0
        try:
            for packet in packets:
                for decoded in packet.decode():
                    if decoded.is_corrupt and index:
                        raise DamageError("damaged")
                    if not decoded.is_corrupt:  # a stream may be cut between key frames
                        yield self._frame(converter, decoded, index, stamps.time_s(decoded))
                        index += 1
            packets.check_end(index, stamps.last_s, stamps.period_s)
        except av.FFmpegError as error:
            raise HandwireError(f"damaged after {index} frames ({error.strerror})") from error
        except DamageError as error:
            raise HandwireError(f"{error} after {index} frames") from error

    def _frame(
        self, converter: Converter, decoded: av.VideoFrame, index: int, time_s: float
    ) -> Frame:
        if decoded.format.name not in DEPTH_PIXELS:
            return Frame(converter.bgr(decoded), index=index, time_s=time_s)
        values = converter.upright(decoded.to_ndarray(), decoded)
        unit_mm = 1 if self._depth_unit_mm is None else self._depth_unit_mm
        return Frame(None, in_millimetres(values, unit_mm), self.intrinsics, index, time_s)


class _Stamps:
    """Reads the timestamp of each frame, in the order that they are shown.

    AVI stores only decoding times, and so in effect does a file copied from one. With B-frames
    the presentation times then come out shuffled, and the decoding times stand in for them.
    """

    def __init__(self, container: InputContainer, stream: VideoStream) -> None:
        self._tick_s = stream.time_base or 0
        self._is_shuffled = container.format.name == "avi"
        self._delay: int | None = None  # in ticks, by which the decoder holds frames back
        self._start = stream.start_time or 0
        self.period_s = 1 / float(stream.guessed_rate or 1 / USUAL_PERIOD_S)
        self.last_s = -self.period_s

    def time_s(self, decoded: av.VideoFrame) -> float:
        ticks, is_first = decoded.pts, self._delay is None
        if self._delay is None:
            first = self._start if self._is_shuffled or ticks is None else ticks
            self._delay = 0 if decoded.dts is None else decoded.dts - first
        elif ticks is not None and 0 < self.last_s - ticks * self._tick_s < MAX_REORDER_S:
            self._is_shuffled = True
        if self._is_shuffled and ticks is not None:
            ticks = None if decoded.dts is None else decoded.dts - self._delay
        # Raw streams lack timestamps, and the last B-frames lack decoding times.
        time_s = self.last_s + self.period_s if ticks is None else float(ticks * self._tick_s)
        if time_s > self.last_s and not is_first:
            lasts_s = float((decoded.duration or 0) * self._tick_s)
            self.period_s = max(time_s - self.last_s, lasts_s if ticks is not None else 0)
        self.last_s = time_s
        return time_s


def _creation_time(container: InputContainer) -> float | None:
    with suppress(ValueError):
        created = datetime.fromisoformat(container.metadata.get("creation_time", ""))
        if created.year > FIRST_YEAR:
            return created.replace(tzinfo=created.tzinfo or UTC).timestamp()
    return None


def video_track(container: InputContainer) -> VideoStream:
    require(container.format.name not in TEXT_FORMATS, "a text file, not a video")
    stream = container.streams.best("video")  # not the cover picture
    if not isinstance(stream, VideoStream):
        raise HandwireError("it has no video track")
    require(stream.codec_context, "no decoder for this video's codec")
    if stream.codec_context.width:
        check_size(stream.codec_context.width, stream.codec_context.height)
    stream.codec_context.options = dict(DECODER_OPTIONS)
    return stream

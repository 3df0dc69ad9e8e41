"""Video files."""

import re
from collections.abc import Generator, Iterator
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from handwire.errors import HandwireError, about, require
from handwire.frame import MAX_SIDE_PIXELS, Frame, check_size
from handwire.parallel import cores
from handwire.sources.base import FileSource
from handwire_kernels.arrays import U8

# FFmpeg "plays" text files as pictures of their text.
TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}
MAX_THREADS = 4
MAX_MISSING_S = 1.0  # containers round and pad the duration that they declare
# A decoder checks this before it allocates, in mid-stream too. It counts its own padding.
DECODER_OPTIONS = {"max_pixels": str((MAX_SIDE_PIXELS + 64) ** 2)}


class VideoFile(FileSource):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._label = str(path)
        self._take_sample(path)

    def frames(self) -> Generator[Frame, None, None]:
        with about(self._label), self._open() as container:
            yield from self._decode(container)

    def _open(self) -> InputContainer:
        require(self._path.stat().st_size, "the file is empty")
        try:
            # An absolute path cannot be mistaken for a URL, nor can a playlist fetch one.
            return av.open(
                str(self._path.absolute()),
                options=DECODER_OPTIONS,
                container_options={"protocol_whitelist": "file"},
                metadata_errors="replace",
            )
        except av.FFmpegError as error:
            raise HandwireError(f"not a video that can be decoded ({error.strerror})") from error

    def _decode(self, container: InputContainer) -> Iterator[Frame]:
        stream = video_track(container)
        stream.thread_type, stream.thread_count = "AUTO", min(cores(), MAX_THREADS)
        self.frame_count = stream.frames or None
        converter = Converter()
        index, time_s, lasts_s = 0, 0.0, 0.0
        try:
            for packet in container.demux(stream):
                require(not packet.is_corrupt, f"cut short or damaged after {index} frames")
                for decoded in packet.decode():
                    # Only raw streams lack timestamps, and their rate is constant.
                    has_time = decoded.pts is not None
                    time_s = decoded.time if has_time else index / float(stream.guessed_rate or 30)
                    lasts_s = float((decoded.duration or 0) * (stream.time_base or 0))
                    yield Frame(converter.upright_bgr(decoded), index=index, time_s=time_s)
                    index += 1
        except av.FFmpegError as error:
            raise HandwireError(f"damaged after {index} frames ({error.strerror})") from error
        end_s = _declared_end_s(stream) if index < stream.frames or not stream.frames else 0
        require(
            end_s - time_s - lasts_s <= MAX_MISSING_S,
            f"cut short after {index} frames, at {time_s:.1f} s of {end_s:.1f}",
        )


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


class Converter:
    """One video's frames as upright BGR."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()  # shared, so that its set-up is paid once
        self._turns: int | None = None

    def upright_bgr(self, decoded: av.VideoFrame) -> U8:
        check_size(decoded.width, decoded.height)
        if self._turns is None:  # asking ties a frame in a cycle, which keeps its pixels alive
            self._turns = round(decoded.rotation / 90)
        image = self._reformatter.reformat(decoded, format="bgr24", threads=1).to_ndarray()
        return np.ascontiguousarray(
            np.rot90(image, self._turns) if self._turns else image, np.uint8
        )


def _declared_end_s(stream: VideoStream) -> float:
    if stream.frames and stream.duration and stream.time_base:
        return float((stream.duration + (stream.start_time or 0)) * stream.time_base)
    # Matroska gives a track's length only as a tag.
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        return 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3])
    return 0.0

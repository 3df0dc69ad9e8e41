"""Video files."""

from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from handwire.errors import HandwireError, about, require
from handwire.frame import Frame, check_size

# FFmpeg "plays" text files as pictures of their text.
TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}
MAX_MISSING_S = 1.0  # containers round and pad the duration that they declare


class VideoFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.name = path.stem
        self.frame_count: int | None = None
        with closing(self.frames()) as frames:
            if not (first := next(frames, None)):
                raise HandwireError(f"{path}: the video has no frames")
        self.sample = first

    def frames(self) -> Generator[Frame, None, None]:
        with about(self._path):
            require(self._path.stat().st_size, "the file is empty")
            try:
                # An absolute path cannot be mistaken for a URL, nor can a playlist fetch one.
                container = av.open(
                    str(self._path.absolute()),
                    container_options={"protocol_whitelist": "file"},
                    metadata_errors="replace",
                )
            except av.FFmpegError as error:
                raise HandwireError(
                    f"not a video that can be decoded ({error.strerror})"
                ) from error
            with container:
                yield from self._decode(container)

    def _decode(self, container: InputContainer) -> Iterator[Frame]:
        require(container.format.name not in TEXT_FORMATS, "a text file, not a video")
        require(container.streams.video, "the file has no video track")
        stream = container.streams.video[0]
        require(stream.codec_context, "no decoder for this video's codec")
        if stream.codec_context.width:
            check_size(stream.codec_context.width, stream.codec_context.height)
        self.frame_count = stream.frames or None
        reformatter = VideoReformatter()  # shared, so that its set-up is paid once
        index, time_s = 0, 0.0
        try:
            for packet in container.demux(stream):
                require(not packet.is_corrupt, f"cut short or damaged after {index} frames")
                for decoded in packet.decode():
                    image = reformatter.reformat(decoded, format="bgr24").to_ndarray()
                    upright = np.ascontiguousarray(
                        np.rot90(image, round(decoded.rotation / 90)), np.uint8
                    )
                    # Only raw streams lack timestamps, and their rate is constant.
                    has_time = decoded.pts is not None
                    time_s = decoded.time if has_time else index / float(stream.guessed_rate or 30)
                    yield Frame(upright, index=index, time_s=time_s)
                    index += 1
        except av.FFmpegError as error:
            raise HandwireError(f"damaged after {index} frames ({error.strerror})") from error
        if stream.duration and stream.time_base and index < stream.frames:
            end_s = float((stream.duration + (stream.start_time or 0)) * stream.time_base)
            require(
                end_s - time_s <= MAX_MISSING_S,
                f"cut short after {index} of {stream.frames} frames",
            )

"""The frames in a handwire recording."""

from collections.abc import Generator
from pathlib import Path

from handwire.errors import about, require
from handwire.frame import Frame
from handwire.recording.images import unpack_images
from handwire.recording.reader import only_stream, read_recording
from handwire.sources.base import FileSource
from handwire_client import protocol


class RecordedFrames(FileSource):
    """Frames keep their recorded numbers and times."""

    def __init__(self, path: Path, stream: str | None) -> None:
        self._path = path
        self._stream = stream or only_stream(path)
        self.label = f"{path}, stream {self._stream}"

    def read(self) -> Generator[Frame, None, None]:
        topic, index, has_frames = protocol.topic(protocol.FRAMES, self._stream), -1, False
        for entry in read_recording(self._path, topic):
            with about(self._path):
                frame = Frame.from_body(unpack_images(entry.body))
            has_frames = True
            # The service may have been restarted while it was recorded.
            index = max(index + 1, frame.index)
            yield frame.numbered(index)
        require(has_frames, f"{self._path}: no frames of {self._stream}; record with --frames")

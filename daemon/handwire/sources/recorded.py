"""The frames in a handwire recording."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from handwire.errors import about, require
from handwire.frame import Frame
from handwire.recording.images import unpack_images
from handwire.recording.reader import read_recording
from handwire.sources.base import FileSource
from handwire_client import protocol


class RecordedFrames(FileSource):
    """Frames keep their recorded numbers and times."""

    def __init__(self, path: Path, stream: str | None) -> None:
        self._path = path
        self._stream = stream or self._only_stream()
        self.label = f"{path}, stream {self._stream}"

    def _only_stream(self) -> str:
        streams: set[str] = set()
        with closing(read_recording(self._path)) as entries:
            for entry in entries:
                if entry.kind == protocol.HEARTBEAT:
                    streams |= set(entry.body["streams"])
                elif entry.kind == protocol.FRAMES:
                    streams.add(entry.body["stream"])
                    # By the first heartbeat, every stream has been named.
                    if entry.time_s > 2 * protocol.HEARTBEAT_S:
                        break
        names = ", ".join(sorted(streams))
        require(streams, f"{self._path}: it has no frames")
        require(len(streams) == 1, f"{self._path}: add ,stream=NAME to choose among {names}")
        return streams.pop()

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

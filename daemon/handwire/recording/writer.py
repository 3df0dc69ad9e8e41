"""Writes a recording, of which every flushed part stays readable whatever follows.

It uses mcap's records but not its `Writer`, which keeps a note of every chunk until the end.
"""

import os
import zlib
from contextlib import closing
from pathlib import Path
from typing import Any

import msgpack
import zstandard
from mcap import records
from mcap.data_stream import RecordBuilder
from mcap.writer import MCAP0_MAGIC

from handwire.recording import PROFILE, VERSION
from handwire.recording.index import Index, encoded
from handwire_client import protocol

CHUNK_BYTES = 1 << 20


class RecordingWriter:
    def __init__(self, path: Path, *, has_frames: bool, overwrite: bool = False) -> None:
        if overwrite:
            path.unlink(missing_ok=True)
        self._file = os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")
        self._file.write(MCAP0_MAGIC)
        facts = {"version": str(VERSION), "frames": str(has_frames).lower()}
        self._file.write(encoded(records.Header(PROFILE, PROFILE)))
        at, length = self._file.tell(), self._file.write(encoded(records.Metadata(PROFILE, facts)))
        self._index = Index(path.parent, records.MetadataIndex(at, length, PROFILE))
        self._places: dict[int, list[tuple[int, int]]] = {}
        self._chunk = RecordBuilder()
        self._times_ns: list[int] = []
        self._channels: dict[bytes, records.Channel] = {}

    def write(self, kind: str, body: dict[str, Any], unix_s: float) -> None:
        topic, time_ns = protocol.topic(kind, body["stream"]), round(unix_s * 1e9)
        if topic not in self._channels:
            number = len(self._channels) + 1
            self._channels[topic] = records.Channel(number, topic.decode(), "msgpack", {}, 0)
            self._channels[topic].write(self._chunk)
        channel = self._channels[topic].id
        self._places.setdefault(channel, []).append((time_ns, self._chunk.count))
        message = records.Message(channel, time_ns, msgpack.packb(body), time_ns, 0)
        message.write(self._chunk)
        self._times_ns.append(time_ns)
        if self._chunk.count >= CHUNK_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._times_ns:
            data, times_ns, self._times_ns = self._chunk.end(), self._times_ns, []
            chunk = records.Chunk(
                compression="zstd",
                data=zstandard.compress(data, level=1),
                message_start_time=times_ns[0],
                message_end_time=times_ns[-1],
                uncompressed_crc=zlib.crc32(data),
                uncompressed_size=len(data),
            )
            self._index.write_chunk(self._file, chunk, self._places)
            self._places = {}
        self._file.flush()

    def close(self, *, is_sound: bool = True) -> None:
        """Close the file. Unless it `is_sound` it gets no index, which would mark it as whole."""
        with self._file, closing(self._index):
            if is_sound:
                self.flush()
                self._file.write(encoded(records.DataEnd(0)))
                self._index.write_summary(self._file, list(self._channels.values()))
                self._file.write(MCAP0_MAGIC)
                self._file.flush()
                os.fsync(self._file.fileno())

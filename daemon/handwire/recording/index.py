"""A recording's index: MCAP's summary section, which is written when the file is closed."""

import shutil
import tempfile
from collections import Counter
from pathlib import Path
from typing import BinaryIO

from mcap import records
from mcap.data_stream import RecordBuilder
from mcap.opcode import Opcode


def encoded(*parts: records.McapRecord) -> bytes:
    builder = RecordBuilder()
    for part in parts:
        part.write(builder)
    return bytes(builder.end())


class Index:
    """Its entries wait in a nameless file, so that memory does not grow with the recording."""

    def __init__(self, folder: Path, metadata: records.MetadataIndex) -> None:
        self._metadata, self._entries = metadata, tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._counts: Counter[int] = Counter()
        self._chunks, self._first_ns, self._last_ns = 0, 0, 0

    def write_chunk(
        self, file: BinaryIO, chunk: records.Chunk, places: dict[int, list[tuple[int, int]]]
    ) -> None:
        """Write a chunk and index it. `places` has each message's time and offset, by channel."""
        start, offsets = file.tell(), {}
        length = file.write(encoded(chunk))
        for channel, messages in places.items():
            offsets[channel] = file.tell()
            file.write(encoded(records.MessageIndex(channel, messages)))
            self._counts[channel] += len(messages)
        entry = records.ChunkIndex(
            chunk_length=length,
            chunk_start_offset=start,
            compression=chunk.compression,
            compressed_size=len(chunk.data),
            message_end_time=chunk.message_end_time,
            message_index_length=file.tell() - start - length,
            message_index_offsets=offsets,
            message_start_time=chunk.message_start_time,
            uncompressed_size=chunk.uncompressed_size,
        )
        self._entries.write(encoded(entry))
        self._first_ns = self._first_ns if self._chunks else chunk.message_start_time
        self._chunks, self._last_ns = self._chunks + 1, chunk.message_end_time

    def write_summary(self, file: BinaryIO, channels: list[records.Channel]) -> None:
        statistics = records.Statistics(
            attachment_count=0,
            channel_count=len(channels),
            channel_message_counts=dict(self._counts),
            chunk_count=self._chunks,
            message_count=self._counts.total(),
            message_end_time=self._last_ns,
            message_start_time=self._first_ns,
            metadata_count=1,
            schema_count=0,
        )
        groups = {
            Opcode.CHANNEL: encoded(*channels),
            Opcode.STATISTICS: encoded(statistics),
            Opcode.METADATA_INDEX: encoded(self._metadata),
            Opcode.CHUNK_INDEX: b"",
        }
        start, offsets = file.tell(), []
        for opcode, data in groups.items():
            at = file.tell()
            file.write(data)
            if opcode == Opcode.CHUNK_INDEX:
                self._entries.seek(0)
                shutil.copyfileobj(self._entries, file)
            offsets.append(records.SummaryOffset(opcode, at, file.tell() - at))
        file.write(encoded(*offsets, records.Footer(start, file.tell(), 0)))

    def close(self) -> None:
        self._entries.close()

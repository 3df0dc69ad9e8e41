"""Reads a recording from the start, a chunk at a time. One that was cut off gives what it has."""

import logging
import math
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, BinaryIO

import msgpack
import zstandard
from mcap.records import Channel, Chunk, DataEnd, McapRecord, Message, Metadata
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import MCAP0_MAGIC

from handwire.errors import HandwireError, about, require
from handwire.frame import MAX_FRAME_BYTES
from handwire.recording import PROFILE, VERSION
from handwire_client import protocol

log = logging.getLogger(__name__)

MAX_RECORD_BYTES = MAX_FRAME_BYTES + (8 << 20)


@dataclass(frozen=True)
class Entry:
    path: Path
    kind: str
    time_s: float  # since the first result came
    data: bytes

    @cached_property
    def body(self) -> dict[str, Any]:
        try:
            body: dict[str, Any] = msgpack.unpackb(self.data)
            is_sound = _has_its_keys(self.kind, body)
        except (ValueError, TypeError):
            is_sound = False
        require(is_sound, f"{self.path}: a message at {self.time_s:.1f} s is damaged")
        return body


def _has_its_keys(kind: str, body: object) -> bool:
    match kind, body:
        case protocol.HEARTBEAT, {"streams": dict(streams)}:
            return all(isinstance(each, dict) and "state" in each for each in streams.values())
        case protocol.STATUS, {"stream": str(), "state": str(), "error": _}:
            return True
        case protocol.FRAMES, dict(keys) if not {"intrinsics", "still"} <= keys.keys():
            return False
        case _, {"stream": str(), "frame": int(), "time": float(time_s) | int(time_s)}:
            return kind in protocol.FRAME_KINDS and math.isfinite(time_s)
    return False


def has_frames(path: Path) -> bool:
    with about(path), closing(_records(path)) as records:
        return _metadata(records).get("frames") == "true"


def read_recording(path: Path, prefix: bytes = b"") -> Generator[Entry, None, None]:
    """The messages whose topic starts with `prefix`, in order."""
    known = (*protocol.FRAME_KINDS, protocol.STATUS, protocol.HEARTBEAT)
    topics: dict[int, str] = {}
    origin_ns = None
    with about(path), closing(_records(path)) as records:
        _metadata(records)
        for record in records:
            if isinstance(record, Channel):
                topics[record.id] = record.topic
            elif isinstance(record, Message):
                require(record.channel_id in topics, "damaged: a message has no topic")
                topic = topics[record.channel_id]
                kind = topic.partition("/")[0]
                if origin_ns is None and kind == protocol.HANDS:
                    origin_ns = record.log_time
                if kind in known and topic.encode().startswith(prefix):
                    time_s = 0 if origin_ns is None else (record.log_time - origin_ns) / 1e9
                    yield Entry(path, kind, time_s, record.data)


def _metadata(records: Iterator[McapRecord]) -> dict[str, str]:
    next(records, None)  # the header
    record = next(records, None)
    if not isinstance(record, Metadata) or record.name != PROFILE:
        raise HandwireError("not a recording that handwire made")
    version = record.metadata.get("version", "")
    require(
        version == str(VERSION), f"recording format {version:.9}; this handwire reads {VERSION}"
    )
    return record.metadata


def _records(path: Path) -> Generator[McapRecord, None, None]:
    require(path.is_file(), "no such file")
    with path.open("rb") as file:
        require(file.read(len(MCAP0_MAGIC)) == MCAP0_MAGIC, "not an MCAP recording")
        reader = StreamReader(file, True, emit_chunks=True, record_size_limit=MAX_RECORD_BYTES)
        try:
            for record in reader.records:
                if isinstance(record, DataEnd):
                    return
                if isinstance(record, Chunk):
                    yield from _unpacked(record)
                elif record:
                    yield record
        except Exception as error:  # mcap, struct and zstandard each have their own
            place = file.tell()
            if file.read(1) or _is_finished(file):
                raise HandwireError(f"damaged before byte {place} ({error!r:.99})") from error
            _note_cut(path)


def _unpacked(chunk: Chunk) -> list[McapRecord]:
    declared = zstandard.frame_content_size(chunk.data) if chunk.compression == "zstd" else 0
    require(max(declared, chunk.uncompressed_size) <= MAX_RECORD_BYTES, "a chunk is too large")
    return breakup_chunk(chunk, validate_crc=True)


def _is_finished(file: BinaryIO) -> bool:
    return file.seek(-len(MCAP0_MAGIC), 2) > 0 and file.read() == MCAP0_MAGIC


@cache
def _note_cut(path: Path) -> None:
    """Once, however often it is read."""
    log.warning("%s was cut off while it was recorded; what it holds is used", path)

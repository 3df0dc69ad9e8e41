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
from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, DataEnd, McapRecord, Message, Metadata
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import MCAP0_MAGIC

from handwire.errors import HandwireError, about, require
from handwire.frame import MAX_FRAME_BYTES
from handwire.recording import PROFILE, VERSION
from handwire_client import protocol

log = logging.getLogger(__name__)

EVENT_KEYS = {"type", "frame", "time"}
MAX_RECORD_BYTES = MAX_FRAME_BYTES + (8 << 20)


@dataclass(frozen=True)
class Bookmark:
    """All that is needed to read on from a chunk in the middle of a recording."""

    offset: int
    topics: dict[int, str]  # by channel
    origin_ns: int | None  # when the first result came


@dataclass(frozen=True)
class Entry:
    path: Path
    kind: str
    time_s: float  # since the first result came
    data: bytes
    bookmark: Bookmark  # of its chunk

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
        case protocol.EVENTS, {"stream": str(), "events": list(events)}:
            return all(isinstance(each, dict) and each.keys() >= EVENT_KEYS for each in events)
        case _, {"stream": str(), "frame": int(), "time": float(time_s) | int(time_s), **rest}:
            topic = protocol.FRAME_TOPICS.get(kind)
            return bool(topic and rest.keys() >= set(topic.keys) and math.isfinite(time_s))
    return False


def has_frames(path: Path) -> bool:
    with about(path), closing(_records(path, 0)) as records:
        return _metadata(records).get("frames") == "true"


def bookmark_before(path: Path, time_s: float) -> Bookmark | None:
    """Look a time up in the index. A recording that was cut off, or is old, has none."""
    with closing(read_recording(path, protocol.topic(protocol.HANDS))) as entries:
        origin_ns = next((entry.bookmark.origin_ns for entry in entries), None)
    with path.open("rb") as file:
        try:
            summary = SeekingReader(file, record_size_limit=MAX_RECORD_BYTES).get_summary()
        except Exception:  # mcap and struct each have their own; reading from the start still works
            return None
    if not summary or origin_ns is None:
        return None
    due_ns, topics = (
        origin_ns + time_s * 1e9,
        {id: each.topic for id, each in summary.channels.items()},
    )
    earlier = [each for each in summary.chunk_indexes if each.message_end_time < due_ns]
    # Two chunks back, so that there is a result to name in an error.
    return Bookmark(earlier[-2].chunk_start_offset, topics, origin_ns) if earlier[1:] else None


def only_stream(path: Path) -> str:
    """Return the name of a recording's stream, if it has just one."""
    streams: set[str] = set()
    with closing(read_recording(path)) as entries:
        for entry in entries:
            if entry.kind == protocol.HEARTBEAT:
                streams |= set(entry.body["streams"])
            elif entry.kind == protocol.HANDS:
                streams.add(entry.body["stream"])
                if entry.time_s > 2 * protocol.HEARTBEAT_S:  # by now every stream has been named
                    break
    require(streams, f"{path}: it has no frames")
    names = ", ".join(sorted(streams))
    require(len(streams) == 1, f"{path}: add ,stream=NAME to choose among {names}")
    return streams.pop()


def read_recording(
    path: Path, prefix: bytes = b"", start: Bookmark | None = None
) -> Generator[Entry, None, None]:
    """Yield the messages whose topic starts with `prefix`, in order."""
    known = (*protocol.FRAME_TOPICS, protocol.EVENTS, protocol.STATUS, protocol.HEARTBEAT)
    topics, origin_ns = (start.topics, start.origin_ns) if start else ({}, None)
    with about(path), closing(_records(path, start.offset if start else 0)) as records:
        if not start:
            _metadata(records)
        for offset, record in records:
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
                    yield Entry(
                        path, kind, time_s, record.data, Bookmark(offset, topics, origin_ns)
                    )


def _metadata(records: Iterator[tuple[int, McapRecord]]) -> dict[str, str]:
    next(records, None)  # the header
    _, record = next(records, (0, None))
    if not isinstance(record, Metadata) or record.name != PROFILE:
        raise HandwireError("not a recording that handwire made")
    version = record.metadata.get("version", "")
    require(
        version == str(VERSION), f"recording format {version:.9}; this handwire reads {VERSION}"
    )
    return record.metadata


def _records(path: Path, offset: int) -> Generator[tuple[int, McapRecord], None, None]:
    """Yield the records from `offset` on, each with its own offset or that of its chunk."""
    require(path.is_file(), "no such file")
    with path.open("rb") as file:
        require(file.read(len(MCAP0_MAGIC)) == MCAP0_MAGIC, "not an MCAP recording")
        offset = file.seek(offset or len(MCAP0_MAGIC))
        reader = StreamReader(file, True, emit_chunks=True, record_size_limit=MAX_RECORD_BYTES)
        try:
            for record in reader.records:
                if isinstance(record, DataEnd):
                    return
                if isinstance(record, Chunk):
                    yield from ((offset, each) for each in _unpacked(record))
                elif record:
                    yield offset, record
                offset = file.tell()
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
    """Warn that a recording was cut off, only once however often it is read."""
    log.warning("%s was cut off while it was recorded; what it holds is used", path)

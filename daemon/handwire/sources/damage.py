"""Finds frames that a video file has lost.

FFmpeg skips over a damaged part of many files without an error. A gap in time does not prove a
loss, as the frame rate may vary, and nor do bytes that were skipped, which may be padding.
The two together do.
"""

import math
import re
from collections.abc import Iterator
from typing import Any

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from handwire.errors import HandwireError, require
from handwire.support.clock import USUAL_PERIOD_S

SKIPPING_FORMATS = ("avi", "flv", "matroska,webm")
# What those formats may spend on headers: between two frames, on a packet, and on an index entry.
SLACK_BYTES, HEADER_BYTES, INDEX_BYTES = 1024, 32, 64
MAX_MISSING_S = 1.0  # containers round and pad the duration that they declare
JOIN_PACKETS = 2  # where MPEG-TS files are joined, a packet this near the end is called corrupt


class DamageError(HandwireError):
    """Its message says what is wrong; the reader adds how many frames came before."""


class CheckedPackets:
    """One video track's packets. Raises `DamageError` where some are lost."""

    def __init__(self, container: InputContainer, stream: VideoStream) -> None:
        self._container, self._stream = container, stream
        self._may_skip = container.format.name in SKIPPING_FORMATS
        self._period_s = 1 / float(stream.guessed_rate or 1 / USUAL_PERIOD_S)
        self._latest_s = -math.inf
        self._explained = math.inf  # the place in the file up to which packets account for it
        self._has_skipped = False
        self._count = 0

    def __iter__(self) -> Iterator["av.Packet[Any]"]:
        stream, since_corrupt = self._stream, None
        tolerance = JOIN_PACKETS if self._container.format.name == "mpegts" else 0
        for packet in self._container.demux(*([] if self._may_skip else [stream])):
            is_ours = packet.stream is stream
            if is_ours and packet.size:
                self._count += 1
                self._check_gap(packet)
                if since_corrupt is not None:
                    since_corrupt = None if packet.is_keyframe else since_corrupt + 1
                elif packet.is_corrupt:
                    since_corrupt = 0
            if is_ours:
                if since_corrupt is not None and (since_corrupt >= tolerance or not packet.size):
                    raise DamageError("cut short or damaged")
                yield packet
            if self._may_skip:
                extras = sum(each.data_size for each in packet.iter_sidedata())
                self._explained += packet.size + extras + HEADER_BYTES

    def _check_gap(self, packet: "av.Packet[Any]") -> None:
        stamp = packet.dts if packet.pts is None else packet.pts
        if not self._may_skip or stamp is None or packet.pos is None:
            return
        time_s = float(stamp * packet.time_base)
        if packet.pos - self._explained > SLACK_BYTES:
            self._has_skipped = True
            # AVI numbers the frames that it finds, so a loss shows only at the end.
            is_late = time_s - self._latest_s > 1.5 * self._period_s
            if is_late and self._container.format.name != "avi":
                raise DamageError("damaged")
        self._explained, self._latest_s = packet.pos, max(self._latest_s, time_s)

    def check_end(self, frames: int, last_s: float, period_s: float) -> None:
        """Compare the frames that came with the length that the file declares."""
        stream = self._stream
        if stream.frames and frames >= stream.frames:
            return
        entries, end_s = len(stream.index_entries), _declared_end_s(self._container, stream)
        unread = (self._container.size or 0) - self._explained - INDEX_BYTES * entries
        is_suspect = self._has_skipped or unread > SLACK_BYTES
        # A browser's recording declares no length, but nothing should follow its last frame.
        if unread > SLACK_BYTES and not (end_s or self._container.duration):
            raise DamageError("cut short or damaged")
        missing_s = end_s - last_s - period_s
        if is_suspect and missing_s > period_s / 2:
            raise HandwireError(f"damaged: it gave {frames} frames, and {missing_s:.2f} s are lost")
        require(
            missing_s <= MAX_MISSING_S and self._count >= min(entries, stream.frames),
            f"cut short after {frames} frames, at {last_s:.1f} s of {end_s:.1f}",
        )


def _declared_end_s(container: InputContainer, stream: VideoStream) -> float:
    if stream.frames and stream.time_base:
        # An AVI's header counts ticks. FFmpeg shortens the duration if the file is cut.
        ticks = stream.frames if container.format.name == "avi" else stream.duration or 0
        return float((ticks + (stream.start_time or 0)) * stream.time_base)
    # Matroska gives a track's length only as a tag.
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        return 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3])
    is_alone = len(container.streams) == 1 and container.format.name in SKIPPING_FORMATS
    return (container.duration or 0) / av.time_base if is_alone else 0.0

"""Reads results back from the lines of `process` or from a recording, with no tracker."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import cv2
import msgspec
import numpy as np

from handwire.errors import HandwireError, about, require
from handwire.exports.checks import check_body
from handwire.recording.reader import has_frames, only_stream, read_recording
from handwire.result import Result
from handwire.sources.address import locate
from handwire.sources.recorded import RecordedFrames
from handwire_client import protocol

MAX_LINE_BYTES = 16 << 20


@dataclass(frozen=True)
class ResultsFile:
    path: Path
    stream: str | None = None  # of a recording

    @classmethod
    def named(cls, text: str) -> Self:
        """Return the file that a user has named. A recording may have `,stream=NAME` after it."""
        address = locate(text)
        path = Path(address.target)
        require(address.kind == "path" and path.is_file(), f"{address.label}: no such file")
        is_recording = path.suffix.lower() == ".mcap"
        return cls(path, address.stream or only_stream(path) if is_recording else None)

    @property
    def source_name(self) -> str:
        return self.stream or self.path.name.removesuffix(".partial").removesuffix(".jsonl")

    def decoded[Shape](self, shape: type[Shape]) -> Generator[Shape, None, None]:
        """Yield each frame's body as that type, which msgspec checks."""
        decode = (msgspec.msgpack if self.stream else msgspec.json).Decoder(shape).decode
        number = 0
        with closing(self._encoded()) as bodies:
            try:
                for number, body in enumerate(bodies, start=1):  # noqa: B007
                    if not body.isspace():
                        yield decode(body)
            except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
                place = f"{'result' if self.stream else 'line'} {number}"
                raise HandwireError(
                    f"{self.path}: {place} is not a result of handwire ({error})"
                ) from error

    def _encoded(self) -> Generator[bytes, None, None]:
        if self.stream:
            topic = protocol.topic(protocol.HANDS, self.stream)
            yield from (entry.data for entry in read_recording(self.path, topic))
            return
        with about(self.path), self.path.open("rb", buffering=1 << 20) as file:
            yield file.readline(MAX_LINE_BYTES).removeprefix(b"\xef\xbb\xbf") or b" "
            yield from iter(lambda: file.readline(MAX_LINE_BYTES), b"")

    def read(self) -> Iterator[Result]:
        lines = ({protocol.HANDS: body} for body in self.decoded(dict[str, Any]))
        for number, parts in enumerate(self._recorded() if self.stream else lines, start=1):
            try:
                yield _result(parts)
            except (LookupError, TypeError, ValueError, msgspec.ValidationError) as error:
                problem = f"result {number} is not one of handwire's ({error})"
                raise HandwireError(f"{self.path}: {problem}") from error

    def recorded_frames(self) -> RecordedFrames | None:
        return (
            RecordedFrames(self.path, self.stream)
            if self.stream and has_frames(self.path)
            else None
        )

    def _recorded(self) -> Iterator[dict[str, Any]]:
        """Yield each frame's messages by their kind. Its events come before the others."""
        kinds = {protocol.HANDS, protocol.EVENTS, protocol.MASKS}
        parts: dict[str, Any] = {}
        events: list[Any] = []
        for entry in read_recording(self.path):
            if entry.kind not in kinds or entry.body["stream"] != self.stream:
                continue
            if entry.kind == protocol.EVENTS:
                events += entry.body["events"]
            elif entry.kind == protocol.HANDS:
                yield from [parts] if parts else []
                parts, events = {protocol.HANDS: entry.body | {"events": events}}, []
            elif parts and entry.body["frame"] == parts[protocol.HANDS]["frame"]:
                parts[entry.kind] = entry.body
        if parts:
            parts[protocol.HANDS]["events"] += events
            yield parts


def _result(parts: dict[str, Any]) -> Result:
    check_body(parts[protocol.HANDS])
    result = Result.from_dict(parts[protocol.HANDS])
    if runs := parts.get(protocol.MASKS):
        mask = protocol.decode_mask(runs)
        for hand, value in zip(result.hands, result.mask_values, strict=True):
            x, y, width, height = hand.box
            window = (mask[y : y + height, x : x + width] == value).view(np.uint8)
            found, _ = cv2.findContours(
                window, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(x, y)
            )
            hand.contours = [np.asarray(each, np.int32)[:, 0] for each in found] or hand.contours
    return result

"""Joins one service's messages into whole frames. It knows no socket or clock."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from handwire_client import protocol
from handwire_client.protocol import Message


@dataclass
class Bundle:
    """One frame's messages."""

    stream: str
    frame: int
    run: int  # counts the times that its stream has begun
    bodies: dict[str, dict[str, Any]] = field(default_factory=dict)  # by kind


class Feed:
    def __init__(self, streams: Sequence[str] = (), *, masks: bool, frames: bool) -> None:
        self._followed, self._masks, self._frames = streams, masks, frames
        self.heartbeat: dict[str, Any] | None = None
        self.states: dict[str, str] = {}
        self.is_stopped = False
        self.is_finished = False  # nothing is left to come, as against an interruption
        self.error: str | None = None
        self._open: dict[str, Bundle] = {}
        self._last: dict[str, Bundle] = {}
        self._sessions: dict[str, str] = {}  # in which each stream's last frame came, if known

    def take(self, message: Message) -> Iterator[Bundle]:
        """The frames that this message completes."""
        kind, body = message
        stream = body["stream"]
        if kind == protocol.STATUS:
            yield from self._close([stream] if stream else list(self._open))
            self._note_status(body)
            return
        self.is_stopped = False
        if kind == protocol.HEARTBEAT:
            self.heartbeat = body
            self.states = {name: each["state"] for name, each in body["streams"].items()}
        elif kind == protocol.HANDS:
            yield from self._close([stream])
            self._open[stream] = self._begin(stream, body["frame"])
        if (bundle := self._open.get(stream)) and bundle.frame == body["frame"]:
            bundle.bodies[kind] = body
            if kind == self._last_kind():
                yield from self._close([stream])

    def _last_kind(self) -> str:
        if self._frames and (not self.heartbeat or self.heartbeat["publishes_frames"]):
            return protocol.FRAMES
        return protocol.MASKS if self._masks else protocol.HANDS

    def _begin(self, stream: str, frame: int) -> Bundle:
        last, session = self._last.get(stream), self.heartbeat and self.heartbeat["session"]
        is_renumbered = last is not None and frame <= last.frame
        is_new_session = self._sessions.get(stream, session) != session
        if session and not is_renumbered:
            self._sessions[stream] = session
        else:  # a new service's first result can overtake its first heartbeat
            self._sessions.pop(stream, None)
        run = last.run + (is_renumbered or is_new_session) if last else 0
        self._last[stream] = Bundle(stream, frame, run)
        return Bundle(stream, frame, run)

    def _close(self, streams: list[str]) -> Iterator[Bundle]:
        """A frame that lost a part counts as missed: who asks for masks always gets them."""
        needed = {protocol.MASKS} if self._masks else set()
        if self._frames and self.heartbeat and self.heartbeat["publishes_frames"]:
            needed.add(protocol.FRAMES)
        for stream in streams:
            bundle = self._open.pop(stream, None)
            if bundle and needed <= bundle.bodies.keys():
                yield bundle

    def _note_status(self, body: dict[str, Any]) -> None:
        if stream := body["stream"]:
            self.states[stream] = body["state"]
            if stream in self._followed and body.get("finished"):
                self.error = self.error or body["error"]
                states = map(self.states.get, self._followed)
                self.is_finished = all(state in protocol.FINAL_STATES for state in states)
        elif body["state"] == "stopped":
            self.is_stopped = True
            if body.get("finished", True) and not self.is_finished:
                self.is_finished, self.error = True, body["error"]

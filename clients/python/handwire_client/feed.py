"""Joins one service's messages into whole frames. It knows no socket or clock."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from handwire_client import protocol
from handwire_client.protocol import Message


@dataclass
class Bundle:
    """One frame's messages."""

    stream: str
    frame: int
    run: int  # counts the times that its stream has begun
    bodies: dict[str, dict[str, Any]] = field(default_factory=dict)  # by kind


class Gap(NamedTuple):
    missed: int  # frames since the stream's last
    restarted: bool  # its frame numbers have begun again, so `missed` is unknown and 0


class GapCounter:
    """Tells what lies between each frame that it is shown and the last of the same stream."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[int, int]] = {}  # each stream's run and frame

    def before(self, bundle: Bundle) -> Gap:
        run, frame = self._last.get(bundle.stream, (bundle.run, bundle.frame - 1))
        self._last[bundle.stream] = bundle.run, bundle.frame
        return Gap(bundle.frame - frame - 1, False) if run == bundle.run else Gap(0, True)


class Feed:
    """`kinds` are the per-frame topics that are subscribed to, as `Subscriber.kinds` lists them."""

    def __init__(self, kinds: Sequence[str], streams: Sequence[str] = ()) -> None:
        self._kinds, self._followed = kinds, streams
        self._plain_kinds = [kind for kind in kinds if not protocol.FRAME_TOPICS[kind].has_images]
        self.heartbeat: dict[str, Any] | None = None
        self.states: dict[str, str] = {}
        self.is_stopped = False
        self.is_finished = False  # nothing is left to come, as against an interruption
        self.error: str | None = None
        self._open: dict[str, Bundle] = {}
        self._last: dict[str, Bundle] = {}
        self._sessions: dict[str, str] = {}  # in which each stream's last frame came, if known

    def take(self, message: Message) -> Iterator[Bundle]:
        """Yield the frames that this message completes."""
        kind, body = message
        stream = body["stream"]
        if kind == protocol.STATUS:
            yield from self._close([stream] if stream else list(self._open))
            self._note_status(body)
            return
        self.is_stopped = False
        if kind == protocol.EVENTS:
            return
        if kind == protocol.HEARTBEAT:
            self.heartbeat = body
            self.states = {name: each["state"] for name, each in body["streams"].items()}
        elif kind == protocol.HANDS:
            yield from self._close([stream])
            self._open[stream] = self._begin(stream, body["frame"])
        if (bundle := self._open.get(stream)) and bundle.frame == body["frame"]:
            bundle.bodies[kind] = body
            if kind == self._due_kinds(if_unknown=True)[-1]:
                yield from self._close([stream])

    def _due_kinds(self, *, if_unknown: bool) -> Sequence[str]:
        """Return the kinds that make a whole frame. A heartbeat tells whether images are sent."""
        has_images = self.heartbeat["publishes_frames"] if self.heartbeat else if_unknown
        return self._kinds if has_images else self._plain_kinds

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
        """Yield these streams' open frames.

        One that lost a part is left out, and counts as missed.
        """
        needed = set(self._due_kinds(if_unknown=False))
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

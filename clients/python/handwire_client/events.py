"""What hands do, as events. `docs/events.md` lists the types."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Self

from handwire_client.hand import Side

GAP = "gap"  # made by a client that has missed events


@dataclass(frozen=True, slots=True)
class Event:
    type: str
    frame: int
    time: float
    id: int | None = None  # of the hand
    side: Side | None = None
    name: str | None = None  # of a gesture, or a swipe's direction
    seq: int | None = None  # counts a stream's events from 1; None if the client made it
    stream: str = ""

    def to_body(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value not in (None, "")}

    @classmethod
    def from_body(cls, body: dict[str, Any], stream: str = "") -> Self:
        known = {each.name: body[each.name] for each in fields(cls) if each.name in body}
        known["stream"] = stream
        return cls(**known)

    @property
    def end_type(self) -> str | None:
        """The type of the event that ends this one, if it starts something."""
        if self.type == "enter":
            return "leave"
        return self.type.replace("_start", "_end") if self.type.endswith("_start") else None


class OpenEvents:
    """Keeps one stream's starts and ends in pairs, whatever is lost or cut."""

    def __init__(self) -> None:
        self._starts: dict[tuple[int | None, str], Event] = {}  # by hand and the type of its end
        self.frame, self.time = 0, 0.0  # the latest that are known

    def paired(self, events: Iterable[Event]) -> Iterator[Event]:
        """Pass events on, except ends with no start, and starts that are open already."""
        for event in events:
            self.frame, self.time = event.frame, event.time
            if event.end_type:
                if self._starts.setdefault((event.id, event.end_type), event) is event:
                    yield event
            elif self._starts.pop((event.id, event.type), None) or not _is_end(event):
                yield event

    def close(self) -> list[Event]:
        """Return an end for all that has started, the latest first."""
        starts, self._starts = self._starts, {}
        return [
            replace(start, type=end_type, frame=self.frame, time=self.time, seq=None)
            for (_, end_type), start in reversed(starts.items())
        ]


def _is_end(event: Event) -> bool:
    return event.type == "leave" or event.type.endswith("_end")


class EventReader:
    """Turns one service's messages into events, and notices those that were lost."""

    def __init__(self) -> None:
        self._open: dict[str, OpenEvents] = {}
        self._last_seq: dict[str, int] = {}
        self._session: str | None = None

    def take(self, kind: str, body: dict[str, Any]) -> list[Event]:
        stream, events = body["stream"], list[Event]()
        if kind == "events":
            news = [Event.from_body(each, stream) for each in body["events"]]
            events += self._check(stream, (news[0].seq or 1) - 1)
            self._last_seq[stream] = news[-1].seq or 0
            events += self._open.setdefault(stream, OpenEvents()).paired(news)
        elif kind == "heartbeat":
            if self._session not in (None, body["session"]):
                events += self.close()
                self._last_seq.clear()
            self._session = body["session"]
            for name, report in body["streams"].items():
                if report.get("events", 0) > self._last_seq.get(name, float("inf")):
                    events += self._check(name, report["events"])
        elif kind == "status" and body["state"] == "stopped":
            events += self.close()
        return events

    def close(self) -> list[Event]:
        """Return the ends of all that is open, for when the service has gone."""
        return [event for each in self._open.values() for event in each.close()]

    def _check(self, stream: str, sent: int) -> list[Event]:
        """`sent` events have been sent so far. If some did not come, say so and start afresh."""
        heard, self._last_seq[stream] = self._last_seq.get(stream, sent), sent
        if heard == sent:
            return []
        known = self._open.setdefault(stream, OpenEvents())
        return [Event(GAP, known.frame, known.time, stream=stream), *known.close()]

"""Publishes one stream's events."""

import threading
from collections.abc import Sequence

from handwire.analysis.events import EventLog
from handwire.service.publisher import Publisher
from handwire_client import protocol
from handwire_client.events import Event


class EventSender:
    """Any thread may end what is open, as the worker cannot once its camera has gone."""

    def __init__(self, publisher: Publisher, stream: str) -> None:
        self._publisher, self._stream = publisher, stream
        self._log, self._lock = EventLog(), threading.Lock()
        self._was_closed = False
        self.sent = 0  # a heartbeat tells it, so that clients notice when the last were lost

    def send(self, events: Sequence[Event], frame: int, time_s: float) -> None:
        with self._lock:
            self._publish(self._log.add(events, frame, time_s))

    def close(self) -> None:
        with self._lock:
            self._publish(self._log.close())
            self._was_closed = True

    def take_closing(self) -> bool:
        """Tell whether all was ended since the last call."""
        with self._lock:
            was_closed, self._was_closed = self._was_closed, False
        return was_closed

    def _publish(self, events: list[Event]) -> None:
        if events:
            body = {"frame": events[0].frame, "time": events[0].time}
            bodies = [event.to_body() for event in events]
            self._publisher.send(protocol.EVENTS, self._stream, body | {"events": bodies})
            self.sent = self._log.count

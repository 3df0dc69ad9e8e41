"""Runs streams and relays their results, on the calling thread."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import closing

import zmq

from handwire.service.capture import Playback
from handwire.service.publisher import TICK_S, Publisher
from handwire.service.stream import INBOX, WAKE, Stage, Stream
from handwire.sources.base import Source
from handwire.tracker import Tracker
from handwire_client import protocol

log = logging.getLogger(__name__)

RECONNECT_S = 0.25  # a subscriber that was started first tries again every 0.1 to 0.2 s
SETTLE_S = 0.05  # for a new subscriber's remaining subscriptions
WIND_DOWN_S = 0.3  # for workers to release their back ends


def serve(
    sources: Mapping[str, Source],
    make_tracker: Callable[[], Tracker],
    endpoint: str,
    playback: Playback,
    wait_for: int = 0,
    should_stop: Callable[[], bool] = lambda: False,
) -> None:
    """Return when every source has ended or `should_stop`. Raises the first stream's error."""
    with closing(Publisher(endpoint, playback.every_frame, should_stop)) as publisher:
        stage = Stage(zmq.Context(), publisher.audience, playback, make_tracker)
        with stage.context.socket(zmq.PULL) as inbox:
            inbox.rcvhwm = 8
            inbox.bind(INBOX)
            streams = [Stream(name, source, stage) for name, source in sources.items()]
            relay = _Relay(publisher, inbox, len(streams))
            try:
                if _await_start(relay, streams, publisher, wait_for, should_stop):
                    log.info("%s", streams[0].backend_note)
                    log.info("serving %s on %s", ", ".join(sources), endpoint)
                    stage.start.set()
                    while relay.streams_left and not should_stop():
                        relay.step()
            finally:
                stage.stop.set()
                stage.start.set()
                relay.run_for(WIND_DOWN_S)
        errors = [stream.error for stream in streams if stream.error]
        farewell = {"state": "stopped", "error": str(errors[0]) if errors else None}
        publisher.send(protocol.encode(protocol.STATUS, "", farewell))
    if not relay.streams_left:
        for stream in streams:
            stream.join(WIND_DOWN_S / len(streams))
    if errors:
        raise errors[0]


class _Relay:
    def __init__(self, publisher: Publisher, inbox: zmq.Socket[bytes], streams: int) -> None:
        self._publisher = publisher
        self._inbox = inbox
        self.streams_left = streams
        self._poller = zmq.Poller()
        for socket in (inbox, publisher.socket, publisher.audience.monitor):
            self._poller.register(socket, zmq.POLLIN)

    def step(self) -> None:
        ready = dict(self._poller.poll(round(TICK_S * 1000)))
        if ready.keys() - {self._inbox}:
            self._publisher.audience.update()
        if self._inbox not in ready or (parts := self._inbox.recv_multipart()) == WAKE:
            return
        self._publisher.send(parts)
        if parts[0].startswith(protocol.topic(protocol.STATUS)):
            self.streams_left -= 1
            ending = protocol.decode(parts).body
            if ending["frames"]:
                log.info("%(stream)s %(state)s: %(frames)d frames, %(dropped)d dropped", ending)

    def run_for(self, duration_s: float) -> None:
        deadline_s = time.monotonic() + duration_s
        while self.streams_left and time.monotonic() < deadline_s:
            self.step()


def _await_start(
    relay: _Relay,
    streams: list[Stream],
    publisher: Publisher,
    wait_for: int,
    should_stop: Callable[[], bool],
) -> bool:
    earliest_s = time.monotonic() + RECONNECT_S
    has_said = False
    while not should_stop() and not any(stream.error for stream in streams):
        if all(stream.is_ready for stream in streams):
            if len(publisher.audience.subscribers) >= wait_for:
                relay.run_for(max(earliest_s - time.monotonic(), SETTLE_S if wait_for else 0))
                return True
            if not has_said:
                log.info("waiting for %d subscriber(s)", wait_for)
                has_said = True
        relay.step()
    return False

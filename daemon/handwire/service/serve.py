"""The main loop: heartbeats, control and the watchdog, while other threads publish."""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

import zmq

from handwire.errors import BackendFailedError, HandwireError, one_line
from handwire.service.config import ServiceSettings
from handwire.service.control import ControlServer
from handwire.service.producer import Producer, Shared
from handwire.service.publisher import TICK_S, Publisher
from handwire.service.systemd import Notifier
from handwire_client import protocol

log = logging.getLogger(__name__)

RECONNECT_S = 0.25  # a subscriber that was started first tries again every 0.1 to 0.2 s
SETTLE_S = 0.05  # for a new subscriber's remaining subscriptions
WIND_DOWN_S = 0.5  # for workers to release their back ends
SLOW_START_S = 3.0
HEALTHY_STATES = ("waiting", "running", "ended")


def serve(
    settings: ServiceSettings,
    make_producer: Callable[[Shared], Producer],
    should_stop: Callable[[], bool] = lambda: False,
) -> None:
    """Return when every source has ended or `should_stop`. Raises the first stream's error."""
    failed = threading.Event()
    with closing(Publisher(settings, lambda: should_stop() or failed.is_set())) as publisher:
        shared, errors = Shared(settings, publisher), []
        try:
            errors = _Service(shared, make_producer(shared), should_stop).run()
        except Exception as error:
            errors = [error]
            failed.set()
        farewell = {
            "state": "stopped",
            "error": one_line(errors[0]) if errors else None,
            "finished": not should_stop() and not failed.is_set(),
        }
        publisher.send(protocol.STATUS, "", farewell)
    if errors:
        raise errors[0]


class _Service:
    def __init__(self, shared: Shared, producer: Producer, should_stop: Callable[[], bool]) -> None:
        self._shared, self._producer, self._should_stop = shared, producer, should_stop
        self._session = secrets.token_hex(8)
        self._started_s = self._beat_s = time.monotonic()
        self._notifier, self._poller = Notifier(), zmq.Poller()

    def run(self) -> list[Exception]:
        """Serve, and return the errors of single streams.

        An error of the whole service is raised.
        """
        settings, publisher, producer = (
            self._shared.settings,
            self._shared.publisher,
            self._producer,
        )
        with ExitStack() as cleanup:
            cleanup.callback(producer.stop, WIND_DOWN_S)
            self._control = ControlServer(self._shared, producer, self.status)
            cleanup.callback(self._control.close)
            if settings.metrics_port:
                from handwire.service.metrics import metrics_server

                cleanup.enter_context(metrics_server(settings.metrics_port, self.status))
            for socket in (publisher.wake_descriptor, *self._control.sockets):
                self._poller.register(socket, zmq.POLLIN)
            if self._await_start():
                self._shared.start.set()
                producer.begin()
                log.info("serving %s on %s", ", ".join(producer.reports()), publisher.endpoint)
                self._run_until(producer.is_done)
            self._notifier.say("STOPPING=1")
        return producer.errors()

    def status(self) -> dict[str, Any]:
        streams = self._producer.reports()
        return {
            "session": self._session,
            "uptime": round(time.monotonic() - self._started_s, 3),
            "healthy": all(each["state"] in HEALTHY_STATES for each in streams.values()),
            "subscribers": len(self._shared.publisher.audience.subscribers),
            "publishes_frames": self._producer.publishes_frames,
            "streams": streams,
        }

    def _await_start(self) -> bool:
        is_ready, wanted = self._producer.is_ready, self._shared.settings.wait_for
        audience = self._shared.publisher.audience
        if (
            not self._run_until(is_ready, self._started_s + SLOW_START_S)
            and not self._should_stop()
        ):
            log.info("compiling kernels; later starts find them in a cache")
        if not self._run_until(is_ready):
            return False
        self._notifier.say("READY=1")
        self._beat_s -= protocol.HEARTBEAT_S  # the streams can describe themselves now
        if len(audience.subscribers) < wanted:
            log.info("waiting for %d subscriber(s)", wanted)
        self._run_until(lambda: len(audience.subscribers) >= wanted)
        settled_s = time.monotonic() + SETTLE_S * bool(wanted)
        self._run_until(lambda: False, max(self._started_s + RECONNECT_S, settled_s))
        return not self._should_stop()

    def _run_until(self, holds: Callable[[], bool], deadline_s: float = float("inf")) -> bool:
        while not self._should_stop() and not holds():
            if (left_s := deadline_s - time.monotonic()) <= 0:
                return False
            self._step(min(left_s, TICK_S if self._shared.start.is_set() else TICK_S / 5))
        return not self._should_stop()

    def _step(self, wait_s: float) -> None:
        publisher = self._shared.publisher
        self._poller.poll(round(wait_s * 1000))
        publisher.update()
        self._control.step()
        period_s = SETTLE_S / 2 if publisher.audience.has_newcomer else protocol.HEARTBEAT_S
        if time.monotonic() - self._beat_s >= period_s:
            self._beat_s, publisher.audience.has_newcomer = time.monotonic(), False
            if publisher.wants(protocol.HEARTBEAT, ""):
                publisher.offer(protocol.HEARTBEAT, "", self.status())
        for error in self._producer.errors():
            if isinstance(error, BackendFailedError):
                raise error
        longest_s, culprit = self._producer.longest_wait()
        if longest_s > self._shared.settings.hang_s:
            raise HandwireError(f"{culprit} has hung for over {self._shared.settings.hang_s:g} s")
        self._notifier.feed_watchdog(longest_s)

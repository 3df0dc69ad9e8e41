"""The socket that subscribers connect to."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import zmq

from handwire.service.audience import Audience
from handwire.service.config import ServiceSettings
from handwire.service.guard import guarded
from handwire.support.binding import bound
from handwire_client import protocol
from handwire_client.endpoints import default_endpoint

# For each subscriber. ZeroMQ counts messages, and an image is a thousand times a result.
QUEUED, QUEUED_WITH_FRAMES = 1000, 96
MAX_SUBSCRIPTION_BYTES = 4096
TICK_S = 0.05  # the longest that any wait ignores a request to stop
RETRY_S = 0.002
FAREWELL_S = 0.3  # what slow subscribers get at the end, unless they are owed every frame


class Publisher:
    """Workers send for themselves, under a lock: a relay would add a thread's wake-up to each."""

    def __init__(self, settings: ServiceSettings, should_stop: Callable[[], bool]) -> None:
        self.endpoint = settings.bind or default_endpoint()
        self._every_frame, self._should_stop = settings.every_frame, should_stop
        self._lock = threading.Lock()
        self._context = zmq.Context()
        self._socket: zmq.Socket[bytes] = self._context.socket(zmq.XPUB)
        self._socket.sndhwm = QUEUED_WITH_FRAMES if settings.publish_frames else QUEUED
        self._socket.maxmsgsize, self._socket.backlog = MAX_SUBSCRIPTION_BYTES, 1024
        self._socket.tcp_keepalive, self._socket.tcp_keepalive_idle = 1, 60
        self._socket.setsockopt(zmq.XPUB_NODROP, self._every_frame)
        self.audience = Audience(self._socket)
        self.wake_descriptor: int = self._socket.fileno()  # readable when `update` may have news
        self._guard, self._claim = ExitStack(), ExitStack()
        try:
            if settings.key:
                allowed = settings.allow + settings.allow_control
                self._guard.enter_context(guarded(self._socket, settings.key, allowed))
            self._claim.enter_context(bound(self._socket, self.endpoint))
        except BaseException:
            self._guard.close()
            self._context.destroy(linger=0)
            raise

    def update(self) -> None:
        with self._lock:
            if not self._socket.closed:
                self.audience.update()

    def wants(self, kind: str, stream: str) -> bool:
        return self.audience.wants(protocol.topic(kind, stream))

    def send(self, kind: str, stream: str, body: dict[str, Any]) -> None:
        """Publish a message. With `every_frame`, wait for the slowest subscriber."""
        parts = protocol.encode(kind, stream, body)
        while not self._try(parts):
            time.sleep(RETRY_S)

    def offer(self, kind: str, stream: str, body: dict[str, Any]) -> None:
        """Publish a message if that needs no waiting."""
        self._try(protocol.encode(kind, stream, body))

    def _try(self, parts: list[bytes]) -> bool:
        with self._lock:
            if self._socket.closed:
                return True
            try:
                self._socket.send(parts[0], zmq.NOBLOCK | zmq.SNDMORE)
            except zmq.Again:
                if self._should_stop():  # the others still hear the end
                    self._socket.setsockopt(zmq.XPUB_NODROP, False)
                return False
            self._socket.send(parts[1], copy=False)
            return True

    def close(self) -> None:
        """Let subscribers read what was sent, then release the endpoint.

        A ZeroMQ subscriber with a full queue discards what its kernel still holds when the other
        end hangs up. So the connections are kept, half closed, until the subscriber closes them.
        """
        deadline_s = time.monotonic() + FAREWELL_S

        def is_patient() -> bool:
            is_owed = self._every_frame and not self._should_stop()
            return is_owed or time.monotonic() < deadline_s

        with self._claim as cleanup, self._lock:
            self.audience.update()
            connections = []
            for descriptor in self.audience.subscribers:
                with suppress(OSError):  # it has just left
                    connection = socket.socket(fileno=socket.dup(descriptor))
                    connections.append(cleanup.enter_context(connection))
            self._socket.disable_monitor()
            self.audience.monitor.close(linger=0)
            self._socket.close(linger=-1)
            self._guard.close()
            flush = threading.Thread(target=self._context.term, daemon=True)  # cannot be cut short
            flush.start()
            while flush.is_alive() and is_patient():
                flush.join(TICK_S)
            if flush.is_alive():
                return
            for connection in connections:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_WR)
            for connection in connections:
                while is_patient() and not _has_hung_up(connection):
                    pass


def _has_hung_up(connection: socket.socket) -> bool:
    connection.settimeout(TICK_S)
    try:
        return not connection.recv(4096)
    except TimeoutError:
        return False
    except OSError:
        return True

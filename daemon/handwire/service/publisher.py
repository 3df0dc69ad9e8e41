"""The socket that subscribers connect to."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

import zmq

from handwire.service.audience import Audience
from handwire.service.endpoint import bound

QUEUED_MESSAGES = 1000  # for each subscriber
TICK_S = 0.05  # the longest that any wait ignores a request to stop
FAREWELL_S = 0.3  # what slow subscribers get at the end, unless they are owed every frame


class Publisher:
    """Belongs to one thread."""

    def __init__(self, endpoint: str, every_frame: bool, should_stop: Callable[[], bool]) -> None:
        self._every_frame = every_frame
        self._should_stop = should_stop
        self._context = zmq.Context()
        self.socket: zmq.Socket[bytes] = self._context.socket(zmq.XPUB)
        self.socket.sndhwm = QUEUED_MESSAGES
        self.socket.sndtimeo = round(TICK_S * 1000)
        self.socket.setsockopt(zmq.XPUB_NODROP, every_frame)
        self.audience = Audience(self.socket)
        self._claim = ExitStack()
        try:
            self._claim.enter_context(bound(self.socket, endpoint))
        except BaseException:
            self._context.destroy(linger=0)
            raise

    def send(self, parts: list[bytes]) -> None:
        while True:
            with suppress(zmq.Again):
                self.socket.send_multipart(parts)
                return
            self.audience.update()
            if self._should_stop():
                self.socket.setsockopt(zmq.XPUB_NODROP, False)  # the others still hear the end

    def close(self) -> None:
        """Let subscribers read what was sent, then release the endpoint.

        A ZeroMQ subscriber with a full queue discards what its kernel still holds when the other
        end hangs up. So the connections are kept, half closed, until the subscriber closes them.
        """
        deadline_s = time.monotonic() + FAREWELL_S

        def is_patient() -> bool:
            is_owed = self._every_frame and not self._should_stop()
            return is_owed or time.monotonic() < deadline_s

        with self._claim as cleanup:
            self.audience.update()
            connections = []
            for descriptor in self.audience.connections:
                with suppress(OSError):  # it has just left
                    connection = socket.socket(fileno=socket.dup(descriptor))
                    connections.append(cleanup.enter_context(connection))
            self.socket.disable_monitor()
            self.audience.monitor.close(linger=0)
            self.socket.close(linger=-1)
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
                while not _has_hung_up(connection) and is_patient():
                    pass


def _has_hung_up(connection: socket.socket) -> bool:
    connection.settimeout(TICK_S)
    try:
        return not connection.recv(4096)
    except TimeoutError:
        return False
    except OSError:
        return True

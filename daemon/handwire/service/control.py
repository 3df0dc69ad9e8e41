"""The control sockets: a private one, and with keys a port too."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgpack
import zmq
from zmq.utils.monitor import recv_monitor_message

from handwire.errors import HandwireError, one_line, require
from handwire.service.guard import Refusals, guarded
from handwire.service.producer import Producer, Shared
from handwire.support.binding import bound
from handwire_client import protocol
from handwire_client.endpoints import control_endpoint

log = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 1 << 14
HANG_UP_BYTES = 1 << 20  # ZeroMQ drops such a sender before it reads the message
MAX_PENDING = 8


class ControlServer:
    """Belongs to the main thread. Changes run on another, one at a time, so status stays quick."""

    def __init__(
        self, shared: Shared, producer: Producer, status: Callable[[], dict[str, Any]]
    ) -> None:
        self._shared, self._producer, self._status = shared, producer, status
        self._changes = ThreadPoolExecutor(1, "handwire control")
        self._pending: dict[Future[None], Callable[[dict[str, Any]], None]] = {}
        self.sockets: list[zmq.Socket[bytes]] = []
        self._monitor: zmq.Socket[bytes] | None = None  # of the port
        self._refusals = Refusals("the control port")
        with ExitStack() as cleanup:
            self._listen(cleanup, has_keys=False)
            if shared.settings.allow_control and shared.publisher.endpoint.startswith("tcp://"):
                self._listen(cleanup, has_keys=True)
            self._cleanup = cleanup.pop_all()

    def _listen(self, cleanup: ExitStack, has_keys: bool) -> None:
        settings = self._shared.settings
        socket = cleanup.enter_context(zmq.Context()).socket(zmq.ROUTER)
        socket.linger, socket.maxmsgsize = 100, HANG_UP_BYTES
        socket.rcvhwm = socket.sndhwm = 16
        cleanup.callback(socket.close)
        if has_keys and settings.key:
            cleanup.enter_context(guarded(socket, settings.key, settings.allow_control))
            cleanup.callback(socket.close)  # before its guard goes
            self._monitor = cleanup.enter_context(socket.get_monitor_socket(Refusals.EVENTS))
            cleanup.callback(socket.disable_monitor)
        endpoint = control_endpoint(self._shared.publisher.endpoint, has_keys=has_keys)
        cleanup.enter_context(bound(socket, endpoint))
        self.sockets.append(socket)

    def step(self) -> None:
        while self._monitor and self._monitor.poll(0):
            self._refusals.note(recv_monitor_message(self._monitor), has_keys=True)
        for socket in self.sockets:
            with suppress(zmq.Again):
                self._answer(socket, socket.recv_multipart(zmq.NOBLOCK))
        for change in [each for each in self._pending if each.done()]:
            if error := change.exception():
                is_ours = isinstance(error, HandwireError | OSError)
                log.warning("a change was refused: %s", error, exc_info=None if is_ours else error)
            self._pending.pop(change)({"error": error and one_line(error)})

    def _answer(self, socket: zmq.Socket[bytes], parts: list[bytes]) -> None:
        def reply(body: dict[str, Any]) -> None:
            socket.send_multipart([*envelope, protocol.pack(body)])

        # A REQ socket puts an empty part between its envelope and the request.
        start = parts.index(b"", 1) + 1 if b"" in parts[1:4] else 1
        envelope, request = parts[:start], parts[start:]
        try:
            if change := self._parse(request):
                require(self._shared.start.is_set(), "the service has not started yet")
                require(len(self._pending) < MAX_PENDING, "too many changes are waiting")
                self._pending[self._changes.submit(change)] = reply
            else:
                reply({"error": None, "result": self._status()})
        except HandwireError as error:
            reply({"error": one_line(error)})

    def _parse(self, parts: list[bytes]) -> Callable[[], None] | None:
        """Return the change that a request asks for, or None if it asks for the status."""
        require(
            len(parts) == 1 and len(parts[0]) <= MAX_REQUEST_BYTES,
            f"a request is one part of at most {MAX_REQUEST_BYTES} bytes",
        )
        try:
            request = msgpack.unpackb(parts[0])
        except (ValueError, TypeError) as error:
            raise HandwireError("a request is a msgpack map") from error
        match request:
            case {"command": "status"}:
                return None
            case {"command": "reload"}:
                return self._producer.reload
            case {"command": "swap_model", "path": str(path)}:
                return partial(self._producer.swap_model, Path(path), _name(request, "stream"))
            case {"command": "restore_model"}:
                names = _name(request, "kind"), _name(request, "stream")
                return partial(self._producer.restore_model, *names)
        raise HandwireError(
            "`command` is status, reload, restore_model, or swap_model with a `path`"
        )

    def close(self) -> None:
        self._changes.shutdown(wait=False, cancel_futures=True)
        self._cleanup.close()


def _name(request: dict[str, Any], key: str) -> str | None:
    require(isinstance(request.get(key), str | None), f"`{key}` is a name")
    return request.get(key)

"""Notices that a service turns a socket away. ZeroMQ alone would wait in silence for ever."""

import socket as sockets
import uuid
from contextlib import suppress

import zmq
from zmq.utils.monitor import recv_monitor_message

from handwire_client.endpoints import TCP

HANDSHAKE_FAILURES = (
    zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)
HANG_UPS = 3  # in a row; a service that is stopping may cause one
PROBE_S = 0.5
ZMTP_SIGNATURE = b"\xff"
NEEDS_KEYS = "needs keys: give --key and --service-key"
OTHER_KEY = "has another key, or none: check --service-key"


class Admission:
    """Make it before the socket connects, and close it before the socket."""

    def __init__(self, socket: zmq.Socket[bytes], address: str, has_keys: bool) -> None:
        self._socket, self._address, self._has_keys = socket, address, has_keys
        self._hang_ups, self._refusal = 0, ""
        inproc = f"inproc://admission-{uuid.uuid4().hex}"
        socket.monitor(inproc, HANDSHAKE_FAILURES | zmq.EVENT_HANDSHAKE_SUCCEEDED)
        self._events = socket.context.socket(zmq.PAIR)
        self._events.linger = self._events.rcvhwm = 0  # a full queue would block ZeroMQ's thread
        self._events.connect(inproc)

    def check(self) -> None:
        """Raise `PermissionError`, which names the cause, if the service has refused the socket."""
        has_hung_up = False
        while self._events.poll(0):
            event = recv_monitor_message(self._events)["event"]
            has_hung_up = event == zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
            if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self._hang_ups, self._refusal = 0, ""
            elif event == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
                self._refusal = "does not list this key: it needs --allow or --allow-control"
            elif not has_hung_up:
                self._refusal = "has no keys: leave yours out" if self._has_keys else NEEDS_KEYS
        # A service that cannot decrypt the greeting just hangs up, as does a tunnel to nowhere.
        if has_hung_up and not self._refusal:
            self._hang_ups = self._hang_ups + 1 if self._speaks_zeromq() else 0
            if self._hang_ups >= HANG_UPS:
                self._refusal = OTHER_KEY if self._has_keys else NEEDS_KEYS
        if self._refusal:
            raise PermissionError(f"the service at {self._address} {self._refusal}")

    def _speaks_zeromq(self) -> bool:
        if not (tcp := TCP.fullmatch(self._address)):
            return True
        place = tcp["host"].strip("[]"), int(tcp["port"])
        with suppress(OSError), sockets.create_connection(place, PROBE_S) as probe:
            return probe.recv(1) == ZMTP_SIGNATURE
        return False

    def close(self) -> None:
        if not self._socket.closed:
            self._socket.disable_monitor()
        self._events.close()

"""One socket to a service."""

import math
import time
from typing import Any, Self

import msgpack
import zmq

from handwire_client import protocol
from handwire_client.admission import Admission
from handwire_client.endpoints import bad_endpoint
from handwire_client.keys import Keys

PROBE_S = 5  # a peer that lost power never hangs up: TCP has to ask
CHECK_S = 0.2  # between looks for a refusal, while nothing comes


class Connection:
    """It may be made before the service starts, and reconnects. It belongs to one thread."""

    def __init__(self, kind: int, address: str, keys: Keys | None, options: dict[int, int]) -> None:
        self.socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
        defaults: dict[int, int] = {
            zmq.LINGER: 0,
            zmq.TCP_KEEPALIVE: 1,
            zmq.TCP_KEEPALIVE_IDLE: PROBE_S,
            zmq.TCP_KEEPALIVE_INTVL: 1,
        }
        for option, value in (defaults | options).items():
            self.socket.setsockopt(option, value)
        if keys:
            keys.apply(self.socket)
        self.admission = Admission(self.socket, address, bool(keys))
        try:
            self.socket.connect(address)
        except zmq.ZMQError as error:
            self.close()
            raise bad_endpoint(address) from error

    def _await(self, event: int, timeout_s: float | None) -> bool:
        """Wait until the socket is ready. Raises `PermissionError` if its key is refused."""
        deadline_s = time.monotonic() + (math.inf if timeout_s is None else timeout_s)
        while True:
            left_s = max(deadline_s - time.monotonic(), 0)
            if self.socket.poll(round(1000 * min(left_s, CHECK_S)), event):
                return True
            self.admission.check()
            if left_s <= CHECK_S:
                return False

    def close(self) -> None:
        self.admission.close()
        self.socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Requester(Connection):
    def __init__(self, address: str, keys: Keys | None, absent: str) -> None:
        """`absent` is what to say when nothing takes a request."""
        # IMMEDIATE: a request is never queued for a service that starts later.
        options: dict[int, int] = {zmq.IMMEDIATE: 1, zmq.REQ_RELAXED: 1, zmq.REQ_CORRELATE: 1}
        super().__init__(zmq.REQ, address, keys, options)
        self._absent = absent

    def _ask(self, body: dict[str, Any], *parts: Any, connect_s: float, answer_s: float) -> Any:
        if not self._await(zmq.POLLOUT, connect_s):
            raise TimeoutError(self._absent)
        try:
            self.socket.send_multipart([protocol.pack(body), *parts], zmq.NOBLOCK, copy=False)
        except zmq.Again:  # it has just gone
            raise TimeoutError(self._absent) from None
        self.socket.rcvtimeo = round(1000 * answer_s)
        try:
            answer = msgpack.unpackb(self.socket.recv())
        except zmq.Again:
            raise TimeoutError(f"the service did not answer in {answer_s:g} s") from None
        if answer["error"]:
            raise protocol.ServiceError(answer["error"])
        return answer.get("result")

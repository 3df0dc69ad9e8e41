"""Receives a service's messages."""

from collections.abc import Iterator
from typing import Self

import zmq

from handwire_client import protocol
from handwire_client.protocol import Message


class Subscriber:
    """It may start before the service. It belongs to one thread."""

    def __init__(self, endpoint: str | None = None, *, masks: bool = False) -> None:
        self.endpoint = endpoint or protocol.default_endpoint()
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)
        self._socket.setsockopt(zmq.LINGER, 0)
        for kind in [protocol.STATUS, protocol.HANDS] + [protocol.MASKS] * masks:
            self._socket.subscribe(protocol.topic(kind))
        try:
            self._socket.connect(self.endpoint)
        except zmq.ZMQError as error:
            self.close()
            raise ConnectionError(
                f"{self.endpoint}: {zmq.strerror(error.errno or 0)}; "
                "an endpoint is ipc://PATH or tcp://127.0.0.1:PORT"
            ) from error

    def receive(self, timeout_s: float | None = None) -> Message:
        if timeout_s is not None and not self._socket.poll(round(timeout_s * 1000)):
            raise TimeoutError(f"nothing from {self.endpoint} in {timeout_s} s")
        return protocol.decode(self._socket.recv_multipart())

    def __iter__(self) -> Iterator[Message]:
        """Every message, up to and including the service's last."""
        while True:
            message = self.receive()
            yield message
            if message.kind == protocol.STATUS and message.body["state"] == "stopped":
                return

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

"""Receives a service's messages as they are on the wire."""

from collections.abc import Iterator, Sequence

import zmq

from handwire_client import protocol
from handwire_client.connection import Connection
from handwire_client.endpoints import default_endpoint
from handwire_client.keys import Keys
from handwire_client.protocol import Message

# ZeroMQ's queues count messages, and an image is a thousand times a result.
QUEUED, QUEUED_WITH_FRAMES = 1000, 128


class Subscriber(Connection):
    def __init__(
        self,
        endpoint: str | None = None,
        *,
        masks: bool = False,
        frames: bool = False,
        heartbeats: bool = False,
        streams: Sequence[str] = (),
        keys: Keys | None = None,
    ) -> None:
        self.endpoint = endpoint or default_endpoint()
        queued = QUEUED_WITH_FRAMES if frames else QUEUED
        super().__init__(zmq.SUB, self.endpoint, keys, {zmq.RCVHWM: queued})
        for kind in [protocol.STATUS] + [protocol.HEARTBEAT] * heartbeats:
            self.socket.subscribe(protocol.topic(kind))
        for kind in [protocol.FRAMES] * frames + [protocol.MASKS] * masks + [protocol.HANDS]:
            for stream in streams or [""]:
                self.socket.subscribe(protocol.topic(kind, stream))

    def receive(self, timeout_s: float | None = None) -> Message:
        if timeout_s is not None and not self.socket.poll(round(timeout_s * 1000)):
            raise TimeoutError(f"nothing from {self.endpoint} in {timeout_s} s")
        return protocol.decode(self.socket.recv_multipart())

    def __iter__(self) -> Iterator[Message]:
        """Every message, up to and including the service's last."""
        while True:
            message = self.receive()
            yield message
            if message.kind == protocol.STATUS and message.body["state"] == "stopped":
                return

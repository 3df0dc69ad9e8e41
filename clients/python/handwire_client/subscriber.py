"""Receives a service's messages as they are on the wire."""

from collections.abc import Iterable, Iterator, Sequence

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
        events: bool = False,
        streams: Sequence[str] = (),
        keys: Keys | None = None,
        topics: Iterable[str] = (),
    ) -> None:
        """`topics` names per-frame topics to receive besides `hands`, as `masks=True` does."""
        self.endpoint = endpoint or default_endpoint()
        wanted = {protocol.HANDS, *topics, *[protocol.MASKS] * masks, *[protocol.FRAMES] * frames}
        if unknown := wanted - protocol.FRAME_TOPICS.keys():
            raise ValueError(f"no such topic: {', '.join(sorted(unknown))}")
        self.kinds = [kind for kind in protocol.FRAME_TOPICS if kind in wanted]
        has_images = any(protocol.FRAME_TOPICS[kind].has_images for kind in self.kinds)
        queued = QUEUED_WITH_FRAMES if has_images else QUEUED
        super().__init__(zmq.SUB, self.endpoint, keys, {zmq.RCVHWM: queued})
        for kind in [protocol.STATUS] + [protocol.HEARTBEAT] * heartbeats:
            self.socket.subscribe(protocol.topic(kind))
        # In this order, so that the first result comes with all its parts.
        for kind in [protocol.EVENTS] * events + self.kinds[::-1]:
            for stream in streams or [""]:
                self.socket.subscribe(protocol.topic(kind, stream))

    def receive(self, timeout_s: float | None = None) -> Message:
        """Return the next message. Raises `TimeoutError`, or `PermissionError` for refused keys."""
        if not int(self.socket.events) & zmq.POLLIN and not self._await(zmq.POLLIN, timeout_s):
            raise TimeoutError(f"nothing from {self.endpoint} in {timeout_s} s")
        return protocol.decode(self.socket.recv_multipart())

    def __iter__(self) -> Iterator[Message]:
        """Yield every message, up to and including the service's last."""
        while True:
            message = self.receive()
            yield message
            if message.kind == protocol.STATUS and message.body["state"] == "stopped":
                return

"""Frames from the user's own program, through `handwire_client.Pusher`."""

from collections.abc import Generator
from functools import cached_property, partial
from typing import Any

import msgpack
import zmq

from handwire.errors import HandwireError, require
from handwire.frame import MAX_FRAME_BYTES, Frame, check_size
from handwire.sources.address import Address
from handwire.sources.base import WAIT_S, Arrival, LiveSource
from handwire.support.binding import bound
from handwire.support.clock import steady_unix_s
from handwire_client import protocol
from handwire_client.endpoints import default_endpoint, push_endpoint

MAX_HEADER_BYTES = 4096
IMAGES = ("color", "depth")


class PushedFrames(LiveSource):
    def __init__(self, address: Address, endpoint: str | None) -> None:
        super().__init__(address)
        self._endpoint = push_endpoint(endpoint or default_endpoint(), address.target)

    @cached_property
    def likely_frame(self) -> Frame:
        return Frame.blank(color=True, depth=True)

    def arrivals(self) -> Generator[Arrival | None, None, None]:
        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        with context, context.socket(zmq.REP) as socket:
            socket.linger, socket.rcvhwm, socket.maxmsgsize = 100, 2, MAX_FRAME_BYTES
            socket.rcvtimeo = round(WAIT_S * 1000)
            with bound(socket, self._endpoint):
                while True:
                    try:
                        frame = self._read(socket.recv_multipart(copy=False))
                    except zmq.Again:
                        yield None
                    except HandwireError as error:
                        socket.send(protocol.pack({"error": str(error)}))
                        yield None
                    else:
                        yield partial(_same, frame)
                        # Only now, so that a service that drops nothing holds the pusher back.
                        socket.send(protocol.pack({"error": None}))

    def _read(self, parts: list[zmq.Frame]) -> Frame:
        try:
            header, *images = (part.buffer for part in parts)
            require(len(header) <= MAX_HEADER_BYTES, "a pushed frame's header is too long")
            body: dict[str, Any] = msgpack.unpackb(header) | dict(zip(IMAGES, images, strict=True))
            check_size(body["width"], body["height"])
            time_s = steady_unix_s() if body.get("time") is None else float(body["time"])
            color, depth_mm = protocol.decode_images(body)
            camera = body.get("intrinsics") or (None if depth_mm is None else self.intrinsics)
            return Frame(
                color,
                depth_mm,
                camera,
                time_s=time_s,
                clock=None if body.get("time") is None else "given",
                camera_to_world=body.get("camera_to_world"),
            )
        except (LookupError, TypeError, ValueError) as error:
            raise HandwireError(f"not a pushed frame ({error!r:.200})") from error


def _same(frame: Frame) -> Frame:
    return frame

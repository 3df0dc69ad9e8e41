"""Topics and encodings. `docs/protocol.md` is the specification."""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgpack
import numpy as np
from numpy.typing import NDArray

VERSION = 1

HANDS = "hands"
MASKS = "masks"
FRAMES = "frames"
EVENTS = "events"
STATUS = "status"
HEARTBEAT = "heartbeat"

HEARTBEAT_S = 0.5
GONE_S = 2.0  # of silence, after which a service counts as gone
FINAL_STATES = ("ended", "failed")
MAX_SIDE_PIXELS = 8192


class FrameTopic(NamedTuple):
    """A message that is sent for every frame. Each has `frame` and `time`."""

    body: Callable[[Any, Any], dict[str, Any]]  # made from the service's `Result` and `Frame`
    keys: tuple[str, ...] = ()  # without which a recorded message counts as damaged
    has_images: bool = False  # it needs --publish-frames


# In the order that they are sent. A new row is published, recorded, replayed and offered to
# `Subscriber(topics=...)` with no other change.
FRAME_TOPICS = {
    HANDS: FrameTopic(lambda result, frame: result.to_dict()),
    MASKS: FrameTopic(lambda result, frame: encode_mask(result.mask)),
    FRAMES: FrameTopic(lambda result, frame: frame.to_body(), ("intrinsics", "still"), True),
}


class ServiceError(Exception):
    """The service refused a request, or failed. The message says why."""


class Message(NamedTuple):
    kind: str  # the topic's first word
    body: dict[str, Any]


def topic(kind: str, stream: str = "") -> bytes:
    """Return a topic. Its closing slash keeps a subscription to `cam` from matching `camera`."""
    return (f"{kind}/{stream}/" if stream else f"{kind}/").encode()


def pack(body: dict[str, Any]) -> bytes:
    packed: bytes = msgpack.packb({"version": VERSION, **body})
    return packed


def encode(kind: str, stream: str, body: dict[str, Any]) -> list[bytes]:
    return [topic(kind, stream), pack({"stream": stream, **body})]


def decode(parts: list[bytes]) -> Message:
    return Message(parts[0].partition(b"/")[0].decode(), msgpack.unpackb(parts[1]))


def encode_mask(mask: NDArray[np.uint8]) -> dict[str, Any]:
    """Run lengths in row order."""
    flat = mask.reshape(-1)
    starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
    return {
        "height": mask.shape[0],
        "width": mask.shape[1],
        "values": flat[starts].tobytes(),
        "lengths": np.diff(starts, append=flat.size).astype("<u4").tobytes(),
    }


def decode_mask(body: dict[str, Any]) -> NDArray[np.uint8]:
    """Return a (height, width) array: 0 background, 1 left, 2 right."""
    values = np.frombuffer(body["values"], np.uint8)
    lengths = np.frombuffer(body["lengths"], "<u4")
    return np.repeat(values, lengths).reshape(body["height"], body["width"])


def encode_images(
    color: NDArray[np.uint8] | None, depth_mm: NDArray[np.uint16] | None
) -> dict[str, Any]:
    """Return the images' keys of a message. They are views: pack them before the arrays change."""
    body: dict[str, Any] = {"color": None, "depth": None}
    for key, image in (("color", color), ("depth", depth_mm)):
        if image is not None:
            body["height"], body["width"] = image.shape[:2]
            body[key] = np.ascontiguousarray(image).reshape(-1).view(np.uint8).data
    return body


def decode_images(
    body: dict[str, Any],
) -> tuple[NDArray[np.uint8] | None, NDArray[np.uint16] | None]:
    """Return BGR colour and depth in mm, as read-only arrays."""
    shape, color, depth = (body["height"], body["width"]), body.get("color"), body.get("depth")
    return (
        np.frombuffer(color, np.uint8).reshape(*shape, 3) if color else None,
        np.frombuffer(depth, "<u2").reshape(shape) if depth else None,
    )

"""Topics, encodings and the default endpoint. `docs/protocol.md` lists the keys."""

import os
import stat
from pathlib import Path
from typing import Any, NamedTuple

import msgpack
import numpy as np
from numpy.typing import NDArray

VERSION = 1

HANDS = "hands"
MASKS = "masks"
STATUS = "status"


class Message(NamedTuple):
    kind: str  # HANDS, MASKS or STATUS
    body: dict[str, Any]


def topic(kind: str, stream: str = "") -> bytes:
    """The closing slash keeps a subscription to `cam` from matching `camera`."""
    return (f"{kind}/{stream}/" if stream else f"{kind}/").encode()


def encode(kind: str, stream: str, body: dict[str, Any]) -> list[bytes]:
    return [topic(kind, stream), msgpack.packb({"version": VERSION, "stream": stream, **body})]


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
    """(height, width): 0 background, 1 left, 2 right."""
    values = np.frombuffer(body["values"], np.uint8)
    lengths = np.frombuffer(body["lengths"], "<u4")
    return np.repeat(values, lengths).reshape(body["height"], body["width"])


def default_endpoint() -> str:
    """A socket in a folder that only this user can enter. Makes the folder."""
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    folder = Path(runtime, "handwire") if runtime else Path(f"/tmp/handwire-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(f"{folder} is not a folder private to this user: remove it")
    return f"ipc://{folder}/hands.sock"

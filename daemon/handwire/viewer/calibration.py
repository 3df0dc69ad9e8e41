"""The steps of calibration that talk to the service.

Each page keeps its own strokes and its own model, and names the frames that it froze, so pages
cannot disturb each other.
"""

import hashlib
import secrets
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from handwire.errors import HandwireError, require
from handwire.frame import Frame
from handwire.viewer.bridge import result_message
from handwire.viewer.learning import Frozen
from handwire_client import Control, Keys, Subscriber, protocol
from handwire_client.endpoints import private_folder
from handwire_client.feed import Feed

WATCH_S = 2.0  # the frames before the frozen one are learnt from too
KEPT_FRAMES = 6
KEPT_FREEZES = 8
ANSWER_S = 5.0


class Calibration:
    """`freeze`, `apply` and `restore` block, and return the answer for the page."""

    def __init__(self, endpoint: str, keys: Keys | None) -> None:
        self._endpoint, self._keys = endpoint, keys
        self._frozen: dict[str, Frozen] = {}  # by id, oldest first
        self._lock = threading.Lock()

    def freeze(self, stream: str) -> dict[str, Any]:
        """Return the frozen frame's `id`, and the `result` of the model in use on it."""
        with Control(self._endpoint, keys=self._keys) as control:
            status = control.status()
        require(stream in status["streams"], "the service has no such stream")
        require(status["publishes_frames"], "start the service with --publish-frames")
        require("color" in status["streams"][stream]["models"], "this stream has no colour")
        messages = self._watch(stream)
        images = (Frame.from_body(bodies[protocol.FRAMES]) for bodies in messages)
        frames = [Frame(frame.images["color"].copy(), index=frame.index) for frame in images]
        key = secrets.token_hex(8)
        options = {name: status["streams"][stream][name] for name in ("mirrored", "rotate")}
        with self._lock:
            self._frozen[key] = Frozen(frames, options)
            if len(self._frozen) > KEPT_FREEZES:
                del self._frozen[next(iter(self._frozen))]
        return {"id": key, "result": result_message(messages[-1])}

    def frozen(self, key: str) -> Frozen:
        if not (frozen := self._frozen.get(key)):
            raise HandwireError("the viewer no longer holds this frame, so freeze again")
        return frozen

    def apply(self, stream: str, model: bytes, stem: str = "calibrated") -> dict[str, Any]:
        """Return the `name` under which the service reports the model."""
        name = f"{stem}-{hashlib.sha256(model).hexdigest()[:6]}.npz"
        # The folder of its socket is one that even a sandboxed service can read.
        is_local = self._endpoint.startswith("ipc://")
        home = Path(self._endpoint.removeprefix("ipc://")).parent if is_local else private_folder()
        with tempfile.TemporaryDirectory(dir=home) as folder:
            Path(folder, name).write_bytes(model)
            with Control(self._endpoint, keys=self._keys) as control:
                control.swap_model(Path(folder, name), stream)
        return {"name": name}

    def restore(self, stream: str) -> dict[str, Any]:
        with Control(self._endpoint, keys=self._keys) as control:
            control.restore_model("color", stream)
        return {}

    def _watch(self, stream: str) -> list[dict[str, dict[str, Any]]]:
        """Return the messages of some colour frames, spread over `WATCH_S`."""
        kept: list[dict[str, dict[str, Any]]] = []
        with Subscriber(
            self._endpoint, masks=True, frames=True, streams=[stream], keys=self._keys
        ) as subscriber:
            feed, due_s = Feed(subscriber.kinds), time.monotonic()
            while len(kept) < KEPT_FRAMES:
                try:
                    message = subscriber.receive(due_s + ANSWER_S - time.monotonic())
                except TimeoutError:
                    message = None
                if not message or time.monotonic() > due_s + ANSWER_S:
                    raise HandwireError(f"no picture came for {ANSWER_S:g} s")
                for bundle in feed.take(message):
                    has_color = bundle.bodies.get(protocol.FRAMES, {}).get("color")
                    if has_color and time.monotonic() >= due_s:
                        due_s = time.monotonic() + WATCH_S / (KEPT_FRAMES - 1)
                        kept.append(bundle.bodies)
        return kept

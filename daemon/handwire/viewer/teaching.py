"""Learns a gesture from what a stream shows in the next few seconds."""

import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from handwire.errors import require
from handwire.result import Result
from handwire.viewer.calibration import Calibration
from handwire_client import Control, Keys, Subscriber, protocol

WAIT_S = 8.0  # for a hand to appear, and for the pose


class Teaching:
    """Keeps the gestures that it has taught each stream, so that the next is added to them."""

    def __init__(self, endpoint: str, keys: Keys | None, calibration: Calibration) -> None:
        self._endpoint, self._keys, self._calibration = endpoint, keys, calibration
        self._taught: dict[str, Any] = {}  # by the name that the service knows them by
        self._lock = threading.Lock()

    def teach(self, stream: str, name: str) -> dict[str, Any]:
        """Return the `model` that the stream now uses, and its gestures' `names`."""
        from handwire.estimators.actions.model import TaughtGestures
        from handwire.models.store import save_model, shipped_model
        from handwire.training.actions.teaching import teach

        with self._lock, tempfile.TemporaryDirectory() as folder:
            with Control(self._endpoint, keys=self._keys) as control:
                in_use = (
                    control.streams().get(stream, {}).get("models", {}).get(TaughtGestures.KIND)
                )
            require(in_use, "this stream gives no joints")
            require(
                in_use == "shipped" or in_use in self._taught,
                f"this stream uses {in_use}: add to that file with `handwire teach`",
            )
            known = self._taught.get(in_use) or shipped_model(TaughtGestures)
            taught = teach(name, self._watch(stream), known)
            save_model(taught, path := Path(folder, "model"))
            applied = self._calibration.apply(stream, path.read_bytes(), "gestures")
            self._taught[applied["name"]] = taught
            return {"model": path.read_bytes(), "names": taught.names}

    def _watch(self, stream: str) -> Iterator[Result]:
        deadline_s = time.monotonic() + WAIT_S
        with Subscriber(self._endpoint, streams=[stream], keys=self._keys) as subscriber:
            while (left_s := deadline_s - time.monotonic()) > 0:
                try:
                    kind, body = subscriber.receive(left_s)
                except TimeoutError:
                    return
                if kind == protocol.HANDS:
                    yield Result.from_dict(body)

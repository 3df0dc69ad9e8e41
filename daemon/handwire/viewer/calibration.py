"""Calibration from the page: freeze a frame, learn from strokes on it, and apply the model."""

import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, Literal

import cv2
import numpy as np
from pydantic import BaseModel, Field

from handwire.errors import require
from handwire.frame import Frame
from handwire.support.spawned import SpawnedWorker
from handwire.viewer.bridge import as_jpeg
from handwire_client import Client, Control, Keys, protocol
from handwire_client.endpoints import private_folder
from handwire_kernels.arrays import U8

WATCH_S = 2.0  # the frames before the frozen one are learnt from too
KEPT_FRAMES = 6
ANSWER_S = 5.0
Share = Annotated[float, Field(ge=-1, le=2)]


class Stroke(BaseModel):
    """In shares of the frame's width and height."""

    label: Literal["left", "right", "background"]
    width: Annotated[float, Field(gt=0, le=0.5)]
    points: Annotated[list[tuple[Share, Share]], Field(min_length=1)]


class Calibration:
    """Its calls block, and run one at a time."""

    def __init__(self, endpoint: str, keys: Keys | None) -> None:
        self._endpoint, self._keys = endpoint, keys
        self._stream, self._is_mirrored = "", False
        self._frames: list[Frame] = []
        self._model = b""

    def freeze(self, stream: str) -> dict[str, Any]:
        with Control(self._endpoint, keys=self._keys) as control:
            status = control.status()
        require(stream in status["streams"], "the service has no such stream")
        require(status["publishes_frames"], "start the service with --publish-frames")
        require("color" in status["streams"][stream]["models"], "this stream has no colour")
        frames: list[Frame] = []
        due_s = time.monotonic()
        with Client(self._endpoint, streams=[stream], frames=True, keys=self._keys) as client:
            while len(frames) < KEPT_FRAMES:
                result = client.receive(ANSWER_S)
                if result.color is not None and time.monotonic() >= due_s:
                    due_s += WATCH_S / (KEPT_FRAMES - 1)
                    frames.append(Frame(result.color.copy(), None, None, result.frame, result.time))
        self._stream, self._frames, self._model = stream, frames, b""
        self._is_mirrored = status["streams"][stream]["mirrored"]
        return {"color": as_jpeg(frames[-1].images["color"])}

    def learn(self, strokes: list[Stroke]) -> dict[str, Any]:
        require(self._frames, "freeze a frame first")
        labels = {stroke.label for stroke in strokes}
        require("background" in labels and len(labels) > 1, "paint a hand and some background")
        with closing(SpawnedWorker()) as worker:  # the feed keeps its pace; the memory goes back
            self._model, body, mask = worker.call(_learn, self._frames, strokes, self._is_mirrored)
        return {"stream": self._stream, **body, "mask": protocol.encode_mask(mask)}

    def model(self) -> bytes:
        require(self._model, "nothing has been learnt yet")
        return self._model

    def apply(self) -> dict[str, Any]:
        # The folder of its socket is one that even a sandboxed service can read.
        is_local = self._endpoint.startswith("ipc://")
        home = Path(self._endpoint.removeprefix("ipc://")).parent if is_local else private_folder()
        with tempfile.TemporaryDirectory(dir=home) as folder:
            path = Path(folder, "calibrated.npz")
            path.write_bytes(self.model())
            with Control(self._endpoint, keys=self._keys) as control:
                control.swap_model(path, self._stream)
        return {}


def _learn(
    frames: list[Frame], strokes: list[Stroke], is_mirrored: bool
) -> tuple[bytes, dict[str, Any], U8]:
    """The model's file, and what it finds in the frozen frame."""
    from handwire.estimators.masks.model import ColorModel
    from handwire.models.store import save_model, shipped_model
    from handwire.tracker import Tracker
    from handwire.training.masks.calibration import calibrate
    from handwire.training.masks.strokes import BACKGROUND

    # A model knows the sides as they are in the picture.
    values = {"left": 1 + is_mirrored, "right": 2 - is_mirrored, "background": BACKGROUND}
    bgr, size = frames[-1].images["color"], frames[-1].size
    painted = np.zeros(bgr.shape[:2], np.uint8)
    for stroke in strokes:
        points = (np.array(stroke.points[:1] + stroke.points) * size).astype(np.int32)
        thickness = max(round(stroke.width * size[0]), 1)
        cv2.polylines(painted, [points], False, (values[stroke.label],), thickness)
    model = calibrate(frames, shipped_model(ColorModel), (bgr, painted))
    with Tracker(model, backend="cpu", mirrored=is_mirrored) as tracker:
        result = tracker.process(Frame(bgr, still=True))
    with tempfile.TemporaryDirectory() as folder:
        save_model(model, Path(folder, "model"))
        return Path(folder, "model").read_bytes(), result.to_dict(), result.mask

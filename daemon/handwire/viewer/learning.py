"""Learns a model from strokes in another process, so that the feed keeps its pace."""

import asyncio
import multiprocessing
import os
import tempfile
import threading
from collections.abc import AsyncGenerator
from contextlib import closing, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Annotated, Any, Literal

import cv2
import numpy as np
from pydantic import BaseModel, Field

from handwire.errors import HandwireError, require
from handwire.frame import Frame
from handwire.support.spawned import SpawnedWorker
from handwire_client import protocol

REPORT_S = 0.2
Share = Annotated[float, Field(ge=-1, le=2)]


class Stroke(BaseModel):
    """In shares of the frame's width and height."""

    label: Literal["left", "right", "background"]
    width: Annotated[float, Field(gt=0, le=0.5)]
    points: Annotated[list[tuple[Share, Share]], Field(min_length=1)]


@dataclass(frozen=True)
class Frozen:
    """Some seconds of a stream. Strokes are painted on the last frame."""

    frames: list[Frame]
    options: dict[str, Any]  # of its tracker: `mirrored` and `rotate`


async def learn(frozen: Frozen, strokes: list[Stroke]) -> AsyncGenerator[dict[str, Any], None]:
    """Yield `progress` a few times a second, and then the `model` and what it has `found`.

    Closing the generator ends the other process at once.
    """
    labels = {stroke.label for stroke in strokes}
    require("background" in labels and len(labels) > 1, "paint a hand and some background")
    progress: tuple[str, int, int] = ("starting", 0, 0)
    yield {"progress": progress}  # a page that has given up waiting is noticed here
    near_end, far_end = multiprocessing.Pipe()
    work = asyncio.ensure_future(asyncio.to_thread(_in_a_process, frozen, strokes, far_end))
    try:
        while not work.done():
            with suppress(EOFError):  # it has just finished
                while near_end.poll():
                    progress = near_end.recv()
            yield {"progress": progress}
            await asyncio.wait([work], timeout=REPORT_S)
        yield work.result()
    finally:
        near_end.close()
        work.cancel()  # nobody wants its outcome any more


def _in_a_process(frozen: Frozen, strokes: list[Stroke], pipe: Connection) -> dict[str, Any]:
    with pipe, closing(SpawnedWorker()) as worker:
        try:
            return worker.call(_learn, frozen, strokes, pipe)
        except HandwireError:
            raise
        except Exception as error:
            raise HandwireError(f"learning failed ({error!r})") from error


def _learn(frozen: Frozen, strokes: list[Stroke], pipe: Connection) -> dict[str, Any]:
    threading.Thread(target=_exit_once_closed, args=(pipe,), daemon=True).start()
    from handwire.estimators.masks.model import ColorModel
    from handwire.models.store import save_model, shipped_model
    from handwire.result import MASK_VALUES
    from handwire.tracker import Tracker
    from handwire.training.masks.calibration import calibrate
    from handwire.training.masks.strokes import BACKGROUND

    def report(stage: str, done: int, total: int) -> None:
        pipe.send((stage, done, total))

    bgr, size = frozen.frames[-1].images["color"], frozen.frames[-1].size
    painted = np.zeros(bgr.shape[:2], np.uint8)
    for stroke in strokes:
        points = (np.array(stroke.points[:1] + stroke.points) * size).astype(np.int32)
        value = BACKGROUND if stroke.label == "background" else MASK_VALUES[stroke.label]
        cv2.polylines(painted, [points], False, (value,), max(round(stroke.width * size[0]), 1))
    report("labelling", 0, 0)
    model = calibrate(
        frozen.frames, shipped_model(ColorModel), (bgr, painted), report, **frozen.options
    )
    with Tracker(model, backend="cpu", **frozen.options) as tracker:
        result = tracker.process(Frame(bgr, still=True))
    found = result.to_dict() | {"mask": protocol.encode_mask(result.mask)}
    with tempfile.TemporaryDirectory() as folder:
        save_model(model, Path(folder, "model"))
        return {"model": Path(folder, "model").read_bytes(), "found": found}


def _exit_once_closed(pipe: Connection) -> None:
    """End this process once the page cancels, even while a kernel is compiling."""
    with suppress(EOFError, OSError):
        pipe.recv()
    os._exit(0)

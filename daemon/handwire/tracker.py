"""Frame in, result out. It knows no thread, socket or clock."""

from dataclasses import replace
from os import PathLike
from typing import Self

from handwire.backends import open_backend
from handwire.choices import BackendName, Method
from handwire.color.model import ColorModel
from handwire.color.pipeline import ColorPipeline
from handwire.errors import require
from handwire.frame import Frame
from handwire.models.store import load_model
from handwire.result import Result
from handwire.tracking.ids import Ids
from handwire_kernels.arrays import Array

ASSUMED_FPS = 30.0  # for bare arrays that come with no time


class Tracker:
    """Follows the hands of one stream. Make, use and close it on one thread.

    `neighbours`, `decay` and `width` override the colour model's own settings.
    """

    def __init__(
        self,
        model: ColorModel | str | PathLike[str] | None = None,
        *,
        backend: BackendName = "auto",
        method: Method = "default",
        neighbours: int | None = None,
        decay: float | None = None,
        width: int | None = None,
    ) -> None:
        require(method in ("default", "paper"), f"no method {method!r}: use default or paper")
        if not isinstance(model, ColorModel):
            model = load_model(model)
        settings = model.settings.overridden(neighbours=neighbours, decay=decay, width=width)
        self.backend = open_backend(backend)
        try:
            self._pipeline = ColorPipeline(replace(model, settings=settings), self.backend, method)
        except BaseException:
            self.backend.close()
            raise
        self._closed = False
        self._ids = Ids()
        self._next_index = 0

    def process(self, frame: Frame | Array, time_s: float | None = None) -> Result:
        """A bare array counts as the next frame of a video, captured at `time_s`."""
        require(not self._closed, "this tracker is closed")
        if not isinstance(frame, Frame):
            index = self._next_index
            frame = Frame(frame, index, index / ASSUMED_FPS if time_s is None else float(time_s))
        self._next_index = frame.index + 1
        if frame.still:
            self._pipeline.forget()
            self._ids.forget()
        hands = self._pipeline.find_hands(frame)
        self._ids.assign(hands, frame.time_s)
        return Result(frame.index, frame.time_s, frame.size, hands)

    def reset(self) -> None:
        """Start a new stream."""
        self._pipeline.forget()
        self._ids = Ids()
        self._next_index = 0

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            del self._pipeline  # its GPU resources go while their context is current
            self.backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

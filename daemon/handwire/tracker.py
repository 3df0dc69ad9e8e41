"""Frame in, result out. It knows no thread, socket or clock."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

from numpy.typing import DTypeLike

from handwire.errors import BackendFailedError, require
from handwire.estimators.backends import open_backend
from handwire.estimators.base import Options
from handwire.estimators.forests.settings import ColorSettings
from handwire.estimators.panel import Panel
from handwire.frame import Frame, Intrinsics
from handwire.models.store import GivenModels, ModelOrPath
from handwire.pipeline import Pipeline
from handwire.result import Result
from handwire.support.choices import BackendName
from handwire_client.events import Event
from handwire_kernels.arrays import Array
from handwire_kernels.backend import BackendFaultError, BackendUnavailableError

log = logging.getLogger(__name__)

ASSUMED_FPS = 30.0  # for bare arrays that come with no time


class Tracker:
    """Follows the hands of one stream. Make, use and close it on one thread.

    `model`, or each of a list, replaces the shipped model of its kind. `intrinsics` are those of
    bare arrays, and `rgb` says that their channels are not BGR. `options` are the fields of
    `Options`, which `docs/service.md` describes.
    """

    def __init__(
        self,
        model: ModelOrPath | Sequence[ModelOrPath] | None = None,
        *,
        backend: BackendName = "auto",
        intrinsics: Intrinsics | None = None,
        rgb: bool = False,
        **options: Any,
    ) -> None:
        self.options = Options(**options)
        ColorSettings().overridden_by(self.options)  # refuses bad values now
        self._models, self._intrinsics, self._is_rgb = GivenModels(model), intrinsics, rgb
        self._may_fall_back, self._closed = backend == "auto", False
        self._open(backend)
        self.reset()

    def _open(self, backend_name: BackendName) -> None:
        backend, self.backend_note = open_backend(backend_name)
        self._panel = Panel(backend, self.options, self._models.of_kind)

    @property
    def backend_name(self) -> str:
        return self._panel.backend.name

    def frame_memory(self, shape: tuple[int, ...], dtype: DTypeLike = "uint8") -> Array:
        """Return an empty array from which a GPU reads frames with no extra copy."""
        require(not self._closed, "this tracker is closed")
        try:
            return self._panel.backend.frame_memory(shape, dtype)
        except BackendFaultError as error:
            self._fall_back(error)
            return self.frame_memory(shape, dtype)

    def prepare(self, frame: Frame) -> Result:
        """Load and compile what frames like this one need, so that the first is not late."""
        self._pipeline = Pipeline(self.options, is_rehearsal=True)
        result = self.process(frame)
        self.reset()
        return result

    def process(self, frame: Frame | Array, time_s: float | None = None) -> Result:
        """Return the hands in a frame.

        A bare array counts as the next frame of a video. `time_s` replaces a frame's time.
        """
        if not isinstance(frame, Frame):
            frame = self._next_frame(frame)
        if time_s is not None:
            frame = replace(frame, time_s=float(time_s))
        return self.process_batch([frame])[0]

    def process_batch(self, frames: Sequence[Frame]) -> list[Result]:
        """Return what `process` would for each in turn, sharing out the cores or the GPU."""
        require(not self._closed, "this tracker is closed")
        for frame in frames:
            self._models.check_used(frame)
        results: list[Result] = []
        while len(results) < len(frames):
            try:
                with self._panel.backend.steady_frames():
                    for result in self._pipeline.run(self._panel, frames[len(results) :]):
                        results.append(result)  # one by one: a fault may come in mid-batch
            except (BackendFaultError, BackendUnavailableError) as error:
                self._fall_back(error)
        for last in frames[-1:]:
            self._next_index = last.index + 1
            self._origin_s = last.time_s - last.index / ASSUMED_FPS
        return results

    def _fall_back(self, error: Exception) -> None:
        if not self._may_fall_back or self.backend_name == "cpu":
            raise BackendFailedError(f"the cuda back end failed: {error}") from error
        self._panel.close()
        self._open("cpu")
        self.backend_note = f"back end: cpu, because cuda failed: {error}"
        log.warning("%s", self.backend_note)

    def _next_frame(self, image: Array) -> Frame:
        index, time_s = self._next_index, self._origin_s + self._next_index / ASSUMED_FPS
        if getattr(image, "ndim", 0) == 2:
            return Frame(depth_mm=image, intrinsics=self._intrinsics, index=index, time_s=time_s)
        make = Frame.from_rgb if self._is_rgb else Frame
        return make(image, intrinsics=self._intrinsics, index=index, time_s=time_s)

    def finish(self) -> list[Event]:
        """Return the events that end whatever is still going on, for the end of a stream."""
        return self._pipeline.events.finish()

    def reset(self) -> None:
        """Start a new stream."""
        self._pipeline = Pipeline(self.options)
        self._next_index, self._origin_s = 0, 0.0  # these number and time bare arrays

    def continue_from(self, earlier: "Tracker") -> None:
        """Take over a stream, so that its hands keep their ids."""
        self._pipeline.continue_from(earlier._pipeline)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._panel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

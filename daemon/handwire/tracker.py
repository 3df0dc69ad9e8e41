"""Frame in, result out. It knows no thread, socket or clock."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Self

from numpy.typing import DTypeLike

from handwire.analysis.describe import describe
from handwire.errors import BackendFailedError, require
from handwire.estimators.backends import open_backend
from handwire.estimators.base import Detection, Hints, Options
from handwire.estimators.forests.settings import ColorSettings
from handwire.estimators.panel import Panel
from handwire.frame import Frame, Intrinsics
from handwire.models.store import GivenModels, ModelOrPath
from handwire.result import Result
from handwire.support.choices import BackendName, Method
from handwire.tracking.fusion import fuse
from handwire.tracking.tracks import Tracks
from handwire_kernels.arrays import Array
from handwire_kernels.backend import BackendFaultError, BackendUnavailableError

log = logging.getLogger(__name__)

ASSUMED_FPS = 30.0  # for bare arrays that come with no time


class Tracker:
    """Follows the hands of one stream. Make, use and close it on one thread.

    `model`, or each of a list, replaces the shipped model of its kind. `neighbours`, `decay` and
    `width` override the colour forests' own settings. `intrinsics` are those of bare depth arrays.
    """

    def __init__(
        self,
        model: ModelOrPath | Sequence[ModelOrPath] | None = None,
        *,
        backend: BackendName = "auto",
        method: Method = "default",
        smooth: bool = True,
        mirrored: bool = False,
        intrinsics: Intrinsics | None = None,
        min_confidence: float | None = None,
        neighbours: int | None = None,
        decay: float | None = None,
        width: int | None = None,
    ) -> None:
        self._options = Options(
            method, min_confidence=min_confidence, neighbours=neighbours, decay=decay, width=width
        )
        ColorSettings().overridden_by(self._options)  # refuses bad values now
        self._models = GivenModels(model)
        self._smooth, self._mirrored, self._intrinsics = smooth, mirrored, intrinsics
        self._may_fall_back, self._closed = backend == "auto", False
        self._open(backend)
        self.reset()

    def _open(self, backend_name: BackendName) -> None:
        backend, self.backend_note = open_backend(backend_name)
        self._panel = Panel(backend, self._options, self._models.of_kind)

    @property
    def backend_name(self) -> str:
        return self._panel.backend.name

    def frame_memory(self, shape: tuple[int, ...], dtype: DTypeLike = "uint8") -> Array:
        """Return an empty array from which a GPU reads frames with no extra copy."""
        return self._panel.backend.frame_memory(shape, dtype)

    def prepare(self, frame: Frame) -> Result:
        """Load and compile what frames like this one need, so that the first is not late."""
        result = self.process(frame)
        self.reset()
        return result

    def process(self, frame: Frame | Array, time_s: float | None = None) -> Result:
        """A bare array counts as the next frame of a video. `time_s` replaces a frame's time."""
        if not isinstance(frame, Frame):
            frame = self._next_frame(frame)
        if time_s is not None:
            frame = replace(frame, time_s=float(time_s))
        return self.process_batch([frame])[0]

    def process_batch(self, frames: Sequence[Frame]) -> list[Result]:
        """Return what `process` would for each in turn, sharing out the cores or the GPU."""
        require(not self._closed, "this tracker is closed")
        results: list[Result] = []
        while len(results) < len(frames):
            try:
                for _, alike in groupby(frames[len(results) :], lambda f: (f.size, *f.images)):
                    for result in self._run(list(alike)):
                        results.append(result)  # one by one: a fault may come in mid-batch
            except (BackendFaultError, BackendUnavailableError) as error:
                self._fall_back(error)
        return results

    def _run(self, frames: list[Frame]) -> Iterator[Result]:
        """The pipeline, for frames of one size and kind: estimators, fusion, tracks, analysis."""
        self._models.check_used([row.model for row in self._panel.rows_for(frames[0])], frames[0])
        estimators = self._panel.estimators_for(frames[0])
        names, bones = next(
            ((each.joint_names, each.bones) for each in estimators[::-1] if each.joint_names),
            ((), ()),
        )
        for frame, *scans in zip(frames, *(each.scan(frames) for each in estimators), strict=True):
            if frame.still:
                self._tracks.forget()
            last, width = self._tracks.just_before(frame.time_s), frame.size[0]
            found: list[Detection] = []
            for estimator, scan in zip(estimators, scans, strict=True):
                found = fuse(found, estimator.detect(frame, scan, Hints(last, found)), width)
            tracked = self._tracks.follow(found[: self._options.max_hands], width, frame.time_s)
            hands = [describe(each, frame, names, self._mirrored) for each in tracked]
            hands = [
                each for each in hands if each.confidence >= (self._options.min_confidence or 0)
            ]
            hands.sort(key=lambda hand: (hand.side, hand.id))
            self._next_index, self._origin_s = (
                frame.index + 1,
                frame.time_s - frame.index / ASSUMED_FPS,
            )
            yield Result(
                frame.index, frame.time_s, frame.size, hands, names, bones, frame.file_name
            )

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
        return Frame(image, index=index, time_s=time_s)

    def reset(self) -> None:
        """Start a new stream."""
        is_ours = self._options.method == "default"
        self._tracks = Tracks(smooth=self._smooth and is_ours, hold_sides=is_ours)
        self._next_index, self._origin_s = 0, 0.0  # these number and time bare arrays

    def continue_from(self, earlier: "Tracker") -> None:
        """Take over a stream, so that its hands keep their ids."""
        self._tracks.continue_from(earlier._tracks)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._panel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

"""Frame in, result out. It knows no thread, socket or clock."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from os import PathLike
from typing import Self

from numpy.typing import DTypeLike

from handwire.backends import open_backend
from handwire.choices import BackendName, Method
from handwire.color.context_pipeline import ContextPipeline
from handwire.color.forest_pipeline import ForestPipeline
from handwire.color.model import ColorModel
from handwire.color.settings import ColorSettings
from handwire.depth import gestures
from handwire.depth.model import PoseModel
from handwire.depth.pipeline import DepthPipeline
from handwire.depth.skeleton import Skeleton
from handwire.errors import BackendFailedError, require
from handwire.frame import Frame, Intrinsics
from handwire.models.store import Kind, Model, load_model, shipped_model
from handwire.result import Result, Sighting
from handwire.tracking.fusion import fuse
from handwire.tracking.tracks import Tracks
from handwire_kernels.arrays import Array
from handwire_kernels.backend import BackendFaultError, BackendUnavailableError

log = logging.getLogger(__name__)

ASSUMED_FPS = 30.0  # for bare arrays that come with no time

ModelOrPath = Model | str | PathLike[str]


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
        neighbours: int | None = None,
        decay: float | None = None,
        width: int | None = None,
    ) -> None:
        require(method in ("default", "paper"), f"no method {method!r}: use default or paper")
        self._overrides = {"neighbours": neighbours, "decay": decay, "width": width}
        ColorSettings().overridden(**self._overrides)  # refuses bad values now
        given = [model] if isinstance(model, Model | str | PathLike) else model or []
        loaded = (load_model(each) if isinstance(each, str | PathLike) else each for each in given)
        self._models = {each.KIND: each for each in loaded}
        self._model_name = model if isinstance(model, str | PathLike) else "this"
        self._method, self._smooth, self._mirrored = method, smooth, mirrored
        self._intrinsics = intrinsics
        self._backend, self.backend_note = open_backend(backend)
        self._may_fall_back = backend == "auto"
        self._closed = False
        self._next_index, self._is_new = 0, True
        self.reset()

    @cached_property
    def _color(self) -> ContextPipeline | ForestPipeline:
        model = self._model_of(ColorModel)
        model = replace(model, settings=model.settings.overridden(**self._overrides))
        if model.network and self._method == "default":
            return ContextPipeline(model, model.network, self._backend)
        return ForestPipeline(model, self._backend, self._method)

    @cached_property
    def _depth(self) -> DepthPipeline:
        return DepthPipeline(self._model_of(PoseModel), self._backend, self._method)

    def _model_of(self, kind: type[Kind]) -> Kind:
        given = self._models.get(kind.KIND)
        return given if isinstance(given, kind) else shipped_model(kind)

    @property
    def skeleton(self) -> Skeleton:
        return self._depth.model.skeleton

    @property
    def joint_names(self) -> tuple[str, ...]:
        return self.skeleton.names

    @property
    def backend_name(self) -> str:
        return self._backend.name

    def frame_memory(self, shape: tuple[int, ...], dtype: DTypeLike = "uint8") -> Array:
        """An empty array from which a GPU reads frames with no extra copy."""
        return self._backend.frame_memory(shape, dtype)

    def prepare(self, frame: Frame) -> None:
        """Load and compile what frames like this one need, so that the first is not late."""
        self.process(frame)
        self.reset()

    def process(self, frame: Frame | Array, time_s: float | None = None) -> Result:
        """A bare array counts as the next frame of a video, captured at `time_s`."""
        [result] = self.process_batch(
            [frame if isinstance(frame, Frame) else self._as_frame(frame, time_s)]
        )
        return result

    def process_batch(self, frames: Sequence[Frame]) -> list[Result]:
        """What `process` gives for each in turn, but colour frames share the cores or the GPU."""
        require(not self._closed, "this tracker is closed")
        try:
            sightings = self._sightings(frames)
        except (BackendFaultError, BackendUnavailableError) as error:
            self._fall_back(error)
            sightings = self._sightings(frames)
        return list(map(self._follow, frames, sightings))

    def _follow(self, frame: Frame, sightings: list[Sighting]) -> Result:
        self._next_index = frame.index + 1
        if frame.still:
            self._tracks.forget()
        hands = self._tracks.follow(sightings, frame.size[0], frame.time_s)
        joint_names = () if frame.depth_mm is None else self.joint_names
        for hand in hands:
            gestures.describe(hand, joint_names)
            if self._mirrored:
                hand.side = "left" if hand.side == "right" else "right"
        hands.sort(key=lambda hand: hand.side)
        return Result(frame.index, frame.time_s, frame.size, hands, joint_names)

    def _fall_back(self, error: Exception) -> None:
        if not self._may_fall_back:
            raise BackendFailedError(f"the cuda back end failed: {error}") from error
        self._release_backend()
        self._backend, _ = open_backend("cpu")
        self.backend_note = f"back end: cpu, because cuda failed: {error}"
        log.warning("%s", self.backend_note)

    def _as_frame(self, image: Array, time_s: float | None) -> Frame:
        index = self._next_index
        time_s = index / ASSUMED_FPS if time_s is None else float(time_s)
        if getattr(image, "ndim", 0) == 2:
            return Frame(depth_mm=image, intrinsics=self._intrinsics, index=index, time_s=time_s)
        return Frame(image, index=index, time_s=time_s)

    def _sightings(self, frames: Sequence[Frame]) -> list[list[Sighting]]:
        found = []
        for (size, kinds), alike in groupby(
            frames, lambda frame: (frame.size, tuple(frame.images))
        ):
            self._check_model(kinds)
            group = list(alike)
            masks: list[list[Sighting]] = [[] for _ in group]
            if "color" in kinds:
                are_new = [self._is_new or group[0].still, *(each.still for each in group[1:])]
                masks = self._color.batch_sightings([f.images["color"] for f in group], are_new)
            for frame, mask in zip(group, masks, strict=True):
                skeletons = []
                if frame.depth_mm is not None and frame.intrinsics:
                    skeletons = self._depth.sightings(frame.depth_mm, frame.intrinsics)
                found.append(fuse(mask, skeletons, size[0]))
            self._is_new = False
        return found

    def _check_model(self, images: tuple[str, ...]) -> None:
        if len(self._models) == len(images) == 1:
            wanted, source = (ColorModel, "colour") if "color" in images else (PoseModel, "depth")
            [kind] = self._models
            require(
                kind == wanted.KIND,
                f"{self._model_name} is a {kind} model, but the source is {source}",
            )

    def reset(self) -> None:
        """Start a new stream."""
        is_ours = self._method == "default"
        self._tracks = Tracks(smooth=self._smooth and is_ours, hold_sides=is_ours)
        self._next_index = 0
        self._is_new = True

    def continue_from(self, earlier: "Tracker") -> None:
        """Take over a stream, so that its hands keep their ids."""
        self._tracks.continue_from(earlier._tracks)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._release_backend()

    def _release_backend(self) -> None:
        # The pipelines' GPU resources go while the context is current.
        for pipeline in ("_color", "_depth"):
            vars(self).pop(pipeline, None)
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

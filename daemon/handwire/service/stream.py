"""One source's capture thread and worker."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from handwire.errors import HandwireError, one_line
from handwire.estimators.arrays import Model
from handwire.models.store import load_model
from handwire.service.capture import Capture
from handwire.service.stage import Stage
from handwire.service.worker import Station, Worker
from handwire.settings import StreamSettings
from handwire.sources.address import locate
from handwire.sources.base import LiveSource
from handwire_client import protocol

log = logging.getLogger(__name__)

LIVE_TOLERANCE = 10  # a camera gives another frame soon; a file's frame would be lost for good
COMPILING_SHARE = 0.2  # of the time spent preparing that counts towards a hang
MODEL_KINDS = {"color": "color", "depth_mm": "pose"}  # by the image that it reads


@dataclass(frozen=True)
class Recipe:
    """Settings with their models loaded, so that the files may go."""

    settings: StreamSettings
    models: dict[str, tuple[str, Model]]  # by kind, with the file's name

    @classmethod
    def load(cls, settings: StreamSettings) -> Self:
        recipe = cls(settings, {})
        for path in settings.model:
            recipe = recipe.with_model(path, load_model(path))
        return recipe

    def with_model(self, path: Path, model: Model) -> Self:
        name = path.name.encode(errors="replace").decode()
        return type(self)(self.settings, self.models | {model.KIND: (name, model)})


class Stream:
    """Making one opens its files and starts to prepare; nothing plays until `begin`."""

    def __init__(self, name: str, settings: StreamSettings, stage: Stage) -> None:
        self.name, self.recipe, self._stage = name, Recipe.load(settings), stage
        self.error: Exception | None = None
        self.is_done = False
        self._stop, self._changing = threading.Event(), threading.Lock()
        source = settings.open(stage.publisher.endpoint)
        self._kind = locate(settings.source).kind
        self._capture = Capture(name, source, stage, self._stop)
        tolerance = LIVE_TOLERANCE if isinstance(source, LiveSource) else 0
        self._station = Station(name, stage, self._capture.ring, self._fail, tolerance)
        self.worker = self._hire(self.recipe)
        self._thread = threading.Thread(target=self._run, name=f"handwire {name}", daemon=True)

    def begin(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        self._capture.ring.close()
        self.worker.retire()

    def join(self, timeout_s: float) -> None:
        (self._thread if self._thread.ident else self.worker.thread).join(max(timeout_s, 0))

    def model_kinds(self) -> list[str]:
        return [MODEL_KINDS[image] for image in self._capture.sample.images]

    @contextmanager
    def changing_to(self, recipe: Recipe) -> Iterator[None]:
        """Entering prepares a new worker beside the old. Leaving hands over, unless by an error."""
        self._capture.keeps_all = True  # preparing takes a core, which may slow the old worker
        successor = self._hire(recipe)
        try:
            successor.prepared.result()
            yield
            with self._changing:
                if not self._capture.ring.is_closed:
                    earlier, self.worker, self.recipe = self.worker, successor, recipe
                    successor.begin(earlier)
            if self.worker is successor:
                earlier.thread.join()
        finally:
            if self.worker is not successor:
                successor.retire()
            self._capture.keeps_all = False

    def longest_wait(self) -> tuple[float, str]:
        return max(
            (self._station.busy.duration_s(), f"the worker of {self.name}"),
            (self.worker.preparing.duration_s() * COMPILING_SHARE, f"the start of {self.name}"),
            (self._capture.busy.duration_s(), f"the source of {self.name}"),
        )

    def report(self) -> dict[str, Any]:
        capture, station = self._capture, self._station
        frame = capture.sample if capture.has_real_sample else None
        is_waiting = self.worker.prepared.done() and not self._stage.start.is_set()
        models = {kind: name for kind, (name, _) in self.recipe.models.items()}
        return {
            "state": "waiting" if is_waiting else capture.state,
            "error": capture.problem or None,
            "source": self._kind,
            "mirrored": self.recipe.settings.mirrored,
            "idle": capture.is_idle,
            "frames": station.results.count,
            "dropped": capture.ring.dropped,
            "errors": station.errors,
            "fps": station.results.per_s(),
            "source_fps": capture.rate.per_s(),
            "latency_ms": station.latencies.percentiles_ms(),
            "width": frame and frame.size[0],
            "height": frame and frame.size[1],
            "intrinsics": frame and frame.intrinsics,
            "models": {kind: models.get(kind, "shipped") for kind in self.model_kinds()},
            **self.worker.description,
        }

    def _hire(self, recipe: Recipe) -> Worker:
        models = [model for _, model in recipe.models.values()]
        return Worker(self._station, partial(recipe.settings.tracker, models), self._capture.sample)

    def _fail(self, error: Exception) -> None:
        if not isinstance(error, HandwireError):
            log.error("%s has met a fault in handwire", self.name, exc_info=error)
            error = HandwireError(f"{self.name}: {error!r}")
        self.error = self.error or error
        self._stop.set()
        self._capture.ring.close()

    def _run(self) -> None:
        try:
            self.worker.begin()
            self._capture.run()
        except Exception as error:
            self._fail(error)
        with self._changing:
            self._capture.ring.close()
        self.worker.thread.join()
        self._capture.state = "failed" if self.error else "ended"
        self._capture.problem = one_line(self.error or "")
        report = self.report()
        ending = {key: report[key] for key in ("state", "frames", "dropped", "error")}
        ending["finished"] = bool(self.error) or not self._stop.is_set()
        if ending["frames"]:
            summary = "%s %s: %d frames, %d dropped"
            log.info(summary, self.name, ending["state"], ending["frames"], ending["dropped"])
        self._stage.publisher.send(protocol.STATUS, self.name, ending)
        self.is_done = True

"""The thread that owns a stream's tracker, and the loop that it runs."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Self

from handwire.cold_start import compile_on_spare_cores
from handwire.errors import BackendFailedError
from handwire.estimators.arrays import Model
from handwire.frame import Frame
from handwire.models.store import load_model
from handwire.result import Result
from handwire.service.events import EventSender
from handwire.service.producer import Shared
from handwire.service.ring import Ring
from handwire.service.vitals import Busy, Latencies, Rate
from handwire.settings import StreamSettings
from handwire.tracker import Tracker
from handwire_client import protocol

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    """A stream's settings with their models loaded, so that the files may go."""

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

    def with_shipped(self, kind: str | None) -> Self:
        """Return it with the shipped model of that kind, or of every kind."""
        kept = {each: model for each, model in self.models.items() if kind not in (None, each)}
        return type(self)(self.settings, kept)


class Worker:
    """A thread that makes a tracker, lends it to one job, and closes it.

    A tracker must stay on one thread because its GPU context does.
    """

    def __init__(self, name: str, recipe: Recipe, sample: Frame) -> None:
        self.recipe = recipe
        self.prepared: Future[Tracker] = Future()
        self.preparing = Busy()
        self.description: dict[str, Any] = {"backend": None, "joint_names": [], "bones": []}
        self._jobs: SimpleQueue[Callable[[Tracker], None]] = SimpleQueue()
        # A daemon, since one that is compiling kernels cannot be interrupted.
        self.thread = threading.Thread(
            target=self._run, args=(sample,), name=f"handwire {name}", daemon=True
        )
        self.thread.start()

    def begin(self, job: Callable[[Tracker], None]) -> None:
        self._jobs.put(job)

    def dismiss(self) -> None:
        """End the thread if it has not been given a job."""
        self._jobs.put(lambda tracker: None)

    def _run(self, sample: Frame) -> None:
        models = [model for _, model in self.recipe.models.values()]
        try:
            compile_on_spare_cores(sample)
            with self.recipe.settings.tracker(models) as tracker:
                with self.preparing:
                    self.description = _describe(tracker, tracker.prepare(sample))
                self.prepared.set_result(tracker)
                self._jobs.get()(tracker)
        except Exception as error:
            if self.prepared.done():
                log.warning("a tracker did not close: %r", error)
            else:
                self.prepared.set_exception(error)


class TrackingLoop:
    """Tracks a ring's frames and publishes the results. Its figures outlast any one tracker.

    Up to `tolerance` frames in a row may raise an exception.
    """

    def __init__(
        self, name: str, shared: Shared, ring: Ring, events: EventSender, tolerance: int
    ) -> None:
        self._events = events
        self._name, self._shared, self._ring, self._tolerance = name, shared, ring, tolerance
        self.results, self.latencies, self.busy = Rate(), Latencies(), Busy()
        self.errors = 0
        self.description: dict[str, Any] = {}  # of the tracker, as of the last frame

    def run(self, tracker: Tracker) -> None:
        """Return once the ring is closed and empty, or interrupted."""
        failures = 0
        while frame := self._ring.take(tracker.frame_memory):
            try:
                self._publish(tracker, frame)
                failures = 0
            except Exception as error:
                self.errors, failures = self.errors + 1, failures + 1
                if failures > self._tolerance or isinstance(error, BackendFailedError):
                    raise
                log.warning("%s: frame %d was skipped: %r", self._name, frame.index, error)

    def _publish(self, tracker: Tracker, frame: Frame) -> None:
        name, publisher = self._name, self._shared.publisher
        if self._events.take_closing():
            tracker.finish()  # subscribers were told that the hands left, so they must enter again
        with self.busy:
            result = tracker.process(frame)
        self._events.send(result.events, result.frame, result.time)
        header = {"frame": result.frame, "time": result.time}
        for kind, topic in protocol.FRAME_TOPICS.items():
            is_allowed = self._shared.settings.publish_frames or not topic.has_images
            if kind == protocol.HANDS or (is_allowed and publisher.wants(kind, name)):
                publisher.send(kind, name, header | topic.body(result, frame))
            if kind == protocol.HANDS:
                self.latencies.add(time.monotonic() - self._ring.arrived_s)
                self.results.tick()
                publisher.update()  # whoever has just had their first result gets the rest too
        self.description = _describe(tracker, result)


def _describe(tracker: Tracker, result: Result) -> dict[str, Any]:
    return {
        "backend": tracker.backend_name,
        "joint_names": result.joint_names,
        "bones": result.bones,
    }

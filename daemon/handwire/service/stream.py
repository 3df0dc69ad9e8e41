"""One source's capture thread and worker."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from handwire.errors import HandwireError, one_line
from handwire.models.store import kinds_for
from handwire.service.capture import Capture
from handwire.service.producer import Shared
from handwire.service.worker import Recipe, TrackingLoop, Worker
from handwire.settings import StreamSettings
from handwire.sources.address import locate
from handwire.sources.base import LiveSource
from handwire.tracker import Tracker
from handwire_client import protocol

log = logging.getLogger(__name__)

LIVE_TOLERANCE = 10  # a camera gives another frame soon; a file's frame would be lost for good
COMPILING_SHARE = 0.2  # of the time spent preparing that counts towards a hang


class Stream:
    """Making one opens its files and starts to prepare; nothing plays until `begin`."""

    def __init__(self, name: str, settings: StreamSettings, shared: Shared) -> None:
        self.name, self._shared, recipe = name, shared, Recipe.load(settings)
        self.error: Exception | None = None
        self.is_done = False
        self._stop, self._changing = threading.Event(), threading.Lock()
        source = settings.open(shared.publisher.endpoint)
        self._kind = locate(settings.source).kind
        self._capture = Capture(name, source, shared, self._stop)
        self._ring = self._capture.ring
        tolerance = LIVE_TOLERANCE if isinstance(source, LiveSource) else 0
        self._loop = TrackingLoop(name, shared, self._ring, self._capture.events, tolerance)
        self.worker = Worker(name, recipe, self._capture.sample)
        self._thread = threading.Thread(target=self._run, name=f"handwire {name}", daemon=True)

    @property
    def has_ended(self) -> bool:
        """No more frames will come, though the last may still be in the worker."""
        return self._ring.is_closed

    def begin(self) -> None:
        self.worker.begin(self._track)
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        self._ring.close()
        self._ring.interrupt()
        self.worker.dismiss()

    def join(self, timeout_s: float) -> None:
        (self._thread if self._thread.ident else self.worker.thread).join(max(timeout_s, 0))

    def model_kinds(self) -> list[str]:
        return kinds_for(self._capture.sample)

    @contextmanager
    def preparing(self, recipe: Recipe) -> Iterator[Worker]:
        """Prepare a new worker beside the old. It is dismissed unless `hand_over` takes it."""
        self._capture.keeps_all = True  # preparing takes a core, which may slow the old worker
        successor = Worker(self.name, recipe, self._capture.sample)
        try:
            successor.prepared.result()
            yield successor
        finally:
            successor.dismiss()
            self._capture.keeps_all = False

    def hand_over(self, successor: Worker) -> bool:
        """Give the ring and the tracks to a prepared worker. Return False if it is too late."""
        with self._changing:
            if self.has_ended:
                return False
            self._ring.interrupt()
            self.worker.thread.join()
            if self._stop.is_set():
                return False
            successor.prepared.result().continue_from(self.worker.prepared.result())
            self.worker, self._loop.description = successor, {}
            successor.begin(self._track)
            return True

    def longest_wait(self) -> tuple[float, str]:
        return max(
            (self._loop.busy.duration_s(), f"the worker of {self.name}"),
            (self.worker.preparing.duration_s() * COMPILING_SHARE, f"the start of {self.name}"),
            (self._capture.busy.duration_s(), f"the source of {self.name}"),
        )

    def report(self) -> dict[str, Any]:
        capture, loop, worker = self._capture, self._loop, self.worker
        frame = capture.sample if capture.has_real_sample else None
        is_waiting = worker.prepared.done() and not self._shared.start.is_set()
        models = {kind: name for kind, (name, _) in worker.recipe.models.items()}
        return {
            "state": "waiting" if is_waiting else capture.state,
            "error": capture.problem or None,
            "source": self._kind,
            "mirrored": worker.recipe.settings.mirrored,
            "rotate": worker.recipe.settings.rotate,
            "idle": capture.is_idle,
            "frames": loop.results.count,
            "dropped": self._ring.dropped,
            "errors": loop.errors,
            "events": capture.events.sent,
            "fps": loop.results.per_s(),
            "source_fps": capture.rate.per_s(),
            "latency_ms": loop.latencies.percentiles_ms(),
            "width": frame and frame.size[0],
            "height": frame and frame.size[1],
            "intrinsics": frame and frame.intrinsics,
            "models": {kind: models.get(kind, "shipped") for kind in self.model_kinds()},
            **(loop.description or worker.description),
        }

    def _track(self, tracker: Tracker) -> None:
        try:
            self._loop.run(tracker)
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        if not isinstance(error, HandwireError):
            log.error("%s has met a fault in handwire", self.name, exc_info=error)
            error = HandwireError(f"{self.name}: {error!r}")
        self.error = self.error or error
        self._stop.set()
        self._ring.close()

    def _run(self) -> None:
        try:
            self._capture.run()
        except Exception as error:
            with self._changing:  # or a hand-over would leave the last good frames behind
                self._fail(error)
        with self._changing:
            self._ring.close()
        self.worker.thread.join()
        self._capture.events.close()
        self._capture.state = "failed" if self.error else "ended"
        self._capture.problem = one_line(self.error or "")
        report = self.report()
        ending = {key: report[key] for key in ("state", "frames", "dropped", "error")}
        ending["finished"] = bool(self.error) or not self._stop.is_set()
        if ending["frames"]:
            summary = "%s %s: %d frames, %d dropped"
            log.info(summary, self.name, ending["state"], ending["frames"], ending["dropped"])
        self._shared.publisher.send(protocol.STATUS, self.name, ending)
        self.is_done = True

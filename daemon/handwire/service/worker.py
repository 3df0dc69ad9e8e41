"""A thread that owns one tracker, and with it a GPU context, from start to end."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from handwire.errors import BackendFailedError
from handwire.frame import Frame
from handwire.result import Result
from handwire.service.ring import Ring
from handwire.service.stage import Stage
from handwire.service.vitals import Busy, Latencies, Rate
from handwire.tracker import Tracker
from handwire_client import protocol

log = logging.getLogger(__name__)


@dataclass
class Station:
    """What a stream's workers pass on to each other."""

    name: str
    stage: Stage
    ring: Ring
    fail: Callable[[Exception], None]
    tolerance: int  # frames in a row that may raise
    errors: int = 0
    results: Rate = field(default_factory=Rate)
    latencies: Latencies = field(default_factory=Latencies)
    busy: Busy = field(default_factory=Busy)


class Worker:
    """It prepares at once, and then waits to be told to `begin` or to `retire`."""

    def __init__(
        self, station: Station, make_tracker: Callable[[], Tracker], sample: Frame
    ) -> None:
        self._station = station
        self.prepared: Future[Tracker] = Future()
        self.preparing = Busy()
        self.description: dict[str, Any] = {"backend": None, "joint_names": [], "bones": []}
        self._told, self._is_retired = threading.Event(), False
        self._earlier: Worker | None = None
        # A daemon, since one that is compiling kernels cannot be interrupted.
        self.thread = threading.Thread(
            target=self._run,
            args=(make_tracker, sample),
            name=f"handwire {station.name}",
            daemon=True,
        )
        self.thread.start()

    def begin(self, earlier: "Worker | None" = None) -> None:
        self._earlier = earlier
        self._told.set()

    def retire(self) -> None:
        self._is_retired = True
        self._told.set()
        self._station.ring.wake()

    def _run(self, make_tracker: Callable[[], Tracker], sample: Frame) -> None:
        try:
            with make_tracker() as tracker:
                with self.preparing:
                    self._describe(tracker, tracker.prepare(sample))
                self.prepared.set_result(tracker)
                self._told.wait()
                self._take_over(tracker)
                self._work(tracker)
        except Exception as error:
            if self.prepared.done():
                self._station.fail(error)
            else:
                self.prepared.set_exception(error)

    def _take_over(self, tracker: Tracker) -> None:
        earlier, self._earlier = self._earlier, None
        if earlier:
            earlier.retire()
            earlier.thread.join()
            tracker.continue_from(earlier.prepared.result())

    def _work(self, tracker: Tracker) -> None:
        station, failures = self._station, 0
        while frame := station.ring.take(unless=lambda: self._is_retired):
            try:
                self._publish(tracker, frame)
                failures = 0
            except Exception as error:
                station.errors, failures = station.errors + 1, failures + 1
                if failures > station.tolerance or isinstance(error, BackendFailedError):
                    raise
                log.warning("%s: frame %d was skipped: %r", station.name, frame.index, error)

    def _publish(self, tracker: Tracker, frame: Frame) -> None:
        station = self._station
        name, publisher = station.name, station.stage.publisher
        with station.busy:
            result = tracker.process(frame)
            body = result.to_dict()
        publisher.send(protocol.HANDS, name, body)
        station.latencies.add(time.monotonic() - station.ring.arrived_s)
        station.results.tick()
        publisher.update()  # whoever has just had their first result gets its mask too
        if publisher.wants(protocol.MASKS, name):
            header = {"frame": result.frame, "time": result.time}
            publisher.send(protocol.MASKS, name, header | protocol.encode_mask(result.mask))
        if station.stage.settings.publish_frames and publisher.wants(protocol.FRAMES, name):
            publisher.send(protocol.FRAMES, name, frame.to_body())
        self._describe(tracker, result)

    def _describe(self, tracker: Tracker, result: Result) -> None:
        self.description = {
            "backend": tracker.backend_name,
            "joint_names": result.joint_names,
            "bones": result.bones,
        }

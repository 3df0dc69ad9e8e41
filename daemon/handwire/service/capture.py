"""Brings a source's frames to the ring. A live source is opened again whenever it is lost."""

import logging
import threading
import time
from contextlib import closing
from typing import Any

from handwire.errors import HandwireError, one_line
from handwire.frame import Frame
from handwire.service.events import EventSender
from handwire.service.producer import Shared
from handwire.service.ring import Ring
from handwire.service.vitals import Busy, Rate
from handwire.sources import Source
from handwire.sources.base import STALL_S, FileSource, LiveSource, SourceStalledError
from handwire.support.clock import Pace
from handwire_client import protocol

log = logging.getLogger(__name__)

FIRST_RETRY_S, LAST_RETRY_S = 0.05, 0.5


class Capture:
    def __init__(self, name: str, source: Source, shared: Shared, stop: threading.Event) -> None:
        self._name, self._source, self._shared, self._stop = name, source, shared, stop
        self.ring, self.busy, self.rate = Ring(), Busy(), Rate()
        self.sample = source.sample if isinstance(source, FileSource) else source.likely_frame
        self.has_real_sample = isinstance(source, FileSource)
        self.state, self.problem = "starting", ""
        self.is_idle = False
        self.keeps_all = False  # while another worker takes over
        self.events = EventSender(shared.publisher, name)
        self._next_index = 0

    def run(self) -> None:
        if isinstance(self._source, FileSource):
            self._play(self._source)
            return
        retry_s = FIRST_RETRY_S
        while not self._stop.is_set():
            arrived = self.rate.count
            try:
                self._watch(self._source)
            except Exception as error:
                state = "stalled" if isinstance(error, SourceStalledError) else "absent"
                problem = error if isinstance(error, HandwireError) else repr(error)
                self._announce(state, f"{self._source.label}: {problem}")
            has_worked = self.rate.count > arrived + 1
            retry_s = FIRST_RETRY_S if has_worked else min(2 * retry_s, LAST_RETRY_S)
            self._stop.wait(retry_s)

    def _play(self, source: FileSource) -> None:
        self.state = "running"
        pace = Pace(self._shared.settings.speed, self._stop, source.period_s)
        with closing(source.frames(loop=self._shared.settings.loop)) as frames:
            for frame in self.busy.around_each(frames):
                pace.wait_until(frame.time_s)
                if self._stop.is_set():
                    return
                self.rate.tick()
                self._put(frame)

    def _watch(self, source: LiveSource) -> None:
        heard_s, publisher = time.monotonic(), self._shared.publisher
        with closing(source.arrivals()) as arrivals:
            for arrival in self.busy.around_each(arrivals):
                if self._stop.is_set():
                    return
                if not arrival:
                    if time.monotonic() - heard_s > STALL_S and self.state != "absent":
                        state = "absent" if self.state == "starting" else "stalled"
                        self._announce(state, f"{source.label}: no frames are coming")
                    continue
                self.rate.tick()
                self.is_idle = not any(
                    publisher.wants(kind, self._name)
                    for kind in (*protocol.FRAME_TOPICS, protocol.EVENTS)
                )
                # Even with nobody listening, one frame shows that the source works.
                if not self.is_idle or self.state != "running":
                    with self.busy:
                        frame = source.decode(arrival, self._next_index)
                    if frame:
                        self._note_live(frame)
                        self._put(frame)
                self._next_index += self.has_real_sample
                heard_s = time.monotonic()

    def _note_live(self, frame: Frame) -> None:
        if self.state != "running" or _looks(frame) != _looks(self.sample):
            self.sample, self.has_real_sample = frame, True
            self._announce("running", "", width=frame.size[0], height=frame.size[1])

    def _put(self, frame: Frame) -> None:
        # A newer still is no substitute for an older one.
        self.ring.put(
            frame, keep=self._shared.settings.every_frame or frame.still or self.keeps_all
        )

    def _announce(self, state: str, problem: str, **size: int) -> None:
        problem = one_line(problem)
        if size or (state, problem) != (self.state, self.problem):
            self.state, self.problem = state, problem
            detail = problem or "{width}x{height}".format(**size)
            log.log(
                logging.INFO if size else logging.WARNING, "%s %s: %s", self._name, state, detail
            )
            body = {"state": state, "error": problem or None, **size}
            if not size:
                self.events.close()
            self._shared.publisher.send(protocol.STATUS, self._name, body)


def _looks(frame: Frame) -> tuple[Any, ...]:
    return frame.size, list(frame.images), frame.intrinsics

"""The two kinds of source: one waits for its reader, and the other does not."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from functools import cached_property

from handwire.errors import HandwireError, about
from handwire.frame import Frame, Intrinsics
from handwire.sources.address import Address
from handwire.sources.cameras import CameraPoses
from handwire.support.clock import Timeline

log = logging.getLogger(__name__)

STALL_S = 2.0  # without a frame, after which a live source is opened anew
WAIT_S = 0.2  # how long a live source waits for a frame before it yields
MAX_OFF_CENTRE = 0.075  # of the picture's size; a lens's centre lies within a few percent

# Decodes the frame that has just come, or gives None if it is damaged. It is called only for
# frames that somebody wants, and before the next is asked for.
Arrival = Callable[[], Frame | None]


class SourceStalledError(HandwireError):
    def __init__(self, message: str = f"no frame for {STALL_S:g} s") -> None:
        super().__init__(message)


class _Source:
    label: str  # for messages
    clock: str  # that its times are on, unless a frame names its own
    start_time: float | None = None
    poses: CameraPoses | None = None
    intrinsics: Intrinsics | None = None  # the user's, for frames that bring none of their own
    _has_warned = False

    def _finished(self, frame: Frame, index: int, time_s: float) -> Frame:
        return replace(
            frame,
            index=index,
            time_s=time_s,
            intrinsics=self._intrinsics_for(frame),
            clock=frame.clock or self.clock,
            start_time=self.start_time,
            camera_to_world=self.poses.at(time_s) if self.poses else frame.camera_to_world,
        )

    def _intrinsics_for(self, frame: Frame) -> Intrinsics | None:
        """Return the frame's own intrinsics, or else the user's if they fit this picture."""
        if frame.intrinsics or not self.intrinsics:
            return frame.intrinsics
        (width, height), (_, _, cx, cy) = frame.size, self.intrinsics
        if max(abs(cx / width - 0.5), abs(cy / height - 0.5)) <= MAX_OFF_CENTRE:
            return self.intrinsics
        if not self._has_warned:
            self._has_warned = True
            note = "%s: the intrinsics are not used, as %g,%g is not the centre of a %dx%d picture"
            log.warning(note, self.label, cx, cy, width, height)
        return None


class FileSource(_Source, ABC):
    clock = "file"
    frame_count: int | None = None  # for progress only: a container's count can be off
    period_s = 0.0  # between frames, if the user chose it

    @abstractmethod
    def read(self) -> Generator[Frame, None, None]:
        """Yield the frames from the start, with the file's own timestamps."""

    def frames(self, *, loop: bool = False) -> Generator[Frame, None, None]:
        """Yield the frames from the start. Times only rise, from lap to lap too."""
        timeline, first_index, index = Timeline(), 0, -1
        while True:
            with closing(self.read()) as frames:
                for frame in frames:
                    index, time_s = first_index + frame.index, timeline.place(frame.time_s)
                    yield self._finished(frame, index, time_s)
            if not loop or index < first_index:
                return
            first_index = index + 1
            timeline.cut()

    @cached_property
    def sample(self) -> Frame:
        """The first frame."""
        with closing(self.frames()) as frames:
            if not (first := next(frames, None)):
                raise HandwireError(f"{self.label}: it has no frames")
        return first


class LiveSource(_Source, ABC):
    """Making one touches no device, so it may be absent."""

    clock = "unix"

    def __init__(self, address: Address) -> None:
        self.address, self.label = address, address.label
        self._timeline, self._placed_s = Timeline(), time.monotonic()

    @abstractmethod
    def arrivals(self) -> Generator[Arrival | None, None, None]:
        """Connect and yield arrivals, or None for a short silence, until a `HandwireError`."""

    @cached_property
    def likely_frame(self) -> Frame:
        """A frame like those to come, so that kernels can be ready before the camera is."""
        return Frame.blank(color=True, depth=False)

    def decode(self, arrival: Arrival, index: int) -> Frame | None:
        """Return the frame, unless it is damaged. Times only rise, across connections too."""
        if not (frame := arrival()):
            return None
        now_s = time.monotonic()
        time_s = self._timeline.place(frame.time_s, now_s - self._placed_s)
        self._placed_s = now_s
        return self._finished(frame, index, time_s)

    def frames(self) -> Generator[Frame, None, None]:
        """Yield the newest frame each time, however slow the reader is."""
        newest: deque[Frame | Exception] = deque(maxlen=1)
        changed, stop = threading.Condition(), threading.Event()

        def offer(item: Frame | Exception) -> None:
            with changed:
                newest.append(item)
                changed.notify()

        def read() -> None:
            index = 0
            try:
                with about(self.label), closing(self.arrivals()) as arrivals:
                    for arrival in arrivals:
                        if stop.is_set():
                            return
                        if arrival and (frame := self.decode(arrival, index)):
                            offer(frame)
                            index += 1
            except Exception as error:
                offer(error)

        reader = threading.Thread(target=read, name="handwire camera", daemon=True)
        reader.start()
        try:
            while True:
                with changed:
                    changed.wait_for(lambda: newest)
                    item = newest.pop()
                if isinstance(item, Exception):
                    raise item
                yield item
        finally:
            stop.set()
            reader.join(STALL_S)


def until_stalled(
    wait: Callable[[], Arrival | None], first_s: float = STALL_S
) -> Generator[Arrival | None, None, None]:
    """Yield what `wait` gives, until it has given None for too long. The start gets `first_s`."""
    deadline_s = time.monotonic() + first_s
    while (arrival := wait()) or time.monotonic() < deadline_s:
        yield arrival
        if arrival:
            deadline_s = time.monotonic() + STALL_S
    raise SourceStalledError

"""The two kinds of source: one waits for its reader, and the other does not."""

import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from functools import cached_property

from handwire.errors import HandwireError, about
from handwire.frame import Frame
from handwire.sources.address import Address

STALL_S = 2.0  # without a frame, after which a live source is opened anew
WAIT_S = 0.2  # how long a live source waits for a frame before it yields

# Decodes the frame that has just come, or gives None if it is damaged. It is called only for
# frames that somebody wants, and before the next is asked for.
Arrival = Callable[[], Frame | None]


class SourceStalledError(HandwireError):
    def __init__(self, message: str = f"no frame for {STALL_S:g} s") -> None:
        super().__init__(message)


class FileSource(ABC):
    frame_count: int | None = None  # for progress only: a container's count can be off

    @abstractmethod
    def frames(self) -> Generator[Frame, None, None]:
        """From the start, as fast as they are asked for."""

    def _take_sample(self, label: object) -> None:
        """Opening a file checks it, so that a bad one fails before anything starts."""
        with closing(self.frames()) as frames:
            if not (first := next(frames, None)):
                raise HandwireError(f"{label}: it has no frames")
        self.sample = first


class LiveSource(ABC):
    """Making one touches no device, so it may be absent."""

    def __init__(self, address: Address) -> None:
        self.address = address

    @abstractmethod
    def arrivals(self) -> Generator[Arrival | None, None, None]:
        """One connection, until a `HandwireError` ends it. None says that nothing has come yet."""

    @cached_property
    def likely_frame(self) -> Frame:
        """Like those to come, so that kernels are ready before the camera is."""
        return Frame.blank(color=True, depth=False)

    def frames(self) -> Generator[Frame, None, None]:
        """Always the newest, however slow the reader."""
        newest: deque[Frame | Exception] = deque(maxlen=1)
        changed, stop = threading.Condition(), threading.Event()

        def offer(item: Frame | Exception) -> None:
            with changed:
                newest.append(item)
                changed.notify()

        def read() -> None:
            index = 0
            try:
                with about(self.address.label), closing(self.arrivals()) as arrivals:
                    for arrival in arrivals:
                        if stop.is_set():
                            return
                        if arrival and (frame := arrival()):
                            offer(frame.numbered(index))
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
    """`wait` gives None after a short silence. A camera gets `first_s` to start."""
    deadline_s = time.monotonic() + first_s
    while (arrival := wait()) or time.monotonic() < deadline_s:
        yield arrival
        if arrival:
            deadline_s = time.monotonic() + STALL_S
    raise SourceStalledError

"""Hands frames from one capture thread to one worker."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import DTypeLike

from handwire.frame import Frame
from handwire_kernels.arrays import Array

SLOTS = 4


Allocate = Callable[[tuple[int, ...], DTypeLike], Array]


@dataclass
class _Slot:
    images: dict[str, Array] = field(default_factory=dict)
    is_from_reader: bool = False  # the reader has allocated its memory

    def fill(self, frame: Frame) -> Frame:
        """Return a copy of the frame whose images lie in this slot."""
        shapes = {name: image.shape for name, image in frame.images.items()}
        if shapes != {name: image.shape for name, image in self.images.items()}:
            self.images, self.is_from_reader = _like(frame.images, np.empty), False
        for name, image in frame.images.items():
            np.copyto(self.images[name], image)
        return replace(frame, **cast(dict[str, Any], self.images))


class _Waiting(NamedTuple):
    slot: _Slot
    frame: Frame
    arrived_s: float
    is_kept: bool


class Ring:
    """A slot is free, being written, waiting or being read, never two at once: no frame tears.

    Once a slot has been read, it gets its memory from the reader, which on a GPU pins it. That
    happens again only when the frames change size.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._free: list[_Slot] = [_Slot() for _ in range(SLOTS)]
        self._waiting: deque[_Waiting] = deque()
        self._reading: _Slot | None = None
        self.arrived_s = 0.0  # of the frame being read, on the monotonic clock
        self.is_closed = self._is_interrupted = False
        self.dropped = 0

    def put(self, frame: Frame, *, keep: bool) -> None:
        """Copy a frame in. It replaces any that waits, unless that one was put with `keep`."""
        arrived_s = time.monotonic()
        with self._changed:
            if not self._free:
                self._drop_stale()
            self._changed.wait_for(lambda: self._free or self.is_closed)
            if self.is_closed:
                return
            slot = self._free.pop()
        stored = _Waiting(slot, slot.fill(frame), arrived_s, keep)
        with self._changed:
            if not keep:
                self._drop_stale()
            self._waiting.append(stored)
            self._changed.notify_all()

    def _drop_stale(self) -> None:
        if self._waiting and not self._waiting[-1].is_kept:
            self._free.append(self._waiting.pop().slot)
            self.dropped += 1

    def take(self, allocate: Allocate = np.empty) -> Frame | None:
        """Wait for the next frame, which is valid until the next call.

        Return None once the ring is closed and empty, or after `interrupt`.
        """
        if (slot := self._reading) and not slot.is_from_reader:
            slot.images, slot.is_from_reader = _like(slot.images, allocate), True
        frame = None
        with self._changed:
            if self._reading:
                self._free.append(self._reading)
                self._reading = None
                self._changed.notify_all()
            self._changed.wait_for(lambda: self._waiting or self.is_closed or self._is_interrupted)
            if self._waiting and not self._is_interrupted:
                self._reading, frame, self.arrived_s, _ = self._waiting.popleft()
            self._is_interrupted = False
            return frame

    def interrupt(self) -> None:
        """Make `take` return None once. The frames that wait are left for the next reader."""
        with self._changed:
            self._is_interrupted = True
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self.is_closed = True
            self._changed.notify_all()


def _like(images: dict[str, Array], allocate: Allocate) -> dict[str, Array]:
    return {name: allocate(image.shape, image.dtype) for name, image in images.items()}

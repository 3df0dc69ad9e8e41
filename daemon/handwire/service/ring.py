"""Hands frames from one capture thread to one worker."""

import threading
import time
from collections import deque
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from handwire.frame import Frame
from handwire_kernels.arrays import Array

SLOTS = 4


class _Waiting(NamedTuple):
    frame: Frame
    arrived_s: float
    is_kept: bool


class Ring:
    """A slot is free, being written, waiting or being read, never two at once: no frame tears.

    The slots are allocated once, and again only when the frames change size.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._free: list[dict[str, Array]] = [{} for _ in range(SLOTS)]
        self._waiting: deque[_Waiting] = deque()
        self._reading: Frame | None = None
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
        images: dict[str, Any] = _copy_into(slot, frame)
        stored = _Waiting(replace(frame, **images), arrived_s, keep)
        with self._changed:
            if not keep:
                self._drop_stale()
            self._waiting.append(stored)
            self._changed.notify_all()

    def _drop_stale(self) -> None:
        if self._waiting and not self._waiting[-1].is_kept:
            self._free.append(self._waiting.pop().frame.images)
            self.dropped += 1

    def take(self) -> Frame | None:
        """Wait for the next frame, which is valid until the next call.

        Return None once the ring is closed and empty, or after `interrupt`.
        """
        with self._changed:
            if self._reading:
                self._free.append(self._reading.images)
                self._reading = None
                self._changed.notify_all()
            self._changed.wait_for(lambda: self._waiting or self.is_closed or self._is_interrupted)
            if self._waiting and not self._is_interrupted:
                self._reading, self.arrived_s, _ = self._waiting.popleft()
            self._is_interrupted = False
            return self._reading

    def interrupt(self) -> None:
        """Make `take` return None once. The frames that wait are left for the next reader."""
        with self._changed:
            self._is_interrupted = True
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self.is_closed = True
            self._changed.notify_all()


def _copy_into(slot: dict[str, Array], frame: Frame) -> dict[str, Array]:
    copies = {}
    for name, image in frame.images.items():
        fits = name in slot and slot[name].shape == image.shape
        copies[name] = slot[name] if fits else np.empty(image.shape, image.dtype)
        np.copyto(copies[name], image)
    return copies

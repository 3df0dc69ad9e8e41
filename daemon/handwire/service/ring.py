"""Hands frames from one capture thread to one worker."""

import threading
from collections import deque
from dataclasses import replace

import numpy as np

from handwire.frame import Frame
from handwire_kernels.arrays import Array

SLOTS = 4


class Ring:
    """A slot is free, being written, waiting or being read, never two at once: no frame tears.

    The slots are allocated once, and again only when the frames change size.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._free: list[Array] = [np.empty(0)] * SLOTS
        self._waiting: deque[Frame] = deque()
        self._reading: Frame | None = None
        self.is_closed = False
        self.dropped = 0

    def allocate_like(self, image: Array) -> None:
        with self._changed:
            self._free = [image.copy() for _ in self._free]

    def put(self, frame: Frame, *, keep_all: bool) -> None:
        """Copy a frame in. It replaces those that wait, or with `keep_all` queues behind them."""
        with self._changed:
            self._changed.wait_for(lambda: self._free or self.is_closed)
            if self.is_closed:
                return
            slot = self._free.pop()
        if (slot.shape, slot.dtype) != (frame.image.shape, frame.image.dtype):
            slot = np.empty(frame.image.shape, frame.image.dtype)
        np.copyto(slot, frame.image)
        stored = replace(frame, image=slot)
        with self._changed:
            while self._waiting and not keep_all:
                self._free.append(self._waiting.pop().image)
                self.dropped += 1
            self._waiting.append(stored)
            self._changed.notify_all()

    def take(self) -> Frame | None:
        """The next frame, valid until the next call; `None` once closed and empty."""
        with self._changed:
            if self._reading:
                self._free.append(self._reading.image)
                self._changed.notify_all()
            self._changed.wait_for(lambda: self._waiting or self.is_closed)
            self._reading = self._waiting.popleft() if self._waiting else None
            return self._reading

    def close(self) -> None:
        with self._changed:
            self.is_closed = True
            self._changed.notify_all()

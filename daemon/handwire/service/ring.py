"""Hands frames from one capture thread to one worker."""

import threading
from collections import deque
from dataclasses import replace
from typing import Any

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
        self._free: list[dict[str, Array]] = [{} for _ in range(SLOTS)]
        self._waiting: deque[Frame] = deque()
        self._reading: Frame | None = None
        self.is_closed = False
        self.dropped = 0

    def allocate_like(self, frame: Frame) -> None:
        with self._changed:
            self._free = [_copy_into({}, frame) for _ in self._free]

    def put(self, frame: Frame, *, keep_all: bool) -> None:
        """Copy a frame in. It replaces those that wait, or with `keep_all` queues behind them."""
        with self._changed:
            self._changed.wait_for(lambda: self._free or self.is_closed)
            if self.is_closed:
                return
            slot = self._free.pop()
        images: dict[str, Any] = _copy_into(slot, frame)
        stored = replace(frame, **images)
        with self._changed:
            while self._waiting and not keep_all:
                self._free.append(self._waiting.pop().images)
                self.dropped += 1
            self._waiting.append(stored)
            self._changed.notify_all()

    def take(self) -> Frame | None:
        """The next frame, valid until the next call; `None` once closed and empty."""
        with self._changed:
            if self._reading:
                self._free.append(self._reading.images)
                self._changed.notify_all()
            self._changed.wait_for(lambda: self._waiting or self.is_closed)
            self._reading = self._waiting.popleft() if self._waiting else None
            return self._reading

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

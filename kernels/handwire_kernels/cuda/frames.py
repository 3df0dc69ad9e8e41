"""Knows which colour frames are on the card, so that each goes up only once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from handwire_kernels.arrays import U8
from handwire_kernels.cuda.device import Buffer, Device, Stream


class CardFrames:
    """Frames are told apart by identity, which is safe only while they do not change."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._held: dict[Buffer, Sequence[U8]] = {}
        self._are_steady = False

    @cached_property
    def _own(self) -> Buffer:
        return Buffer(self._device, np.uint8)

    @contextmanager
    def steady(self) -> Iterator[None]:
        self._are_steady = True
        try:
            yield
        finally:
            self._are_steady = False
            self._held.clear()

    def note(self, buffer: Buffer, frames: Sequence[U8]) -> None:
        """Note that the buffer now holds these frames of one size, one after another."""
        if self._are_steady:
            self._held[buffer] = frames

    def address_of(self, frame: U8, stream: Stream) -> int:
        """Return the frame's address on the card. Wait for `stream` before calling again."""
        for buffer, frames in self._held.items():
            for index, held in enumerate(frames):
                if held is frame:
                    return buffer.address(index * frame.size)
        self._own.send(stream, frame)
        self.note(self._own, [frame])
        return self._own.address()

"""Keeps a GPU supplied with samples, which the CPU's cores make far more slowly than it learns."""

import mmap
import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from itertools import count

import cv2
import numpy as np
import torch

from handwire.training.networks.forward import Tensor
from handwire.training.networks.muon import MakeBatch
from handwire_kernels.arrays import Array

Teach = Callable[..., Sequence[Tensor]]  # of the pictures and labels; returns what is kept of them

_job: tuple[MakeBatch, list[Array]]  # in a worker


class Lessons:
    """Holds the latest samples, each with a teacher's answers. Other processes make new ones."""

    def __init__(
        self, make_batch: MakeBatch, teach: Teach, device: str, workers: int, chunk: int, kept: int
    ) -> None:
        """A worker makes `chunk` batches at a time, and `kept` chunks are held."""
        self._teach, self._device, self._kept = teach, device, kept
        self._slots = [
            _shared((2 * workers, chunk, *column.shape), column.dtype)
            for column in make_batch(np.random.default_rng(0))
        ]
        cv2.setNumThreads(1)  # a forked worker would wait for ever on OpenCV's own threads
        # Forked workers share the examples and the slots, where spawned ones would copy them.
        context, job = multiprocessing.get_context("fork"), (make_batch, self._slots)
        self._workers = ProcessPoolExecutor(workers, context, _start_worker, job)
        self._seeds = count(1)
        self._coming = {self._order(slot) for slot in range(2 * workers)}
        self._columns: list[Tensor] = []
        self._held = torch.zeros((), device=device)
        self.made = 0
        while self.made < 2 * workers * chunk * self._slots[0].shape[2]:
            self.take_in(timeout_s=None)

    def _order(self, slot: int) -> Future[int]:
        return self._workers.submit(_fill, slot, next(self._seeds))

    def take_in(self, timeout_s: float | None = 0) -> None:
        """Put one finished chunk, if there is one, in the place of the oldest."""
        finished, _ = wait(self._coming, timeout_s, FIRST_COMPLETED)
        if not finished:
            return
        self._coming.remove(future := finished.pop())
        slot = future.result()
        fresh = [torch.tensor(each[slot], device=self._device) for each in self._slots]
        self._coming.add(self._order(slot))
        with torch.no_grad():
            taught = self._teach(*(each.flatten(0, 1) for each in fresh))
        size = len(taught[0])
        if not self._columns:
            self._columns = [c.new_empty((self._kept * size, *c.shape[1:])) for c in taught]
        first = self.made % (self._kept * size)
        for column, values in zip(self._columns, taught, strict=True):
            column[first : first + size] = values
        self.made += size
        self._held.fill_(min(self.made, self._kept * size))

    def draw(self, size: int) -> list[Tensor]:
        """Return random samples. It never waits for the GPU, so a CUDA graph can record it."""
        chosen = (torch.rand(size, device=self._device) * (self._held - 0.5)).long()
        return [column[chosen] for column in self._columns]

    def close(self) -> None:
        self._workers.shutdown(cancel_futures=True)


def _shared(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    dtype = np.dtype(np.float32) if dtype.kind == "f" else dtype
    return np.ndarray(shape, dtype, mmap.mmap(-1, int(np.prod(shape)) * dtype.itemsize))


def _start_worker(make_batch: MakeBatch, slots: list[Array]) -> None:
    global _job
    _job = make_batch, slots


def _fill(slot: int, seed: int) -> int:
    (make_batch, slots), random = _job, np.random.default_rng(seed)
    for batch in range(slots[0].shape[1]):
        for column, values in zip(slots, make_batch(random), strict=True):
            column[slot, batch] = values
    return slot

"""Uses each sample several times, where making one costs more than learning from it."""

import numpy as np

from handwire.training.networks.muon import MakeBatch
from handwire_kernels.arrays import Array


class Replay:
    """Draws batches from the latest samples, and keeps making fresh ones."""

    def __init__(self, make_batch: MakeBatch, batch: int, uses: int, kept: int = 4096) -> None:
        self._make_batch, self._batch, self._uses, self._kept = make_batch, batch, uses, kept
        self._columns: list[Array] = []
        self._made = self._drawn = 0

    def __call__(self, random: np.random.Generator) -> list[Array]:
        self._drawn += self._batch
        while self._made < self._drawn / self._uses + self._kept / 8:
            fresh = self._make_batch(random)
            if not self._columns:
                self._columns = [np.empty((self._kept, *c.shape[1:]), c.dtype) for c in fresh]
            places = (self._made + np.arange(len(fresh[0]))) % self._kept
            for column, values in zip(self._columns, fresh, strict=True):
                column[places] = values
            self._made += len(places)
        chosen = random.integers(min(self._made, self._kept), size=self._batch)
        return [column[chosen] for column in self._columns]

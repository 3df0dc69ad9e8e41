"""The estimators of one stream, on one back end."""

from collections.abc import Callable, Sequence
from typing import Any

from handwire.estimators.arrays import Model
from handwire.estimators.base import Estimator, Options
from handwire.estimators.table import ESTIMATORS, Row
from handwire.frame import Frame
from handwire_kernels.backend import Backend


class Panel:
    """Makes each estimator when a frame first needs it, since that loads and compiles."""

    def __init__(
        self, backend: Backend, options: Options, model_of: Callable[[Any], Model]
    ) -> None:
        self.backend, self._options, self._model_of = backend, options, model_of
        self._made: dict[Row, Estimator] = {}

    def rows_for(self, frame: Frame) -> list[Row]:
        images = frame.images
        return [row for row in ESTIMATORS if row.image in images and row.is_wanted(self._options)]

    def estimators_for(self, frame: Frame) -> Sequence[Estimator]:
        rows = self.rows_for(frame)
        for row in rows:
            if row not in self._made:
                self._made[row] = row.make(self._model_of(row.model), self.backend, self._options)
        return [self._made[row] for row in rows]

    def close(self) -> None:
        self._made.clear()  # their GPU memory must go while its context is current
        self.backend.close()

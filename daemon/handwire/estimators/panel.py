"""The estimators of one stream, on one back end."""

from collections.abc import Callable
from typing import Any

from handwire.estimators.arrays import Model
from handwire.estimators.base import Estimator, Options
from handwire.estimators.table import Row, rows_for
from handwire.frame import Frame
from handwire_kernels.backend import Backend


class Panel:
    """Makes each estimator when a frame first needs it, since that loads and compiles."""

    def __init__(
        self, backend: Backend, options: Options, model_of: Callable[[Any], Model]
    ) -> None:
        self.backend, self._options, self._model_of = backend, options, model_of
        self._made: dict[Row, Estimator] = {}

    def estimators_for(self, frame: Frame) -> dict[Row, Estimator]:
        rows = rows_for(frame, self._options)
        for row in rows:
            if row not in self._made:
                self._made[row] = row.make(self._model_of(row.model), self.backend, self._options)
        made = {row: self._made[row] for row in rows}
        # A stream has one skeleton. A user's pose model may have joints that colour lacks.
        names = [each.joint_names for each in made.values() if each.joint_names]
        return {row: each for row, each in made.items() if each.joint_names in ((), *names[-1:])}

    def close(self) -> None:
        self._made.clear()  # their GPU memory must go while its context is current
        self.backend.close()

"""The paper's model: a pool of forests for different lights, and the side model."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from handwire.errors import require
from handwire.estimators.forests import trees
from handwire.estimators.forests.identification import PUBLISHED_MAXWELL
from handwire.estimators.forests.settings import ColorSettings
from handwire.estimators.forests.tables import table_bytes
from handwire_kernels.arrays import F32, F64
from handwire_kernels.color_layout import Forests

MAX_TABLE_BYTES = 1 << 30


@dataclass(frozen=True)
class ForestModel:
    forests: Forests
    histograms: F32  # (forests, HISTOGRAM_BINS): the light that each forest was trained in
    maxwell: F64 = field(default_factory=PUBLISHED_MAXWELL.copy)
    settings: ColorSettings = field(default_factory=ColorSettings)

    def check(self) -> Self:
        trees.check(self.forests)
        require(len(self.histograms) == len(self.forests), "each forest needs one histogram")
        require(((self.histograms >= 0) & (self.histograms <= 1)).all(), "a histogram is invalid")
        require(
            (np.abs(self.maxwell) < 1e3).all() and (self.maxwell[..., 1] > 1e-6).all(),
            "the side model's parameters are out of range",
        )
        require(
            table_bytes(self.forests) <= MAX_TABLE_BYTES,
            f"the forests need over {MAX_TABLE_BYTES >> 20} MiB of tables; use a smaller pool",
        )
        return self

"""A pool of illumination models, the side model, and the mask network."""

from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from handwire.color import forests, mask_network
from handwire.color.identification import PUBLISHED_MAXWELL
from handwire.color.illumination import HISTOGRAM_BINS
from handwire.color.settings import ColorSettings
from handwire.color.tables import table_bytes
from handwire.errors import require
from handwire.models.archive import Archive
from handwire_kernels.arrays import F32, F64
from handwire_kernels.color_layout import NODE, Forests
from handwire_kernels.network_layout import Network

MAX_TABLE_BYTES = 1 << 30


@dataclass(frozen=True)
class ColorModel:
    KIND: ClassVar[str] = "color"

    forests: Forests
    histograms: F32  # (forests, HISTOGRAM_BINS): the light that each forest was trained in
    maxwell: F64 = field(default_factory=PUBLISHED_MAXWELL.copy)
    settings: ColorSettings = field(default_factory=ColorSettings)
    network: Network | None = None
    is_calibrated: bool = True  # its forests know the scenes that it will be used in

    def check(self) -> Self:
        forests.check(self.forests)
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
        if self.network:
            mask_network.from_stored(*mask_network.to_stored(self.network))
        return self

    def to_arrays(self) -> dict[str, ArrayLike]:
        network = mask_network.to_stored(self.network) if self.network else ()
        return {
            **dict(zip(("context.layers", "context.weights"), network, strict=False)),
            "has_context": int(bool(network)),
            "is_calibrated": int(self.is_calibrated),
            "nodes": self.forests.nodes,
            "tree_starts": self.forests.tree_starts,
            "forest_starts": self.forests.forest_starts,
            "histograms": self.histograms,
            "maxwell": self.maxwell,
            "neighbours": self.settings.neighbours,
            "decay": float(self.settings.decay),
            "width": self.settings.width,
        }

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        network = None
        if archive.integer("has_context"):
            network = mask_network.from_stored(
                archive.array("context.layers", mask_network.STORED_LAYER, None),
                archive.array("context.weights", np.float32, None),
            )
        return cls(
            Forests(
                archive.array("nodes", NODE, None),
                archive.array("tree_starts", np.int32, None),
                archive.array("forest_starts", np.int32, None),
            ),
            archive.array("histograms", np.float32, None, HISTOGRAM_BINS),
            archive.array("maxwell", np.float64, 2, 2, 2),
            ColorSettings(
                archive.integer("neighbours"), archive.number("decay"), archive.integer("width")
            ),
            network,
            bool(archive.integer("is_calibrated")),
        ).check()

"""A colour model: the mask network, with the forests that give it hints once it is calibrated."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from handwire.estimators.arrays import Archive
from handwire.estimators.forests.illumination import HISTOGRAM_BINS
from handwire.estimators.forests.model import ForestModel
from handwire.estimators.forests.settings import ColorSettings
from handwire.estimators.masks import network as mask_network
from handwire_kernels.color_layout import NODE, Forests
from handwire_kernels.network_layout import Network


@dataclass(frozen=True)
class ColorModel(ForestModel):
    KIND: ClassVar[str] = "color"

    network: Network | None = None
    is_calibrated: bool = True  # its forests know the scenes that it will be used in

    def check(self) -> Self:
        super().check()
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

"""The networks that find joints in colour, as a model file."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from handwire.errors import HandwireError, require
from handwire.estimators.arrays import Archive
from handwire.estimators.joints.palms import ANCHOR_VALUES, SIDE_MULTIPLE
from handwire_kernels.network_layout import Network, NetworkError, Shape

NETWORKS = ("detector", "fast", "best")
MAX_CROP_PIXELS = 512
LANDMARK_HEADS = [(1, 1, 63), (1, 1, 63), (1, 1, 2)]  # points, shape, presence and side


@dataclass(frozen=True)
class JointModel:
    KIND: ClassVar[str] = "joints"

    detector: Network
    fast: Network  # the landmark network of each quality
    best: Network
    crop_pixels: int = 224

    def check(self) -> Self:
        """Return the model, or raise if its networks do not answer as the estimator expects."""
        require(32 <= self.crop_pixels <= MAX_CROP_PIXELS, "the crop's size is out of range")
        for network in (self.fast, self.best):
            shapes = _output_shapes(network, self.crop_pixels)
            require(
                len(shapes) == 4 and shapes[:3] == LANDMARK_HEADS,
                "a landmark network has the wrong outputs",
            )
        grids = _output_shapes(self.detector, SIDE_MULTIPLE)
        require(
            all(channels % ANCHOR_VALUES == 0 for _, _, channels in grids),
            "the palm detector has the wrong outputs",
        )
        return self

    def to_arrays(self) -> dict[str, ArrayLike]:
        arrays: dict[str, ArrayLike] = {"crop_pixels": self.crop_pixels}
        for name in NETWORKS:
            arrays |= getattr(self, name).to_arrays(name, np.float16)
        return arrays

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        detector, fast, best = map(archive.network, NETWORKS)
        return cls(detector, fast, best, archive.integer("crop_pixels")).check()


def _output_shapes(network: Network, pixels: int) -> list[Shape]:
    require(network.input_channels == 3, "a network does not take colour pictures")
    try:
        shapes = network.map_shapes(pixels, pixels)
    except NetworkError as error:
        raise HandwireError(str(error)) from error
    return [shapes[output] for output in network.outputs]

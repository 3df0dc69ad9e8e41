"""Colour frames to hands, by the mask network."""

from collections.abc import Sequence

import numpy as np

from handwire.color.model import ColorModel
from handwire.color.outlines import outlines
from handwire.color.regions import NO_HANDS, find_regions
from handwire.color.segmenter import forest_pool
from handwire.errors import require
from handwire.result import Hand, Sighting
from handwire_kernels.arrays import U8
from handwire_kernels.backend import Backend
from handwire_kernels.mask_layout import (
    CELLS_ACROSS,
    CELLS_DOWN,
    MaskMaps,
    words_in,
)
from handwire_kernels.network_layout import Network

MIN_PIECE_CELLS = 2  # smaller pieces and holes are noise


class ContextPipeline:
    def __init__(self, model: ColorModel, network: Network, backend: Backend) -> None:
        self._is_calibrated = model.is_calibrated
        # Forests from other people's scenes would mislead the network more than help it.
        pool = forest_pool(model) if model.is_calibrated else None
        self._kernel = backend.mask_kernel(network, pool)
        self._earlier = NO_HANDS
        # Compile now, so that the first hand does not wait for it.
        outlines(np.zeros((1, words_in(1)), np.uint64), 1, NO_HANDS.reach, 0, 0.0)

    def batch_sightings(
        self, frames: Sequence[U8], are_new: Sequence[bool]
    ) -> list[list[Sighting]]:
        """`are_new` marks frames unrelated to the one before. A GPU works ahead of the host."""
        require(len({bgr.shape for bgr in frames}) <= 1, "the frames of a batch have one size")
        return [
            self.read(maps, frames[0].shape[1], is_new)
            for maps, is_new in zip(self._kernel.segment(frames), are_new, strict=True)
        ]

    def read(self, maps: MaskMaps, width: int, is_new: bool) -> list[Sighting]:
        """The host's share of the work on a frame."""
        earlier = NO_HANDS if is_new else self._earlier
        self._earlier = found = find_regions(maps.logits, earlier, self._is_calibrated)
        across, down = width / CELLS_ACROSS, len(maps.hand_bits) / CELLS_DOWN
        min_area = MIN_PIECE_CELLS * across * down
        sightings = []
        for owner, region in enumerate(found.regions, start=1):
            if contours := outlines(maps.hand_bits, width, found.reach, owner, min_area):
                centre = ((region.x + 0.5) * across - 0.5, (region.y + 0.5) * down - 0.5)
                place, angle = region.placement(across, down)
                hand = Hand("left", region.confidence, centre, angle, contours)
                sightings.append(Sighting(place, region.leftness, hand.with_side))
        return sightings

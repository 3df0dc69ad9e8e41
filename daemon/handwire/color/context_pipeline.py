"""A colour frame to hands, by the context network."""

import cv2
import numpy as np

from handwire.color.model import ColorModel
from handwire.color.regions import Region, find_regions
from handwire.color.segmenter import Segmenter
from handwire.result import Hand, Sighting
from handwire_kernels.arrays import I32, U8
from handwire_kernels.backend import Backend
from handwire_kernels.context_layout import (
    CELLS_ACROSS,
    CELLS_DOWN,
    ContextNetwork,
)

MIN_PIECE_CELLS = 2  # smaller pieces and holes are noise


class ContextPipeline:
    def __init__(self, model: ColorModel, network: ContextNetwork, backend: Backend) -> None:
        self._kernel = backend.context_kernel(network)
        # Forests from other people's scenes would mislead the network more than help it.
        self._segmenter = Segmenter(model, backend) if model.is_calibrated else None
        self._earlier: list[Region] = []

    def sightings(self, bgr: U8, is_new: bool) -> list[Sighting]:
        """`is_new` says that the last frame has nothing to do with this one."""
        self._kernel.load(bgr)
        hint = self._segmenter.probability(self._kernel.shrunk()) if self._segmenter else None
        maps = self._kernel.segment(hint)
        cell_size = np.array(bgr.shape[1::-1]) / (CELLS_ACROSS, CELLS_DOWN)
        sightings = []
        earlier = [] if is_new else self._earlier
        self._earlier = find_regions(maps.cells, earlier, is_calibrated=hint is not None)
        for region in self._earlier:
            if contours := _contours(region, maps.is_hand):
                centre = tuple(((region.centre + 0.5) * cell_size - 0.5).tolist())
                place, angle = region.placement(*cell_size.tolist())
                hand = Hand("left", region.confidence, centre, angle, contours)
                sightings.append(Sighting(place, region.leftness, hand.with_side))
        return sightings


def _contours(region: Region, is_hand: U8) -> list[I32]:
    """Around the hand pixels that lie within the region's reach."""
    height, width = is_hand.shape
    x, y, across, down = cv2.boundingRect(region.reach)
    left, right = x * width // CELLS_ACROSS, -(-(x + across) * width // CELLS_ACROSS)
    top, bottom = y * height // CELLS_DOWN, -(-(y + down) * height // CELLS_DOWN)
    pixels = cv2.resize(
        region.reach[y : y + down, x : x + across],
        (right - left, bottom - top),
        interpolation=cv2.INTER_NEAREST,
    )
    cv2.bitwise_and(pixels, is_hand[top:bottom, left:right], dst=pixels)
    contours, _ = cv2.findContours(
        pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top)
    )
    smallest = MIN_PIECE_CELLS * is_hand.size / (CELLS_ACROSS * CELLS_DOWN)
    return [
        np.asarray(each.reshape(-1, 2), np.int32)
        for each in contours
        if cv2.contourArea(each) >= smallest
    ]

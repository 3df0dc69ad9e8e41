"""Colour frames to hands, by the mask network."""

from collections.abc import Iterator, Sequence

import numpy as np

from handwire.estimators.base import (
    SEARCH_EVERY,
    Detection,
    Estimator,
    Findings,
    Hints,
    Mask,
    Options,
    Scene,
)
from handwire.estimators.forests.segmenter import forest_pool
from handwire.estimators.masks.model import ColorModel
from handwire.estimators.masks.outlines import outlines
from handwire.estimators.masks.regions import (
    MIN_CONFIDENCE,
    NO_HANDS,
    WARY_CONFIDENCE,
    find_regions,
)
from handwire.frame import Frame
from handwire_kernels.arrays import U8
from handwire_kernels.backend import Backend
from handwire_kernels.mask_layout import CELLS_ACROSS, CELLS_DOWN, MaskMaps, words_in
from handwire_kernels.network_layout import Network

MIN_PIECE_CELLS = 2  # smaller pieces and holes are noise


class MaskEstimator(Estimator):
    def __init__(
        self, model: ColorModel, network: Network, backend: Backend, options: Options
    ) -> None:
        usual = MIN_CONFIDENCE if model.is_calibrated else WARY_CONFIDENCE
        self._floor = usual if options.min_confidence is None else options.min_confidence
        # Forests from other people's scenes would mislead the network more than help it.
        pool = forest_pool(model) if model.is_calibrated else None
        self._kernel = backend.mask_kernel(network, pool)
        self._options, self._assumes_wearer = options, not model.is_calibrated
        # Compile now, so that the first hand does not wait for it.
        outlines(np.zeros((1, words_in(1)), np.uint64), 1, NO_HANDS.owners, 0, 0.0)

    def is_due(self, scene: Scene) -> bool:
        if scene.view == "facing" and self._assumes_wearer:
            return False
        # A wearer's arm comes in over an edge, and a worn camera moves.
        if scene.motion.is_empty or (scene.view == "auto" and not scene.motion.reaches_edge):
            return False
        # Masks that serve only to find hands, for the joints or in an empty view, take turns.
        is_turn = scene.frames % SEARCH_EVERY == SEARCH_EVERY - 1 or not scene.frames
        if self._options.estimate != "joints":
            return is_turn or not scene.is_idle
        return is_turn and (scene.hands < min(self._options.max_hands, 2) or scene.view == "auto")

    def scan(self, frames: Sequence[Frame]) -> Iterator[MaskMaps]:
        """Start the network on all the frames, so that a GPU can work ahead of the host."""
        return self._kernel.segment([frame.images["color"] for frame in frames])

    def detect(self, frame: Frame, maps: MaskMaps, hints: Hints) -> Findings:
        found = find_regions(maps.logits, hints.memory or NO_HANDS, self._floor)
        width = frame.size[0]
        across, down = width / CELLS_ACROSS, len(maps.hand_bits) / CELLS_DOWN
        min_area = MIN_PIECE_CELLS * across * down
        detections = []
        for owner, region in enumerate(found.regions, start=1):
            if contours := outlines(maps.hand_bits, width, found.owners, owner, min_area):
                centre = ((region.x + 0.5) * across - 0.5, (region.y + 0.5) * down - 0.5)
                place, angle = region.placement(across, down)
                mask = Mask(
                    region.confidence,
                    centre,
                    angle,
                    contours,
                    region.leftness,
                    self._assumes_wearer,
                    _reaches_edge(found.owners, owner),
                )
                detections.append(Detection(place, mask))
        return Findings(detections, found)


def _reaches_edge(owners: U8, owner: int) -> bool:
    return any(owner in edge.tobytes() for edge in (owners[-1], owners[:, 0], owners[:, -1]))

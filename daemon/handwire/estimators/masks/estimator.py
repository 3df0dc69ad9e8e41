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
    Point,
    Scene,
)
from handwire.estimators.forests.segmenter import forest_pool
from handwire.estimators.masks.model import ColorModel
from handwire.estimators.masks.outlines import outlines
from handwire.estimators.masks.regions import (
    MIN_CONFIDENCE,
    NO_HANDS,
    WARY_CONFIDENCE,
    Grouping,
    Region,
    find_regions,
)
from handwire.frame import Frame
from handwire_kernels.arrays import U8
from handwire_kernels.backend import Backend
from handwire_kernels.mask_layout import CELLS_ACROSS, CELLS_DOWN, MaskMaps, words_in
from handwire_kernels.network_layout import Network

MIN_PIECE_CELLS = 2  # smaller pieces and holes are noise
FAINT_CONFIDENCE = 0.55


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
        earlier = hints.memory or NO_HANDS
        found = find_regions(maps.logits, earlier, self._floor)
        hands = [Detection(*each) for each in self._masks(frame, maps, found)]
        if len(found.regions) < 2 and self._options.estimate == "both":
            faint = find_regions(maps.logits, earlier, FAINT_CONFIDENCE)
            masks = self._masks(frame, maps, faint, known=found.regions)
            hands += [Detection(place, faint_mask=mask) for place, mask in masks]
        return Findings(hands, found)

    def _masks(
        self, frame: Frame, maps: MaskMaps, found: Grouping, known: Sequence[Region] = ()
    ) -> Iterator[tuple[Point, Mask]]:
        """Yield the place and mask of each region that is not `known`."""
        width = frame.size[0]
        across, down = width / CELLS_ACROSS, len(maps.hand_bits) / CELLS_DOWN
        min_area = MIN_PIECE_CELLS * across * down
        for owner, region in enumerate(found.regions, start=1):
            if region in known:
                continue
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
                yield place, mask


def _reaches_edge(owners: U8, owner: int) -> bool:
    return any(owner in edge.tobytes() for edge in (owners[-1], owners[:, 0], owners[:, -1]))

"""A colour frame to hands, by the colour forests alone: the published method."""

from collections.abc import Sequence

import cv2
import numpy as np

from handwire.estimators.base import Detection, Estimator, Findings, Hints, Mask
from handwire.estimators.forests import occlusion
from handwire.estimators.forests.identification import assign_sides, log_ratio
from handwire.estimators.forests.model import ForestModel
from handwire.estimators.forests.segmenter import Segmenter, shrink
from handwire.estimators.forests.segments import Segment, find_segments
from handwire.estimators.forests.superpixels import superpixels
from handwire.frame import Frame
from handwire.result import Side
from handwire.support.choices import Method
from handwire_kernels.arrays import U8, Array
from handwire_kernels.backend import Backend

BLUR_SHARE = 9 / 320  # of the working width
MAX_BLUR_WIDTH = 640
THRESHOLD = 0.45
MIN_SHARE = 0.005  # of the frame
LEFTNESS = {"left": 3.0, "right": -3.0}  # about as often as the competitive rule is right


class ForestEstimator(Estimator):
    def __init__(self, model: ForestModel, backend: Backend, method: Method) -> None:
        self._model = model
        self._method = method
        self._segmenter = Segmenter(model, backend)
        # Compile now, so that no frame waits for it.
        blank = np.zeros((2, 2, 3), np.uint8)
        self._segmenter.probability(blank)
        superpixels(blank, blank[..., 0].copy(), 2)

    def scan(self, frames: Sequence[Frame]) -> list[U8]:
        return [shrink(frame.images["color"], self._model.settings.width) for frame in frames]

    def detect(self, frame: Frame, bgr: U8, hints: Hints) -> Findings:
        probability = self._segmenter.probability(bgr)
        candidates = self._candidates(probability)
        found = _split_if_touching(candidates, bgr, hints.memory or {}) or self._identify(
            candidates
        )
        masks = [_mask(side, segment, probability, frame.size) for side, segment in found.items()]
        return Findings([Detection(mask.centre, mask) for mask in masks], found)

    def _candidates(self, probability: U8) -> list[Segment]:
        segments = find_segments(_blurred(probability) > round(THRESHOLD * 255), MIN_SHARE)
        if self._method == "paper":  # its edge rule loses hands that come out of sleeves
            segments = [segment for segment in segments if len(segment.edge_points)]
        return segments[:2]

    def _identify(self, candidates: list[Segment]) -> dict[Side, Segment]:
        ratios = [log_ratio(segment.placement, self._model.maxwell) for segment in candidates]
        return dict(zip(assign_sides(ratios), candidates, strict=True))


def _split_if_touching(
    candidates: list[Segment], bgr: U8, earlier: dict[Side, Segment]
) -> dict[Side, Segment]:
    if not candidates or len(earlier) < 2:
        return {}
    labels = occlusion.labels_of(earlier, bgr.shape[:2])
    if not occlusion.holds_both(candidates[0], labels):
        return {}
    return occlusion.split(candidates[0], bgr, labels)


def _blurred(probability: U8) -> Array:
    """Blur a map. The window grows with the width, so a wide map is shrunk first."""
    height, width = probability.shape
    if width > MAX_BLUR_WIDTH:
        half = cv2.resize(probability, (width // 2, max(height // 2, 1)))
        return cv2.resize(_blurred(np.asarray(half, np.uint8)), (width, height))
    window = int(BLUR_SHARE * width) | 1
    return cv2.GaussianBlur(probability, (window, window), 0)


def _mask(side: Side, segment: Segment, probability: U8, size: tuple[int, int]) -> Mask:
    working_size = np.array(segment.shape[::-1])
    # Corner to corner, so that an arm which reaches the edge still does at the source's size.
    scale = (np.array(size) - 1) / np.maximum(working_size - 1, 1)
    x, y = (segment.hand_centre() * scale).tolist()
    contour = np.rint(segment.contour * scale).astype(np.int32)
    return Mask(
        segment.mean(probability) / 255, (x, y), segment.placement[1], [contour], LEFTNESS[side]
    )

"""Notices a worn camera that is mounted sideways or upside down, and says so once."""

import logging
from collections.abc import Sequence

import numpy as np

from handwire.estimators.base import Detection
from handwire.estimators.framing import Framing
from handwire.estimators.wearer import pose_features, wearer_odds
from handwire_kernels.arrays import F64

log = logging.getLogger(__name__)

ROTATIONS = (0, 90, 180, 270)
HANDS_IN_VIDEO, HANDS_IN_STILLS = 20, 2  # to see before judging
EVERY = 5  # frames, so that a moment's pose does not decide
MIN_ODDS = 2.0  # that they are a wearer's hands, once the picture is turned
MIN_GAIN = 0.5  # in how far the hands point up, from -1 to 1


class RotationHint:
    def __init__(self, rotate: int, is_silent: bool) -> None:
        self._rotate, self._is_done = rotate, is_silent
        self._frames = 0
        self._hands: list[tuple[F64, float]] = []

    def watch(self, found: Sequence[Detection], is_still: bool) -> None:
        """Take the hands in the picture as it is turned now."""
        self._frames += 1
        if self._is_done or not (is_still or self._frames % EVERY == 0):
            return
        self._hands += [(h.poses["left"].joints, h.pose_leftness) for h in found if h.poses]
        self._is_done = len(self._hands) >= (HANDS_IN_STILLS if is_still else HANDS_IN_VIDEO)
        if self._is_done:
            upness, odds = np.transpose(list(map(self._looks, ROTATIONS)))
            best = int(upness.argmax())
            if odds[best] > MIN_ODDS and upness[best] > upness[0] + MIN_GAIN:
                better = (self._rotate + ROTATIONS[best]) % 360
                log.warning(
                    "if this camera is worn, its picture is turned: give --rotate %d", better
                )

    def _looks(self, rotation: int) -> F64:
        """Return how far the hands would point up, and their odds of being a wearer's."""
        turn = Framing((1, 1), (0, 0), rotation).turn.T
        turned = [(joints @ turn, leftness) for joints, leftness in self._hands]
        looks = [(-pose_features(*hand)[1], wearer_odds(*hand)) for hand in turned]
        return np.asarray(np.mean(looks, axis=0))

"""Notices a worn camera that is mounted sideways or upside down, and says so once."""

import logging
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from handwire.estimators.base import Detection
from handwire.estimators.framing import Framing
from handwire.estimators.wearer import upness, wearer_odds
from handwire_kernels.arrays import F64

log = logging.getLogger(__name__)

ROTATIONS = (0, 90, 180, 270)
HANDS = 20  # to see before judging, unless the first still shows a pair
EVERY = 5  # frames, so that a moment's pose does not decide
# The log odds that they are a wearer's hands once the picture is turned, and the gain in those.
MIN_ODDS, MIN_GAIN = 2.6, 1.5
MIN_UPNESS = 0.4  # hands across a table look like a wearer's when upside down, but lie level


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
        is_pair = is_still and self._frames == 1 and len(self._hands) == 2
        self._is_done = is_pair or len(self._hands) >= HANDS
        if self._is_done:
            odds, ups = np.transpose(list(map(self._looks, ROTATIONS)))
            best = int(odds.argmax())
            if odds[best] > max(MIN_ODDS, odds[0] + MIN_GAIN) and ups[best] > MIN_UPNESS:
                better = (self._rotate + ROTATIONS[best]) % 360
                log.warning(
                    "if this camera is worn, its picture is turned: give --rotate %d", better
                )

    def _looks(self, rotation: int) -> tuple[float, float]:
        """Return the hands' odds of being a wearer's, and how far they point up, once turned."""
        turn = Framing((1, 1), (0, 0), rotation).turn.T
        turned = [(joints @ turn, leftness) for joints, leftness in self._hands]
        return fmean(wearer_odds(*hand) for hand in turned), fmean(upness(j) for j, _ in turned)

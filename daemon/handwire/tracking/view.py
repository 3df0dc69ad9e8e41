"""Tells a worn camera from one that faces people, and picks the hands that each should report."""

import math
from collections.abc import Sequence
from dataclasses import replace

from handwire.estimators.base import Detection, Point
from handwire.estimators.wearer import arm_leftness, upness
from handwire.support.choices import View

# All in log odds.
MASK_SUPPORT = 4.0  # for a hand that the mask network also takes for the wearer's
NO_MASK_DOUBT = 1.5  # hands raised before a webcam can lie much as a wearer's do
LONE_MASK = 1.0  # the most that a mask with no joints can say: a face can give one
STRANGER = -4.5  # below this, a hand before a worn camera is someone else's
# In company, a hand with no mask needs this much: a stranger's hand can be misread as a wearer's.
WEARER_IN_COMPANY = 3.0
FIRST_LOOK = 3.0  # the most that a single frame can say
SETTLED, CERTAIN = 6.0, 8.0
GAIN_PER_S = 12.0
# A wearer may keep their hands out of view for a long time while other people's are in it.
SETTLED_LOSS_PER_S = 0.1
SMOOTHING_S = 0.3
COMPANY_S = 5.0  # for which a stranger is remembered
RAISED = 0.5  # the sine of a hand's angle above the level
SURE_MASK = 0.9  # its confidence
SAME_HAND = 0.1  # of the frame's width, from one frame to the next


class ViewJudge:
    def __init__(self, view: View) -> None:
        self._given = view
        self._worn: float | None = None  # log odds
        self._last: list[tuple[Point, float]] = []  # each hand's place, and its wearer odds
        self._alone_s = math.inf  # since a stranger's hand was seen
        self.strangers = 0  # in the last frame

    @property
    def settled_view(self) -> View:
        """The view, or "auto" while it is in doubt."""
        return self.view if self._given != "auto" or abs(self._worn or 0) >= SETTLED else "auto"

    @property
    def view(self) -> View:
        if self._given != "auto":
            return self._given
        return "worn" if (self._worn or 0) > 0 else "facing"

    def choose(self, found: Sequence[Detection], width: int, elapsed_s: float) -> list[Detection]:
        """Return the hands to report, the likeliest first."""
        if self.settled_view != "worn":
            found = [each for each in found if not _is_stray(each)]
        odds = [self._smoothed(each, width, elapsed_s) for each in found]
        self._last = [(each.place, own) for each, own in zip(found, odds, strict=True)]
        self._weigh(found, odds, elapsed_s)
        if self.view == "facing":
            self.strangers = 0
            return [each for each in map(_without_wearers_mask, found) if each.mask or each.poses]
        ranked = sorted(zip(found, odds, strict=True), key=lambda pair: not pair[0].mask)
        self._alone_s = 0 if min(odds, default=0) < STRANGER else self._alone_s + elapsed_s
        least = WEARER_IN_COMPANY if self._alone_s < COMPANY_S else STRANGER
        kept = [
            each
            for each, own in ranked
            if own > (least if _is_judged(each) and not each.mask else STRANGER)
            or _is_vouched_for(each)
        ]
        self.strangers = len(found) - len(kept)
        return list(map(_with_arms_side, kept))

    def _smoothed(self, found: Detection, width: int, elapsed_s: float) -> float:
        pose = found.poses.get("left")
        if not pose or pose.wearer is None:
            return LONE_MASK
        odds = pose.wearer + MASK_SUPPORT * bool(found.mask)
        place, earlier = min(
            self._last,
            key=lambda last: math.dist(last[0], found.place),
            default=(found.place, odds),
        )
        if math.dist(place, found.place) > SAME_HAND * width:
            return odds
        return odds + (earlier - odds) * math.exp(-elapsed_s / SMOOTHING_S)

    def _weigh(self, found: Sequence[Detection], odds: list[float], elapsed_s: float) -> None:
        # Hands with joints have the say, if there are any.
        doubt = NO_MASK_DOUBT * (self.settled_view == "auto")
        pairs = zip(found, odds, strict=True)
        judged = [own - doubt * (not each.mask) for each, own in pairs if _is_judged(each)]
        if not odds:
            return
        best = max(judged or odds)
        if judged and best < STRANGER and _is_across_a_table(found):
            best = LONE_MASK
        if self._worn is None or (not judged and abs(self._worn) < SETTLED):
            self._worn = max(self._worn or -FIRST_LOOK, min(best, FIRST_LOOK))
        elif judged:
            is_losing_ground = self._worn >= SETTLED and best < 0
            rate = SETTLED_LOSS_PER_S if is_losing_ground else GAIN_PER_S
            step = rate * min(elapsed_s, 0.25) * math.tanh(best / 3)
            self._worn = min(max(self._worn + step, -CERTAIN), CERTAIN)


def _is_across_a_table(found: Sequence[Detection]) -> bool:
    """Tell whether a wearer's mask lies below other hands, and none of those is raised."""
    poses = [each.poses["left"] for each in found if _is_judged(each)]
    lowest = max(pose.centre[1] for pose in poses)
    return all(upness(pose.joints) < RAISED for pose in poses) and any(
        each.mask and not each.poses and each.mask.centre[1] > lowest for each in found
    )


def _is_stray(found: Detection) -> bool:
    """Tell whether it is a faint mask with no joints and no arm to the edge, such as a rug."""
    mask = found.mask
    if not mask or found.poses or not mask.assumes_wearer:
        return False
    return not mask.reaches_edge and mask.confidence < SURE_MASK


def _is_judged(found: Detection) -> bool:
    return bool(found.poses) and found.poses["left"].wearer is not None


def _is_vouched_for(found: Detection) -> bool:
    """Tell whether a calibrated model gave its mask. Such a model knows better than these rules."""
    return bool(found.mask and not found.mask.assumes_wearer)


def _with_arms_side(found: Detection) -> Detection:
    """Give a wearer's hand with no mask any faint one, and let its direction speak for its side."""
    if found.mask or not _is_judged(found):
        return found
    leftness = found.pose_leftness + arm_leftness(found.poses["left"].joints)
    return replace(found, pose_leftness=leftness, mask=found.faint_mask)


def _without_wearers_mask(found: Detection) -> Detection:
    if not found.mask or _is_vouched_for(found):
        return found
    return replace(found, mask=None, place=found.best_part("left").centre)

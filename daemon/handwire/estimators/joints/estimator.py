"""Finds hands in colour frames, follows them, and gives each its 21 joints."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from handwire.estimators.base import SEARCH_EVERY
from handwire.estimators.joints.crops import Crop, crop_around, extent, misfit, separation
from handwire.estimators.joints.flow import Anchor
from handwire.estimators.joints.landmarks import Landmarks, average
from handwire.estimators.joints.lifting import lift
from handwire.estimators.joints.model import JointModel
from handwire.estimators.joints.palms import Palm, find_palms, find_palms_in
from handwire.estimators.joints.reading import HOPELESS, HandReader, Look
from handwire.estimators.joints.search import (
    DETECTOR_AREA,
    QUICK_AREA,
    Proposal,
    Window,
    are_small,
    around_motion,
    is_stirred,
    search_levels,
)
from handwire.estimators.joints.sightings import JointHand, Rejection, Sightings
from handwire.estimators.motion import EVERYWHERE, Motion
from handwire.frame import Intrinsics
from handwire.support.camera import usual_intrinsics
from handwire.support.choices import Quality
from handwire_kernels.arrays import U8
from handwire_kernels.backend import Backend

LOOK_CLOSER_EVERY = 12  # frames, while hands are fewer than the maximum
# A false hand would be followed for ever, so one that is less than plain is checked now and then.
CHECK_EVERY, PLAIN_PRESENCE, MAX_FAILED_CHECKS = 3, 5.5, 3
CLEAR_START = 1.0  # log odds. A new hand with less begins as if it had failed one check
NEAR_OVER_CROP, NEAR_PIXELS = 1.6, 128
# Log odds. A palm that is less than sure counts against its hand, and a hand's past counts for it.
MIN_PALM, SURE_PALM = -0.4, 1.2
PALM_WEIGHT = 2.0
PRESENCE_BIAS = 1.5  # the landmark network was trained on far more hands than empty crops
TILE_DOUBT = 0.5  # tiles give the detector many more chances to be wrong
PROPOSAL_DOUBT = 1.0
TURN = 0.3  # radians, of a second look
USUAL_DISAGREEMENT, DISAGREEMENT_WEIGHT = 0.05, 20.0  # as a `separation` of the two looks
# A hand that was plain to see keeps some credit, which carries it through blur and bad light.
LOYALTY, MAX_CREDIT, MIN_CREDIT = 0.6, 2.5, 0.5
FADING, FADING_IF_HIDDEN = 0.92, 0.99  # of credit, a frame
BESIDE = 0.36  # crop sizes between hands that touch
REJECTED_FRAMES = 11
SECOND_LOOK_GAIN = 2.5  # the most that a fitting crop usually adds to presence
MIN_HAND_PIXELS = 10
MIN_JOINTS_IN_VIEW = 4
STILL_CROP = 0.03  # as a `misfit`. A crop that stays put adds no jitter
LEAD = np.full(21, 0.6 / 21)  # a crop moves on by this share of the keypoints' last mean step


@dataclass(frozen=True)
class JointEstimate:
    hands: list[JointHand]  # followed hands first. One that none `follows` has been lost
    frames: int = 0  # since the first estimate of the run; it paces the search for more hands
    hand_pixels: float = math.inf  # the extent of the smallest hand, when any was last seen
    lost: Sequence[JointHand] = ()
    rejected: Sequence[Rejection] = ()


class JointEstimator:
    """It keeps nothing between frames: pass each estimate back with the frame after it."""

    def __init__(
        self,
        model: JointModel,
        backend: Backend,
        *,
        min_confidence: float = 0.5,
        quality: Quality = "fast",
    ) -> None:
        self._detector = backend.network(model.detector).run
        self._reader = HandReader(model, backend, quality)
        least = min(max(min_confidence, 0.01), 1 - 1e-9)
        self._min_odds = math.log(least / (1 - least))

    def estimate(
        self,
        bgr: U8,
        previous: JointEstimate | None = None,
        intrinsics: Intrinsics | None = None,
        proposals: Sequence[Proposal] = (),
        max_hands: int = 2,
        starts_video: bool = False,
        motion: Motion = EVERYWHERE,
    ) -> JointEstimate:
        """Return the hands in a frame. With no `previous` it looks harder, above all in a still."""
        height, width = bgr.shape[:2]
        intrinsics = intrinsics or usual_intrinsics(width, height)
        is_still, index = not (previous or starts_video), previous.frames + 1 if previous else 0
        frame = Sightings(bgr, intrinsics, proposals, max_hands, is_still, index)
        if previous:
            self._go_on(frame, previous)
            self._look_around(frame, previous.hand_pixels, motion)
        else:
            self._start(frame)
        extents = (extent(hand.keypoints) for hand in frame.hands)
        hand_pixels = min(extents, default=previous.hand_pixels if previous else math.inf)
        return JointEstimate(frame.hands, index, hand_pixels, frame.lost, frame.rejected)

    def _start(self, frame: Sightings) -> None:
        levels = search_levels(*frame.size)
        for windows in levels if frame.is_still else levels[:2]:
            self._search(frame, windows, DETECTOR_AREA, TILE_DOUBT * (len(windows) > 1))
            if len(windows) == 1:
                self._try_proposals(frame)
            tile_width = windows[0][2]
            if any(extent(hand.keypoints) > tile_width / 8 for hand in frame.hands):
                break  # a person's other hand is not much smaller

    def _go_on(self, frame: Sightings, previous: JointEstimate) -> None:
        looks = self._reader.follow(frame, previous.hands)
        for place, hand in sorted(enumerate(previous.hands), key=lambda each: -each[1].odds):
            failures = hand.failed_checks
            if (previous.frames + place) % (CHECK_EVERY if failures else 4 * CHECK_EVERY) == 0:
                failures = 0 if self._is_confirmed(frame, looks[place]) else failures + 1
            if failures < MAX_FAILED_CHECKS:
                self._follow(frame, hand, looks[place], place, failures)
        if frame.is_full:
            return
        followed = {hand.follows for hand in frame.hands}
        lost = [hand for place, hand in enumerate(previous.hands) if place not in followed]
        frame.lost.extend(
            replace(hand, credit=hand.credit * (FADING_IF_HIDDEN if frame.hider(hand) else FADING))
            for hand in (*lost, *previous.lost)
            if hand.credit > MIN_CREDIT and hand.follows is not None and not hand.failed_checks
        )
        frame.rejected.extend(
            each for each in previous.rejected if frame.index - each.frame <= REJECTED_FRAMES
        )
        for hand in lost:
            self._search_near(frame, hand)
        if lost or frame.index % SEARCH_EVERY == SEARCH_EVERY - 1:
            self._try_proposals(frame)
            self._try_hidden(frame)

    def _look_around(self, frame: Sightings, hand_pixels: float, motion: Motion) -> None:
        """Search for more hands. The kinds of search take turns, so that no frame is very slow."""
        if frame.is_full or motion.is_empty:
            return
        turn, step = divmod(frame.index, LOOK_CLOSER_EVERY)
        is_small = are_small(hand_pixels, *frame.size)
        has_help = frame.hands and frame.proposals  # masks would show another hand at once
        tiles = [window for windows in search_levels(*frame.size)[1:] for window in windows]
        if step % (2 * SEARCH_EVERY if has_help else SEARCH_EVERY) == 0:
            is_unknown = hand_pixels == math.inf
            is_fine = step % (2 * SEARCH_EVERY) == 0 if is_small else is_unknown and not step
            window, share = around_motion(motion, *frame.size)
            area = round(share * (DETECTOR_AREA if is_fine else QUICK_AREA))
            self._search(frame, [window], area)
        elif step == 1 and frame.hands:
            self._search_near(frame, frame.hands[turn % len(frame.hands)])
        elif step == 7 and tiles and (is_small or not frame.hands):
            tile = tiles[turn % len(tiles)]
            if is_stirred(tile, motion, *frame.size):
                self._search(frame, [tile], DETECTOR_AREA, TILE_DOUBT)

    def _is_confirmed(self, frame: Sightings, look: Look) -> bool:
        if look.seen.presence > PLAIN_PRESENCE or frame.is_proposed(look.crop):
            return True
        [turned] = self._reader.read(frame, _turned(look.crop))
        return _joint_presence(look.seen, turned) > PRESENCE_BIAS

    def _follow(
        self, frame: Sightings, hand: JointHand, look: Look, place: int, failures: int
    ) -> None:
        seen, crop, fitting, anchor = look
        if misfit(crop, fitting) > STILL_CROP:
            x, y = (LEAD @ (seen.points[:, :2] - hand.keypoints)).tolist()
            crop = Crop(fitting.x + x, fitting.y + y, fitting.size, fitting.angle)
        self._add(frame, seen, seen.presence, hand.credit, crop, place, failures, anchor)

    def _search(self, frame: Sightings, windows: list[Window], area: int, doubt: float = 0) -> None:
        if frame.is_full:
            return
        palms = [
            replace(palm, score=palm.score - doubt, centre=palm.centre + np.array([left, top]))
            for left, top, right, bottom in windows
            for palm in find_palms(
                self._detector, frame.bgr[top:bottom, left:right], area, MIN_PALM + doubt
            )
        ]
        self._try_palms(frame, palms)

    def _search_near(self, frame: Sightings, hand: JointHand) -> None:
        """Look closely for a hand that has just been lost, or for one that touches this one."""
        if not frame.is_full:
            around = crop_around(hand.keypoints)
            view = Crop(around.x, around.y, NEAR_OVER_CROP * around.size)
            palms = find_palms_in(self._detector, frame.bgr, view, NEAR_PIXELS, MIN_PALM)
            self._try_palms(frame, palms)

    def _try_palms(self, frame: Sightings, palms: list[Palm]) -> None:
        unexplained = [palm for palm in palms if not frame.explains(palm.crop)]
        unexplained.sort(key=lambda palm: -palm.score)
        for palm in unexplained[: frame.max_hands - len(frame.hands) + 1]:
            self._try(frame, palm.crop, PALM_WEIGHT * max(SURE_PALM - palm.score, 0))

    def _try_proposals(self, frame: Sightings) -> None:
        for proposal in frame.proposals:
            if not frame.is_full and not frame.covers(proposal.centre):
                self._try(frame, proposal.crop, PROPOSAL_DOUBT)

    def _try_hidden(self, frame: Sightings) -> None:
        """Look where a hidden hand would come out. The detector sees touching hands as one."""
        for hand in frame.lost:
            if hider := frame.hider(hand):
                at, was = hider.next_crop, hand.next_crop
                scale = BESIDE * at.size / (math.hypot(was.x - at.x, was.y - at.y) + 1e-6)
                x, y = at.x + scale * (was.x - at.x), at.y + scale * (was.y - at.y)
                self._try(frame, Crop(x, y, at.size, was.angle), PROPOSAL_DOUBT)
                return

    def _try(self, frame: Sightings, crop: Crop, doubt: float) -> None:
        """Add the hand in a rough crop, if there is one and it is new."""
        if frame.is_full or frame.explains(crop) or frame.was_rejected(crop, doubt):
            return
        [first] = self._reader.read(frame, crop)
        if first.presence < HOPELESS or frame.has(first):
            frame.rejected.append(Rejection(crop, doubt, frame.index))
            return
        credit = 0 if frame.is_still else frame.credit_for(first)
        needed = self._min_odds + PRESENCE_BIAS + doubt - credit
        if first.presence + SECOND_LOOK_GAIN < needed and not frame.is_still:
            return
        crop = crop_around(first.points)
        if frame.is_still:  # a mistake costs one picture here, and in video it would be followed
            seen = average(self._reader.read(frame, crop, replace(crop, mirrored=True)))
            presence = seen.presence
        else:
            [look] = self._reader.read(frame, crop)
            if look.presence < needed:
                return
            [turned] = self._reader.read(frame, _turned(crop))
            seen, presence = average([look, turned]), _joint_presence(look, turned)
        failures = int(presence - doubt + credit - PRESENCE_BIAS < CLEAR_START)
        self._add(frame, seen, presence - doubt, credit, crop_around(seen.points), None, failures)

    def _add(
        self,
        frame: Sightings,
        seen: Landmarks,
        presence: float,
        credit: float,
        crop: Crop,
        follows: int | None,
        failures: int,
        anchor: Anchor | None = None,
    ) -> None:
        keypoints, odds = seen.points[:, :2], presence + credit - PRESENCE_BIAS
        width, height = frame.size
        in_view = sum(0 <= x < width and 0 <= y < height for x, y in keypoints.tolist())
        if (
            odds >= self._min_odds
            and in_view >= MIN_JOINTS_IN_VIEW
            and extent(keypoints) >= MIN_HAND_PIXELS
            and not frame.is_full
            and not frame.has(seen)
        ):
            joints = lift(seen, frame.intrinsics)
            credit = max(FADING * credit, min(LOYALTY * (presence - PRESENCE_BIAS), MAX_CREDIT))
            frame.hands.append(
                JointHand(
                    keypoints, joints, odds, seen.leftness, follows, crop, failures, credit, anchor
                )
            )


def _turned(crop: Crop) -> Crop:
    return replace(crop, angle=crop.angle + TURN, mirrored=True)


def _joint_presence(look: Landmarks, turned: Landmarks) -> float:
    """Return the log odds of a hand from two looks. On a false hand, they tend to disagree."""
    disagreement = max(separation(look.points, turned.points) - USUAL_DISAGREEMENT, 0)
    return min(look.presence, turned.presence) - DISAGREEMENT_WEIGHT * disagreement

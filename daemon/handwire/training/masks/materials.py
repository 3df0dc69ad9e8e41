"""What training scenes are made of: labelled frames, arms cut from them, and rendered limbs."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import cv2
import numpy as np

from handwire.estimators.forests.segments import find_segments
from handwire.estimators.joints.crops import Crop, angle_of, extent
from handwire.result import MASK_VALUES, Side
from handwire.synthetic.arms import rendered_arm, rendered_leg
from handwire.training.masks.effects import blend, tinted
from handwire.training.masks.labels import WORN_SETS, FrameLabel, HandLabel
from handwire_kernels.arrays import F64, U8, Array

SIZE = (352, 216)  # of stored pictures, whatever their own shape
RENDERED_SIZE = (640, 360)
ALONG_STEPS = 64  # a hand's length, in the channel that says how far along the arm a pixel is
# A cut-out limb points up, in a picture of this many pixels.
HAND_PIXELS = 56
LIMB_SIZE = (112, 272)
WRIST = (56, 84)
MAX_FACING_HAND = 0.4  # of a picture: a hand that fills more shows too little of whose it is


@dataclass(frozen=True)
class Shot:
    bgr: U8
    aspect: float  # its width over its height, before it was squeezed to SIZE
    truth: U8 | None = None  # the left cover, the right cover, and how far along the arm


@dataclass(frozen=True)
class Limb:
    """A right arm or a leg. Beyond its `reach`, in hand lengths from the wrist, it is made up."""

    pixels: U8  # blue, green, red and cover
    reach: float


@dataclass(frozen=True)
class Arm:
    """Where an arm lies in a picture."""

    side: Side
    cover: U8
    wrist: F64
    hand_length: float
    backwards: F64  # a unit vector, from the hand towards the elbow

    def along(self) -> U8:
        """Return how far along the arm each pixel is: ALONG_STEPS at the wrist."""
        x, y = self.backwards * ALONG_STEPS / self.hand_length
        rows, columns = np.ogrid[: self.cover.shape[0], : self.cover.shape[1]]
        along = ALONG_STEPS + (columns - self.wrist[0]) * x + (rows - self.wrist[1]) * y
        return np.asarray(along.clip(0, 255), np.uint8)


@dataclass(frozen=True)
class Materials:
    """Pictures and limbs are listed by the set that they come from."""

    worn: dict[str, list[Shot]] = field(default_factory=dict)
    facing: dict[str, list[Shot]] = field(default_factory=dict)  # people, none of them the wearer
    scenery: dict[str, list[Shot]] = field(default_factory=dict)  # with the hands patched over
    limbs: dict[str, list[Limb]] = field(default_factory=dict)

    def add_labelled(self, pictures: Iterable[tuple[FrameLabel, U8]]) -> None:
        for label, bgr in pictures:
            name, arms = label.set_name, [_arm_of(hand, bgr) for hand in label.hands]
            if name in WORN_SETS:
                if label.is_complete:
                    self._add_worn(name, bgr, arms)
            elif name == "hagrid":
                self._add_limbs(name, bgr, arms)
                hands = np.stack([arm.cover for arm in arms]).max(axis=0)
                for arm in arms:  # their outlines stop a little past the wrist
                    ends = arm.wrist + np.outer((0, 1.3 * arm.hand_length), arm.backwards)
                    cv2.polylines(
                        hands, [ends.astype(np.int32)], False, (255,), int(arm.hand_length / 2)
                    )
                self.add_scenery(name, bgr, hands)
                if max(extent(hand.points) for hand in label.hands) < MAX_FACING_HAND * len(bgr):
                    self.add_facing(name, bgr)

    def add_masked(self, name: str, bgr: U8, labels: U8) -> None:
        """Add a wearer's frame whose mask gives the sides, but no keypoints."""
        arms = [_measured(side, labels == value) for side, value in MASK_VALUES.items()]
        self._add_worn(name, bgr, [arm for arm in arms if arm])

    def add_facing(self, name: str, bgr: U8) -> None:
        self.facing.setdefault(name, []).append(_shot(bgr))

    def add_scenery(self, name: str, bgr: U8, hands: U8) -> None:
        self.scenery.setdefault(name, []).append(_shot(_without_hands(bgr, hands)))

    def add_rendered_arms(self, count: int) -> None:
        for seed in range(count):
            bgr, cover, wrist, elbow, length = rendered_arm(seed, 0, RENDERED_SIZE)
            backwards = (elbow - wrist) / np.linalg.norm(elbow - wrist)
            arm = Arm("right", cover * np.uint8(255), wrist, length, backwards)
            self._add_limbs("rendered", bgr, [arm])

    def add_rendered_legs(self, count: int, skin_bgr: F64 | None = None) -> None:
        """Add legs whose mean colour is `skin_bgr`, or of all skin tones."""
        for seed in range(count):
            bgr, cover = rendered_leg(seed, LIMB_SIZE, WRIST, HAND_PIXELS)
            if skin_bgr is not None:
                bgr = tinted(bgr, skin_bgr / bgr[cover].mean(axis=0))
            leg = Limb(np.dstack([bgr, cover * np.uint8(255)]), math.inf)
            self.limbs.setdefault("legs", []).append(leg)

    def _add_worn(self, name: str, bgr: U8, arms: list[Arm]) -> None:
        truth = np.zeros_like(bgr)
        for arm in arms:
            truth[..., MASK_VALUES[arm.side] - 1] |= arm.cover
            np.copyto(truth[..., 2], arm.along(), where=_grown(arm.cover, 4) > 0)
        self.worn.setdefault(name, []).append(_shot(bgr, truth))
        self.add_scenery(name, bgr, truth[..., 0] | truth[..., 1])
        self._add_limbs(name, bgr, arms)

    def _add_limbs(self, name: str, bgr: U8, arms: list[Arm]) -> None:
        self.limbs.setdefault(name, []).extend(filter(None, (_cut_out(bgr, arm) for arm in arms)))


def _shot(bgr: U8, truth: U8 | None = None) -> Shot:
    def shrunk(image: U8) -> U8:
        return np.asarray(cv2.resize(image, SIZE, interpolation=cv2.INTER_AREA), np.uint8)

    return Shot(shrunk(bgr), bgr.shape[1] / len(bgr), None if truth is None else shrunk(truth))


def _arm_of(hand: HandLabel, bgr: U8) -> Arm:
    points, cover = hand.points, hand.cover(bgr.shape)
    wrist = points[0]
    length = max(extent(points), 1.8 * math.dist(wrist, points[9]), 2 * math.dist(*points[[5, 17]]))
    backwards = wrist - points[[2, 5, 9, 13, 17]].mean(axis=0) + 1e-6
    offsets = np.argwhere(cover)[:, ::-1] - wrist
    forearm = offsets[(offsets @ backwards > 0) & (np.hypot(*offsets.T) > 0.4 * length)]
    if len(forearm) > 0.1 * length**2:
        backwards = forearm.mean(axis=0)
    return Arm(hand.side, cover, wrist, length, backwards / np.linalg.norm(backwards))


def _measured(side: Side, cover: Array) -> Arm | None:
    """Return where a mask's arm lies, guessing the wrist from the hand's thickness."""
    points = np.argwhere(cover)[:, ::-1]
    joined = cv2.morphologyEx(cover.view(np.uint8), cv2.MORPH_CLOSE, np.ones((11, 11), np.uint8))
    if not (segments := find_segments(joined, 0.0005)):
        return None
    centre = segments[0].hand_centre()
    inside = cv2.pointPolygonTest(segments[0].contour, centre.tolist(), True)
    radius = max(inside, 0.02 * cover.shape[1])
    root = points[np.argmax(np.linalg.norm(points - centre, axis=1))].astype(float)
    if np.linalg.norm(root - centre) < 3 * radius:  # no forearm shows
        root = centre + np.array([0, 4 * radius])
    backwards = (root - centre) / np.linalg.norm(root - centre)
    wrist = centre + 1.7 * radius * backwards
    return Arm(side, cover * np.uint8(255), wrist, 4 * radius, backwards)


def _cut_out(bgr: U8, arm: Arm) -> Limb | None:
    """Return the arm upright and lengthened, unless the frame's edge cuts its hand."""
    width, height = LIMB_SIZE
    scale = arm.hand_length / HAND_PIXELS
    x, y = arm.wrist + arm.backwards * scale * (height / 2 - WRIST[1])
    crop = Crop(x, y, height * scale, angle_of(-arm.backwards), arm.side == "left")
    columns = slice((height - width) // 2, (height + width) // 2)
    pixels = crop.cut(np.dstack([bgr, arm.cover]), height, cv2.BORDER_CONSTANT)[:, columns]
    is_seen = crop.cut(np.full_like(arm.cover, 255), height, cv2.BORDER_CONSTANT)[:, columns] > 250
    is_seen[:, :2] = is_seen[:, -2:] = is_seen[:2] = False
    is_arm = pixels[..., 3] > 127
    widths = is_arm.sum(axis=1)
    is_cut = ((_grown(pixels[..., 3] // 128, 2) > 0) & ~is_seen).any(axis=1)
    is_thin = (widths < 0.8 * widths[WRIST[1]]) & (np.arange(height) > WRIST[1])
    last = int(np.argmax(np.append(is_cut | is_thin, True))) - 3
    if last < WRIST[1] - 2 or not 0.2 < widths[last] / HAND_PIXELS < 0.9:
        return None
    # The last whole row is drawn out, widening as a forearm does.
    middle = np.flatnonzero(is_arm[last]).mean()
    rows, across = np.indices((height, width), np.float32)
    widening = 1 + 0.2 * (rows - last).clip(0) / HAND_PIXELS
    across = (middle + (across - middle) / widening).astype(np.float32)
    limb = np.asarray(cv2.remap(pixels, across, rows.clip(0, last), cv2.INTER_LINEAR), np.uint8)
    limb[:, [0, -1], 3] = 0
    return Limb(limb, (last - WRIST[1]) / HAND_PIXELS)


def _grown(cover: U8, pixels: int) -> U8:
    return np.asarray(cv2.dilate(cover, np.ones((2 * pixels + 1,) * 2, np.uint8)), np.uint8)


def _without_hands(bgr: U8, hands: U8) -> U8:
    """Patch the hands over with other parts of the frame, with soft seams."""
    is_hand = _grown(hands, 12) > 0
    patches, missing = bgr.copy(), is_hand.copy()
    for down, across in [(1 / 2, 0), (0, 1 / 3), (1 / 2, 1 / 2), (1 / 3, 1 / 5), (0, -1 / 4)]:
        shift = (int(down * bgr.shape[0]), int(across * bgr.shape[1]))
        usable = missing & ~np.roll(is_hand, shift, (0, 1))
        cv2.copyTo(np.roll(bgr, shift, (0, 1)), usable.view(np.uint8), patches)
        missing &= ~usable
    patches[missing] = cv2.mean(bgr, (~is_hand).view(np.uint8))[:3]
    picture = bgr.copy()
    blend(picture, patches, np.asarray(cv2.blur(is_hand * np.uint8(255), (13, 13)), np.uint8))
    return picture

"""Labels hands with an ensemble of MediaPipe's networks, which is better than any one of them.

Each label averages several views by two networks. In a clip a hand is followed forwards and
backwards from wherever the detector finds it, and its side is settled once for the whole track.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np

from handwire.estimators.joints.crops import Crop, crop_around, extent, separation
from handwire.estimators.joints.landmarks import Landmarks, average, read_landmarks
from handwire.estimators.joints.palms import find_palms
from handwire.training.joints import mediapipe
from handwire.training.joints.examples import Example
from handwire_kernels.arrays import U8
from handwire_kernels.cpu.network import OnnxKernel

PIXELS = 224
# The network, the turn in radians, the size and the mirroring of each view that a label averages.
VIEWS = [
    ("full", 0.0, 1.0, True),
    ("full", 0.15, 1.08, False),
    ("full", -0.15, 0.95, False),
    ("full", 0.1, 1.1, True),
    ("lite", 0.0, 1.0, False),
    ("lite", -0.1, 1.04, True),
]
SURE, PLAUSIBLE = 2.0, -0.5  # log odds of presence that start a track, and that continue one
SAME_HAND = 0.35  # of the hand's extent
SEARCH_EVERY = 5  # frames

Track = dict[int, Landmarks]  # by frame


class Teacher:
    def __init__(self, modules: Path) -> None:
        """`modules` is the folder of that name in MediaPipe's wheel."""
        self._palms = OnnxKernel(mediapipe.palm_network(modules, "full")).run
        self._networks = {
            name: OnnxKernel(mediapipe.landmark_network(modules, name)).run
            for name in ("lite", "full")
        }

    def label_still(self, bgr: U8) -> Example:
        """Label a picture that is expected to show one hand or two."""
        clear = _well_exposed(bgr)
        hands = self._search(clear, 160**2, []) or self._search(clear, 256**2, [])
        return self._example(bgr, [(hand, None) for hand in hands], is_complete=bool(hands))

    def label_clip(self, frames: list[U8], is_worn: bool, every: int) -> list[Example]:
        """Follow one person's hands through all the frames, and label one frame in `every`."""
        clear = [_well_exposed(frame) for frame in frames]
        tracks: list[Track] = []
        for index in range(0, len(frames), SEARCH_EVERY):
            known = [track[index] for track in tracks if index in track]
            if len(known) < 2:
                for hand in self._search(clear[index], (256, 352)[index % 2] ** 2, known):
                    tracks.append(self._follow(clear, index, hand, tracks))
        tracks = [track for track in tracks if len(track) >= 4]
        sides = _sides(tracks, is_worn)
        examples = []
        for index in range(0, len(frames), every):
            hands = [(t[index], side) for t, side in zip(tracks, sides, strict=True) if index in t]
            examples.append(self._example(frames[index], hands, is_complete=len(hands) >= 2))
        return examples

    def _read(self, bgr: U8, crop: Crop, name: str = "full") -> Landmarks:
        return read_landmarks(self._networks[name], PIXELS, bgr, crop)

    def _search(self, bgr: U8, area: int, known: list[Landmarks]) -> list[Landmarks]:
        found: list[Landmarks] = []
        for palm in find_palms(self._palms, bgr, area, min_score=-0.8)[:3]:
            hand = self._read(bgr, palm.crop)
            if hand.presence > PLAUSIBLE and _is_new(hand, known + found):
                hand = self._read(bgr, crop_around(hand.points))
                if hand.presence > SURE and _is_new(hand, known + found):
                    found.append(hand)
        return found

    def _follow(self, frames: list[U8], start: int, hand: Landmarks, others: list[Track]) -> Track:
        track = {start: hand}
        for step in (1, -1):
            index = start + step
            while 0 <= index < len(frames):
                seen = self._read(frames[index], crop_around(track[index - step].points))
                if separation(seen.points, track[index - step].points) > 0.2:
                    seen = self._read(frames[index], crop_around(seen.points))
                rivals = [other[index] for other in others if index in other]
                if seen.presence < PLAUSIBLE or not _is_new(seen, rivals):
                    break
                track[index] = seen
                index += step
        return track

    def _example(
        self, bgr: U8, hands: Sequence[tuple[Landmarks, bool | None]], is_complete: bool
    ) -> Example:
        clear = _well_exposed(bgr)
        labels = [self._ensemble(clear, hand, is_left) for hand, is_left in hands]
        return Example(
            bgr,
            np.reshape([label.points for label, _ in labels], (-1, 21, 3)),
            np.reshape([label.shape_m for label, _ in labels], (-1, 21, 3)),
            np.array([label.leftness > 0 for label, _ in labels], float),
            np.array([doubt for _, doubt in labels]),
            is_complete,
        )

    def _ensemble(self, bgr: U8, hand: Landmarks, is_left: bool | None) -> tuple[Landmarks, float]:
        """Return the weighted mean of the views, and how far they lie from it."""
        at = crop_around(hand.points)
        views = [hand] + [
            self._read(bgr, Crop(at.x, at.y, at.size * size, at.angle + turn, mirrored), name)
            for name, turn, size, mirrored in VIEWS
        ]
        if is_left is None:
            is_left = average(views).leftness > 0
        sign = 1 if is_left else -1
        median = np.median([view.points for view in views], axis=0)
        off = np.array([separation(view.points, median) for view in views])
        # A view that takes the hand for the other one has also taken its palm for its back.
        odds = np.array([[view.presence, sign * view.leftness] for view in views])
        trust = (1 / (1 + np.exp(-odds))).prod(axis=1)
        label = average(views, (trust + 0.01) / (off + np.median(off)) ** 2)
        doubt = np.median(off) / max(trust.mean(), 0.1) ** 0.5
        return replace(label, leftness=sign), float(doubt)


def _well_exposed(bgr: U8) -> U8:
    """Brighten a dark picture: the teachers get a clearer view than the student will."""
    level = max(float(bgr[::8, ::8].mean()) / 255, 0.05)
    gamma = np.clip(np.log(0.42) / np.log(min(level, 0.9)), 0.55, 1)
    table = (255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8)
    return np.asarray(cv2.LUT(bgr, table), np.uint8)


def _is_new(hand: Landmarks, known: list[Landmarks]) -> bool:
    return all(separation(hand.points, other.points) > SAME_HAND for other in known)


def _sides(tracks: list[Track], is_worn: bool) -> list[bool]:
    """Say which tracks are left hands, from the networks' votes and from where the wrists lie."""
    odds = [np.mean([np.clip(hand.leftness, -3, 3) for hand in t.values()]) for t in tracks]
    for first, second in combinations(range(len(tracks)), 2):
        for index in tracks[first].keys() & tracks[second].keys():
            one, other = tracks[first][index].points, tracks[second][index].points
            vote = 3 * np.clip((other[0, 0] - one[0, 0]) / extent(one), -1, 1)
            vote *= 1 if is_worn else -1
            odds[first] += vote / len(tracks[first])
            odds[second] -= vote / len(tracks[second])
    return [bool(value > 0) for value in odds]

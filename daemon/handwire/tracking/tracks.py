"""Follows one left and one right hand: their ids, their sides and their motion."""

import math
from dataclasses import dataclass, replace
from itertools import count, permutations

import numpy as np

from handwire.result import SIDES, Hand, Side, Sighting
from handwire.tracking.one_euro import OneEuro

MAX_GAP_S = 0.5
MAX_HIDDEN_S = 2.0  # for a hand that vanished at the other one
# Distances are in frame widths.
NEAR = 0.12
NEAR_PER_S = 0.6  # a hand that has been out of sight may have gone farther
MAX_LEAD_S = 0.1  # how far ahead a velocity is believed
# A settled track outweighs any one frame's evidence, but not a run of it.
MAX_EVIDENCE = 6.0
MAX_LOYALTY = 16.0
SETTLING_S = 0.6
# For `OneEuro`: hertz for each unit of speed, and the speed of noise.
CENTRE_FILTER = (70.0, 0.05)
JOINT_FILTER = (65.0, 0.12)  # metres a second
SIGNS: dict[Side, int] = {"left": 1, "right": -1}


@dataclass
class _Track:
    id: int
    seen_s: float
    place: tuple[float, float]
    centre: OneEuro
    trust: float  # in its side, 0..1
    placed_s: float  # when it was last seen, or taken to be behind the other hand
    joints: OneEuro | None = None

    def strangeness(self, place: tuple[float, float], width: int, time_s: float) -> float:
        """How far `place` is from where the hand is expected; 1 is still near."""
        gap_s = time_s - self.placed_s
        dx, dy = (min(gap_s, MAX_LEAD_S) * width * self.centre.velocities[0]).tolist()
        miss = math.dist(place, (self.place[0] + dx, self.place[1] + dy))
        return miss / width / (NEAR + NEAR_PER_S * gap_s)

    def is_elsewhere(self, place: tuple[float, float], width: int, time_s: float) -> bool:
        """A hand that was hidden may come out anywhere."""
        return self.placed_s == self.seen_s and self.strangeness(place, width, time_s) > 3


class Tracks:
    def __init__(self, *, smooth: bool, hold_sides: bool) -> None:
        self._smooth = smooth
        self._loyalty = MAX_LOYALTY * hold_sides
        self._unused_ids = count(1)
        self._tracks: dict[Side, _Track] = {}
        self._last_s = -math.inf

    def forget(self) -> None:
        self._tracks = {}

    def continue_from(self, earlier: "Tracks") -> None:
        self._unused_ids, self._last_s = earlier._unused_ids, earlier._last_s
        # Another model may have other joints.
        self._tracks = {side: replace(each, joints=None) for side, each in earlier._tracks.items()}

    def follow(self, sightings: list[Sighting], width: int, time_s: float) -> list[Hand]:
        """At most two sightings."""
        self._tracks = {
            side: track
            for side, track in self._tracks.items()
            if track.placed_s <= time_s
            and (time_s - track.placed_s <= MAX_GAP_S or track.seen_s == self._last_s)
        }
        self._last_s = time_s

        def support(sighting: Sighting, side: Side) -> float:
            # Soft, so that two sure sightings of one side still rank.
            evidence = SIGNS[side] * MAX_EVIDENCE / 2 * math.tanh(sighting.leftness / MAX_EVIDENCE)
            if not (track := self._tracks.get(side)):
                return evidence
            nearness = math.exp(-track.strangeness(sighting.place, width, time_s))
            return evidence + self._loyalty * track.trust * nearness

        sides = max(
            permutations(SIDES, len(sightings)),
            key=lambda sides: sum(map(support, sightings, sides)),
        )
        found = dict(zip(sides, sightings, strict=True))
        if len(sightings) == 1:
            self._hide_behind(sightings[0], width, time_s)
        return [self._advance(side, found[side], width, time_s) for side in SIDES if side in found]

    def _hide_behind(self, sighting: Sighting, width: int, time_s: float) -> None:
        """Where two hands have become one, both may be there: evidence tells which shows."""
        for track in self._tracks.values():
            is_recent = time_s - track.seen_s <= MAX_HIDDEN_S
            if is_recent and track.strangeness(sighting.place, width, time_s) < 1:
                track.place, track.placed_s = sighting.place, time_s

    def _advance(self, side: Side, sighting: Sighting, width: int, time_s: float) -> Hand:
        hand = sighting.as_side(side)
        centre = np.array([hand.centre]) / width
        agreement = math.tanh(SIGNS[side] * sighting.leftness / 3)
        track = self._tracks.get(side)
        if not track or track.is_elsewhere(sighting.place, width, time_s):
            filtered = OneEuro(centre, *CENTRE_FILTER)
            track = self._tracks[side] = _Track(
                next(self._unused_ids), time_s, sighting.place, filtered, agreement / 2, time_s
            )
        elapsed_s, track.seen_s = time_s - track.seen_s, time_s
        track.trust = min(max(track.trust + agreement * elapsed_s / SETTLING_S, 0), 1)

        hand.id, track.place, track.placed_s = track.id, sighting.place, time_s
        track.centre.update(centre, elapsed_s)
        hand.velocity = tuple((track.centre.velocities[0] * width).tolist())
        if self._smooth:
            hand.centre = tuple((track.centre.points[0] * width).tolist())
        if hand.joints is None:
            track.joints = None
            return hand
        track.joints = track.joints or OneEuro(hand.joints, *JOINT_FILTER)
        track.joints.update(hand.joints, elapsed_s)
        hand.joint_velocities = track.joints.velocities.copy()
        if self._smooth:
            hand.joints = track.joints.points.copy()
        return hand

"""Assigns each frame's detections to tracks, which gives them their ids and sides."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import count
from typing import NamedTuple

import numpy as np
from lap import lapjv

from handwire.estimators.base import Detection, Pose
from handwire.frame import Intrinsics
from handwire.result import SIDES, Side
from handwire.tracking.palm import measure_palm
from handwire.tracking.track import SIGNS, Track, TrackedHand
from handwire_kernels.arrays import F64

MAX_GAP_S = 0.5
MAX_HIDDEN_S = 2.0  # for a hand that vanished at another one
MAX_FRAME_GAP_S = 2.1  # time-lapse footage up to this slow still links its frames
# A settled track outweighs any one frame's evidence, but not a run of it.
MAX_EVIDENCE = 6.0
MAX_LOYALTY = 16.0
CROWDING = 3.5  # so that a second right hand, with no left in view, must be sure of its side
TIE_BREAK = 1e-3  # in favour of carrying on a near track, and against ending a far one


class Slot(NamedTuple):
    """What a detection can be assigned to: a track, or a new one of a side."""

    side: Side
    track: Track | None = None
    crowding: float = 0.0  # what it costs, as a further hand of a side


class Tracks:
    def __init__(self, *, smooth: bool, hold_sides: bool, hands_a_side: int = 1) -> None:
        self._smooth, self._hands_a_side = smooth, hands_a_side
        self._loyalty = MAX_LOYALTY * hold_sides
        self._unused_ids = count(1)
        self._tracks: dict[int, Track] = {}
        self._last_s = -math.inf
        self._camera_to_world: F64 | None = None
        _compile()

    def forget(self) -> None:
        self._tracks, self._last_s = {}, -math.inf

    def continue_from(self, earlier: "Tracks") -> None:
        self._unused_ids, self._last_s = earlier._unused_ids, earlier._last_s
        self._tracks = earlier._tracks
        for track in self._tracks.values():
            track.forget_joints()  # another model may have other joints

    def time_since_last(self, time_s: float) -> float | None:
        """Return the time since the last frame, or None unless this one follows on from it."""
        return time_s - self._last_s if 0 <= time_s - self._last_s <= MAX_FRAME_GAP_S else None

    def follow(
        self,
        found: Sequence[Detection],
        width: int,
        time_s: float,
        camera: Intrinsics,
        camera_to_world: F64 | None = None,
        is_still: bool = False,
    ) -> list[TrackedHand]:
        """Return a hand for each detection, the left ones first."""
        self._tracks = {
            id: track
            for id, track in self._tracks.items()
            if 0 <= time_s - track.placed_s <= MAX_GAP_S
            or (track.seen_s == self._last_s and self.time_since_last(time_s) is not None)
        }
        self._last_s = time_s
        assigned = self._assign(found, width, time_s)
        if len(found) < len(self._tracks) or len(found) == 1:
            self._hide_behind(found, width, time_s)
        earlier, self._camera_to_world = self._camera_to_world, camera_to_world
        if earlier is not None and camera_to_world is not None:
            motion = np.asarray(np.linalg.solve(camera_to_world, earlier), float)
            for each in self._tracks.values():
                each.follow_camera(motion, camera)
        hands = []
        for (side, track, _), detection in assigned:
            if track and track.rules_out(detection, width, time_s):
                del self._tracks[track.id]
            if not track or track.id not in self._tracks:
                track = Track(next(self._unused_ids), side, detection, time_s, is_still)
                self._tracks[track.id] = track
            hands.append(track.advance(detection, width, time_s, camera, self._smooth))
        return hands

    def _assign(
        self, found: Sequence[Detection], width: int, time_s: float
    ) -> list[tuple[Slot, Detection]]:
        if not found:
            return []
        slots = []
        for side in SIDES:
            taken = [Slot(side, track) for track in self._tracks.values() if track.side == side]
            slots += taken
            slots += [
                Slot(side, None, CROWDING * bool(n)) for n in range(len(taken), self._hands_a_side)
            ]

        def support(detection: Detection, slot: Slot) -> float:
            # Soft, so that two sure detections of one side still rank.
            leftness = MAX_EVIDENCE / 2 * math.tanh(detection.leftness / MAX_EVIDENCE)
            if not slot.track:
                return SIGNS[slot.side] * leftness - slot.crowding
            miss = slot.track.miss(detection.place, width, time_s)
            pull = self._loyalty * slot.track.trust * math.exp(-miss)
            return SIGNS[slot.side] * leftness + pull + TIE_BREAK * max(1 - miss / 3, -1)

        if len(found) == 1:  # the usual case needs no solver
            return [(max(slots, key=lambda slot: support(found[0], slot)), found[0])]
        costs = np.array([[-support(each, slot) for slot in slots] for each in found])
        _, _, rows = lapjv(costs - costs.min(), extend_cost=True)
        return [
            (slot, found[row]) for slot, row in zip(slots, rows.tolist(), strict=True) if row >= 0
        ]

    def _hide_behind(self, found: Sequence[Detection], width: int, time_s: float) -> None:
        """Keep alive a track that vanished at another hand, since it may be behind that one."""
        for track in self._tracks.values():
            near = [each for each in found if track.miss(each.place, width, time_s) < 1]
            if near and time_s - track.seen_s <= MAX_HIDDEN_S:
                track.place, track.placed_s = near[0].place, time_s


@cache
def _compile() -> None:
    """Follow a made-up hand, so that the first real one does not wait for the compiler."""
    pose = Pose(1.0, (0.0, 0.0), 0.0, np.ones((21, 3)), np.ones((21, 2)), "color")
    found = Detection(pose.centre, None, {"left": pose})
    Track(0, "left", found, 0.0).advance(found, 1, 0.0, (1.0, 1.0, 0.0, 0.0), smooth=True)
    measure_palm(pose.joints, np.arange(14), 1.0)

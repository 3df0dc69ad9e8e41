"""Steadies each hand's gesture, and turns changes over time into events."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from handwire.analysis.swipes import Swipes
from handwire.result import Hand
from handwire_client.events import Event, OpenEvents
from handwire_kernels.arrays import F64

# A state starts above the first level and ends below the second, so that it cannot flicker.
LEVELS = {"pinch": (0.85, 0.6), "grab": (0.8, 0.6), "contact": (0.65, 0.35)}
FIST_GRAB = 0.65
FIST_REACH = 1.1  # from the wrist to the index finger's tip, in lengths of the palm
GESTURE_START_S, GESTURE_END_S = 0.12, 0.09  # for which a pose must be held, or be gone
WORN_GESTURE_START_S = 0.19  # a wearer's hands pass through named poses as they work
MAX_GESTURE_SPEED = 0.3  # metres a second: a hand on its way somewhere passes through many poses
MAX_ABSENCE_S = 0.5

Change = tuple[str, str | None]  # an event's type and name


class _HandState:
    def __init__(self, hand: Hand, time_s: float) -> None:
        self.side, self.seen_s = hand.side, time_s
        self.gesture: str | None = None
        self._states: set[str] = set()
        self._candidate: str | None = None
        self._candidate_s = self._confirmed_s = time_s
        self._swipes = Swipes(time_s)

    def advance(self, hand: Hand, time_s: float, to_user: F64, is_worn: bool) -> Iterator[Change]:
        self.seen_s = time_s
        for state, (_, end) in LEVELS.items():
            if (level := getattr(hand, state)) is None:
                continue  # joints that are lost for a moment end nothing
            if state not in self._states and starts(state, hand):
                self._states.add(state)
                yield f"{state}_start", None
            elif state in self._states and level < end:
                self._states.remove(state)
                yield f"{state}_end", None
        yield from self._follow_gesture(hand, time_s, is_worn)
        if direction := self._swipes.follow(hand, time_s, to_user, is_worn, self.gesture):
            yield "swipe", direction

    def _follow_gesture(self, hand: Hand, time_s: float, is_worn: bool) -> Iterator[Change]:
        if hand.gesture == self.gesture:
            self._confirmed_s = time_s
        if hand.gesture != self._candidate or _speed(hand) > MAX_GESTURE_SPEED:
            self._candidate, self._candidate_s = hand.gesture, time_s
        if self.gesture and time_s - self._confirmed_s >= GESTURE_END_S:
            yield "gesture_end", self.gesture
            self.gesture = None
        hold_s = WORN_GESTURE_START_S if is_worn else GESTURE_START_S
        if hand.gesture and not self.gesture and time_s - self._candidate_s >= hold_s:
            self.gesture, self._confirmed_s = hand.gesture, time_s
            yield "gesture_start", self.gesture

    def leave(self) -> list[Change]:
        ends: list[Change] = [(f"{state}_end", None) for state in sorted(self._states)]
        return [*ends, *[("gesture_end", self.gesture)] * bool(self.gesture), ("leave", None)]


def starts(state: str, hand: Hand) -> bool:
    """Tell whether the hand is as it must be for that state of LEVELS to start."""
    is_high = (getattr(hand, state) or 0) > LEVELS[state][0]
    if state == "pinch":  # in a fist the thumb lies on the index finger too
        return is_high and not _is_fist(hand)
    return is_high or (state == "grab" and _is_fist(hand))


def _is_fist(hand: Hand) -> bool:
    """Judge by the index finger, since many people pinch with the other three curled."""
    if hand.joints is None or hand.angles is None:  # only MediaPipe's 21 joints have angles
        return (hand.grab or 0) > LEVELS["grab"][0]
    if (hand.grab or 0) < FIST_GRAB:
        return False
    wrist, tip, middle, ring = hand.joints[[0, 8, 9, 13]]
    return math.dist(wrist, tip) < FIST_REACH * math.dist(wrist, (middle + ring) / 2)


def _speed(hand: Hand) -> float:
    """Return the speed across the picture only, since colour's distance is noisy."""
    if hand.joint_velocities is None:
        return 0.0
    x, y, _ = hand.joint_velocities.mean(axis=0).tolist()
    return float((x * x + y * y) ** 0.5)


class EventDetector:
    def __init__(self) -> None:
        self._hands: dict[int, _HandState] = {}
        self._log = EventLog()

    def follow(
        self, hands: Sequence[Hand], frame: int, time_s: float, to_user: F64, is_worn: bool
    ) -> list[Event]:
        """Return a frame's events, and replace each hand's gesture by its steadied one.

        `to_user` takes the camera's x and y to the person's own right and down.
        """
        present, events = {hand.id for hand in hands}, []
        for id, state in list(self._hands.items()):
            if id not in present and not 0 <= time_s - state.seen_s <= MAX_ABSENCE_S:
                del self._hands[id]
                events += [
                    Event(kind, frame, time_s, id, state.side, n) for kind, n in state.leave()
                ]
        for hand in hands:
            changes: list[Change] = []
            if not (watched := self._hands.get(hand.id)):
                watched = self._hands[hand.id] = _HandState(hand, time_s)
                changes.append(("enter", None))
            changes += watched.advance(hand, time_s, to_user, is_worn)
            hand.gesture = watched.gesture
            events += [Event(kind, frame, time_s, hand.id, hand.side, n) for kind, n in changes]
        return self._log.add(events, frame, time_s)

    def finish(self) -> list[Event]:
        """Return an end for everything that has started."""
        self._hands.clear()
        return self._log.close()


class EventLog:
    """Numbers a stream's events, and keeps their starts and ends in pairs."""

    def __init__(self, count: int = 0) -> None:
        self.count, self._open = count, OpenEvents()

    def add(self, events: Sequence[Event], frame: int, time_s: float) -> list[Event]:
        self._open.frame, self._open.time = frame, time_s
        placed = (replace(event, frame=frame, time=time_s) for event in events)
        return self._numbered(list(self._open.paired(placed)))

    def close(self) -> list[Event]:
        return self._numbered(self._open.close())

    def _numbered(self, events: list[Event]) -> list[Event]:
        first, self.count = self.count + 1, self.count + len(events)
        return [replace(event, seq=seq) for seq, event in enumerate(events, first)]

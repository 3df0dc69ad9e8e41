"""Finds quick, straight sweeps of an open hand."""

import math
from collections import deque

from handwire.estimators.actions.estimator import is_at_work
from handwire.result import Hand
from handwire_kernels.arrays import F64

WINDOW_S = 0.35
MIN_LENGTH_M = 0.16
MAX_SLANT = 0.5  # sideways over forwards
MIN_STRAIGHTNESS = 0.9
MAX_GRAB = 0.3
ARRIVING_S = 0.4  # a hand that comes into view is not swiping
RETURNING_S = 0.7  # nor is one that comes back from a swipe
SHOWN_WITHIN_S = 0.6


class Swipes:
    def __init__(self, time_s: float) -> None:
        self._path: deque[tuple[float, float, float]] = deque()  # time, and the ray's x and y
        self._ready_s = time_s + ARRIVING_S
        self._shown_s = -math.inf

    def follow(
        self, hand: Hand, time_s: float, to_user: F64, is_worn: bool, gesture: str | None
    ) -> str | None:
        """Return the direction of a swipe that this frame completes."""
        if gesture == "open_palm":
            self._shown_s = time_s
        is_free = (hand.grab or 0) < MAX_GRAB and not is_at_work(hand.contact, is_worn)
        if not hand.palm or not is_free or time_s < self._ready_s:
            self._path.clear()
            return None
        distance_m = float(hand.palm.position[2])
        x, y = (hand.palm.position[:2] @ to_user / distance_m).tolist()
        self._path.append((time_s, x, y))
        while time_s - self._path[0][0] > WINDOW_S:
            self._path.popleft()
        across, down = x - self._path[0][1], y - self._path[0][2]
        forwards, sideways = max(abs(across), abs(down)), min(abs(across), abs(down))
        if forwards * distance_m < MIN_LENGTH_M or sideways > MAX_SLANT * forwards:
            return None
        points = [each[1:] for each in self._path]
        if math.hypot(across, down) < MIN_STRAIGHTNESS * sum(map(math.dist, points, points[1:])):
            return None
        # A turn of the head sweeps every hand across the picture, so a wearer shows a palm first.
        if is_worn and time_s - self._shown_s > SHOWN_WITHIN_S:
            return None
        self._ready_s = time_s + RETURNING_S
        if abs(across) > abs(down):
            return "right" if across > 0 else "left"
        return "down" if down > 0 else "up"

"""Clocks that survive jumps: Unix time, a stream's time, and the pace of playback."""

import math
import threading
import time

USUAL_PERIOD_S = 1 / 30
MIN_PERIOD_S, MAX_PERIOD_S = 1e-3, 1.0  # steps outside this range say nothing about the frame rate
MAX_JITTER_S = 0.5  # a clock that falls further behind than this has jumped
MAX_PAUSE_S = 2.0  # playback cuts a longer gap down to this
MAX_LAG_S = 1.0  # playback that falls further behind than this does not try to catch up

_UNIX_AT_ZERO_S = time.time() - time.monotonic()


def steady_unix_s(monotonic_s: float | None = None) -> float:
    """Return Unix time. The system's clock is read once, so setting it later changes nothing."""
    return _UNIX_AT_ZERO_S + (time.monotonic() if monotonic_s is None else monotonic_s)


class Timeline:
    """Turns one stream's timestamps into times that only rise.

    A timestamp that rises is kept. One that is slightly out of order is moved to just after the
    last, and the rest are untouched. After a jump back, all later timestamps are shifted.
    """

    def __init__(self) -> None:
        self._shift_s, self._period_s = 0.0, USUAL_PERIOD_S
        self._last_s = -math.inf
        self._is_cut = self._was_moved = False

    def cut(self) -> None:
        """Make the next timestamp, whatever it is, follow the last by one frame."""
        self._is_cut = math.isfinite(self._last_s)

    def place(self, stamp_s: float, waited_s: float = 0.0) -> float:
        """Return the frame's time. `waited_s` is how long a live source took to send it."""
        time_s = stamp_s + self._shift_s
        step_s = time_s - self._last_s
        if self._is_cut or step_s < -MAX_JITTER_S:
            time_s = self._last_s + max(self._period_s, waited_s)
            self._shift_s = time_s - stamp_s
        elif step_s <= 0:
            time_s = self._last_s + self._period_s / 2  # so the source's clock catches up
        elif MIN_PERIOD_S <= step_s <= MAX_PERIOD_S and not self._was_moved:
            self._period_s = step_s
        self._is_cut, self._was_moved = False, step_s <= 0
        self._last_s = time_s
        return time_s


class Pace:
    """Waits so that recorded times pass at `speed`, or not at all if that is 0.

    `period_s` is a time between frames that is waited out however long it is.
    """

    def __init__(
        self, speed: float, stop: threading.Event | None = None, period_s: float = 0.0
    ) -> None:
        self._speed, self._stop = speed, stop or threading.Event()
        self._longest_step_s = max(period_s, MAX_PAUSE_S)
        self._last_s, self._due_s = math.inf, -math.inf

    def wait_until(self, time_s: float) -> None:
        if self._speed:
            step_s = min(max(time_s - self._last_s, 0), self._longest_step_s)
            now_s, due_s = time.monotonic(), self._due_s + step_s / self._speed
            self._last_s, self._due_s = time_s, due_s if due_s > now_s - MAX_LAG_S else now_s
            self._stop.wait(self._due_s - now_s)

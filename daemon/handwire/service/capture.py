"""Plays a source into a ring."""

import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass

from handwire.errors import require
from handwire.frame import Frame
from handwire.service.ring import Ring


@dataclass(frozen=True)
class Playback:
    every_frame: bool = False
    speed: float = 1.0  # 0 is as fast as the source decodes

    def __post_init__(self) -> None:
        require(
            self.speed == 0 or self.speed >= 1e-3,
            f"speed must be 0 or 0.001 and up, not {self.speed}",
        )


def capture(frames: Iterable[Frame], ring: Ring, playback: Playback, stop: threading.Event) -> None:
    origin_s = None  # the clock's reading at the source's time zero
    for frame in frames:
        if playback.speed:
            due_s = frame.time_s / playback.speed
            if origin_s is None:
                origin_s = time.monotonic() - due_s
            stop.wait(origin_s + due_s - time.monotonic())
        if stop.is_set() or ring.is_closed:
            return
        # A newer still is no substitute for an older one.
        ring.put(frame, keep_all=playback.every_frame or frame.still)

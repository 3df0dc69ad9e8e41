"""A pipeline's time a frame, through the Python API."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from handwire.frame import Frame
from handwire.tracker import Tracker


@dataclass(frozen=True)
class Timing:
    p50_ms: float
    p99_ms: float
    cpu_ms: float  # a frame, on all threads

    @classmethod
    def of(cls, times_s: Sequence[float], cpu_s: float) -> Self:
        p50_ms, p99_ms = 1000 * np.percentile(times_s, [50, 99])
        return cls(float(p50_ms), float(p99_ms), 1000 * cpu_s / len(times_s))


def to_line(tracker: Tracker, frame: Frame) -> str:
    return json.dumps(tracker.process(frame).to_dict())


def time_pipeline(tracker: Tracker, frames: Sequence[Frame], rounds: int = 1) -> Timing:
    """Time each frame until its line of JSON is made."""
    tracker.prepare(frames[0])
    times_s, cpu_s = [], time.process_time()
    for frame in [*frames] * rounds:
        started_s = time.perf_counter()
        to_line(tracker, frame)
        times_s.append(time.perf_counter() - started_s)
    return Timing.of(times_s, time.process_time() - cpu_s)


def resized(frame: Frame, size: tuple[int, int]) -> Frame:
    across, down = (new / old for new, old in zip(size, frame.size, strict=True))
    methods = {"color": cv2.INTER_CUBIC, "depth_mm": cv2.INTER_NEAREST}
    images = {
        name: cv2.resize(image, size, interpolation=methods[name])
        for name, image in frame.images.items()
    }
    camera = frame.intrinsics and np.multiply(frame.intrinsics, (across, down) * 2).tolist()
    return replace(frame, **images, intrinsics=camera)  # type: ignore[arg-type]

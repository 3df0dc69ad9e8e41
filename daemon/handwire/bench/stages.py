"""Where a frame's time goes on the CPU, beside the least that each stage could take."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from typing import Any
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from handwire.bench.timing import to_line
from handwire.color.context_pipeline import ContextPipeline
from handwire.frame import Frame
from handwire.tracker import Tracker
from handwire.tracking.tracks import Tracks
from handwire_kernels.context_layout import CELLS_ACROSS, CELLS_DOWN, INPUT_HEIGHT, SAMPLES
from handwire_kernels.cpu import context
from handwire_kernels.cpu.depth import DepthKernels

CELL_BYTES = 4 * CELLS_ACROSS * CELLS_DOWN


def _shrinking_bytes(_: object, bgr: Any) -> int:
    return int(bgr[0].nbytes * min(len(bgr), SAMPLES * INPUT_HEIGHT))


def _network_bytes(kernel: Any, *_: object) -> int:
    return int(2 * kernel.maps.nbytes + kernel.weights.nbytes)  # each map is written, then read


def _pose_bytes(_: object, views: Any, model: Any) -> int:
    stages = (*model.stages, model.judge)
    return len(views) * sum(each.repeats * int(each.network.weights.nbytes) for each in stages)


# Name, where it is, and the bytes that a call with those arguments must move.
STAGES: list[tuple[str, Any, str, Callable[..., int]]] = [
    ("shrinking", context.NetworkKernel, "load", _shrinking_bytes),
    ("network", context.NetworkKernel, "forward", _network_bytes),
    ("edges", context, "refine", lambda rows, *_: 6 * CELL_BYTES + rows.size // 24),
    (
        "outlines",
        ContextPipeline,
        "read",
        lambda _, maps, *__: 3 * CELL_BYTES + maps.hand_bits.nbytes,
    ),
    ("seeds", DepthKernels, "seeds", lambda k: k._depth_mm.nbytes // k._stride),
    (
        "detection",
        DepthKernels,
        "inspect",
        lambda _, views, reader: len(views) * 2 * reader.side**2 + reader.network.weights.nbytes,
    ),
    ("pose", DepthKernels, "estimate", _pose_bytes),
    ("tracking", Tracks, "follow", lambda *_: 0),
]


@dataclass(frozen=True)
class Stage:
    name: str
    ms: float
    share: float
    floor_ms: float  # its bytes at the speed of a copy; for the network, its products if longer


def time_stages(tracker: Tracker, frames: Sequence[Frame]) -> list[Stage]:
    spent_s: dict[str, float] = {}
    floors_s: dict[str, float] = defaultdict(float)
    bytes_per_s, products_per_s = _copy_speed(), _matrix_speed()

    def timed(name: str, function: Callable[..., Any], moved: Callable[..., int]) -> Any:
        def call(*arguments: Any) -> Any:
            started_s = time.perf_counter()
            value = function(*arguments)
            spent_s[name] = spent_s.get(name, 0) + time.perf_counter() - started_s
            products = _products(arguments[0]) if name == "network" else 0
            floors_s[name] += max(moved(*arguments) / bytes_per_s, products / products_per_s)
            return value

        return call

    tracker.prepare(frames[0])
    with ExitStack() as patches:
        for name, owner, attribute, moved in STAGES:
            wrapper = timed(name, getattr(owner, attribute), moved)
            patches.enter_context(patch.object(owner, attribute, wrapper))
        started_s = time.perf_counter()
        for frame in frames:
            to_line(tracker, frame)
        whole_s = time.perf_counter() - started_s
    spent_s["the rest, and JSON"] = whole_s - sum(spent_s.values())
    scale, total_s = 1000 / len(frames), sum(spent_s.values())
    return [
        Stage(name, s * scale, s / total_s, floors_s[name] * scale) for name, s in spent_s.items()
    ]


@cache
def _products(kernel: context.NetworkKernel) -> int:
    steps = kernel.steps
    sizes = [steps[key].astype(np.int64) for key in ("height", "width", "inputs", "channels")]
    return int(np.sum(np.prod(sizes, axis=0) * steps["side"] ** 2))


def _fastest_s(work: Callable[[], object]) -> float:
    times_s = []
    for _ in range(20):
        started_s = time.perf_counter()
        work()
        times_s.append(time.perf_counter() - started_s)
    return min(times_s)


def _copy_speed() -> float:
    """Bytes read and written a second, for arrays of a frame's size."""
    source, target = np.ones((2, 1280 * 720 * 3), np.uint8)
    return float(2 * source.nbytes / _fastest_s(lambda: np.copyto(target, source)))


def _matrix_speed() -> float:
    """BLAS's products a second on one core."""
    matrix = np.ones((512, 512), np.float32)
    with threadpool_limits(1):
        return float(len(matrix) ** 3 / _fastest_s(lambda: matrix @ matrix))

"""Where a frame's time goes on the CPU, beside the least that each stage could take."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from handwire.bench.timing import to_line
from handwire.estimators.masks.estimator import MaskEstimator
from handwire.frame import Frame
from handwire.tracker import Tracker
from handwire_kernels.cpu import edges, masks
from handwire_kernels.cpu.depth import DepthKernels
from handwire_kernels.cpu.network import OnnxKernel
from handwire_kernels.mask_layout import INPUT_HEIGHT, SAMPLES


def _pose_bytes(_: object, views: Any, model: Any, __: object) -> int:
    stages = (*model.stages, model.judge)
    return len(views) * sum(each.repeats * int(each.network.weights.nbytes) for each in stages)


# Each stage's function, its name, and the work that a call with those arguments cannot avoid:
# products for a network, and bytes read or written for the others.
STAGES: list[tuple[Callable[..., Any], str, Callable[..., int]]] = [
    (masks.shrink, "shrinking", lambda bgr: bgr[: SAMPLES * INPUT_HEIGHT].nbytes),
    (
        OnnxKernel.run,
        "network",
        lambda k, crops: len(crops) * k.network.products(*crops.shape[1:3]),
    ),
    (edges.refine, "edges", lambda rows, _, cells: cells.nbytes + rows.size // 24),
    (
        MaskEstimator.detect,
        "outlines",
        lambda _, __, m, ___: m.logits.nbytes + m.hand_bits.nbytes,
    ),
    (DepthKernels.seeds, "seeds", lambda k: k.depth_mm.nbytes // k.stride),
    (
        DepthKernels.inspect,
        "detection",
        lambda _, views, reader: len(views) * 2 * reader.side**2 + reader.network.weights.nbytes,
    ),
    (DepthKernels.estimate, "pose", _pose_bytes),
]


@dataclass(frozen=True)
class StageTime:
    name: str
    ms: float
    share: float
    floor_ms: float  # the time to copy its bytes, or for BLAS to do a network's products


def time_stages(tracker: Tracker, frames: Sequence[Frame]) -> list[StageTime]:
    """Return each stage's CPU time for a frame, as Python's profiling hook sees it."""
    stages = {function.__code__: (name, work_of) for function, name, work_of in STAGES}
    spent_s: dict[str, float] = defaultdict(float)
    work: dict[str, int] = defaultdict(int)

    def observe(call: FrameType, event: str, _: object) -> None:
        if event in ("call", "return") and (code := call.f_code) in stages:
            name, work_of = stages[code]
            if event == "call":
                work[name] += work_of(*map(call.f_locals.get, code.co_varnames[: code.co_argcount]))
            spent_s[name] += time.thread_time() * (1 if event == "return" else -1)

    # The hook slows the Python between the stages, so the whole is timed in a pass without it.
    for hook in (observe, None):
        tracker.prepare(frames[0])
        started_s = time.thread_time()
        sys.setprofile(hook)
        try:
            for frame in frames:
                to_line(tracker, frame)
        finally:
            sys.setprofile(None)
    whole_s = time.thread_time() - started_s
    spent_s["tracking, JSON and the rest"] = max(whole_s - sum(spent_s.values()), 0)
    speeds = defaultdict(_copy_speed, network=_matrix_speed())
    scale, total_s = 1000 / len(frames), sum(spent_s.values())
    return [
        StageTime(name, s * scale, s / total_s, work[name] / speeds[name] * scale)
        for name, s in spent_s.items()
    ]


def _fastest_s(work: Callable[[], object]) -> float:
    times_s = []
    for _ in range(20):
        started_s = time.thread_time()
        work()
        times_s.append(time.thread_time() - started_s)
    return min(times_s)


def _copy_speed() -> float:
    """Return the bytes read and written in a second of copying arrays of a frame's size."""
    source, target = np.ones((2, 1280 * 720 * 3), np.uint8)
    return float(2 * source.nbytes / _fastest_s(lambda: np.copyto(target, source)))


def _matrix_speed() -> float:
    """Return the multiply-adds that BLAS does in a second on one core."""
    matrix = np.ones((512, 512), np.float32)
    with threadpool_limits(1):
        return float(len(matrix) ** 3 / _fastest_s(lambda: matrix @ matrix))

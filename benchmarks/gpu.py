"""Every GPU figure, beside the same machine's CPU and the card's upload rate."""

import argparse
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from copy import deepcopy
from dataclasses import replace
from itertools import repeat

import cv2
import numpy as np

from common import HD, kitchen_pool, kitchen_video, table, times_ms
from handwire import Frame, Tracker
from handwire.datasets.pose import CVAR_CAMERA
from handwire.estimators.base import Hints, Options
from handwire.estimators.depth.estimator import DepthEstimator
from handwire.estimators.depth.model import PoseModel
from handwire.estimators.forests.illumination import decaying_weights, hsv_histogram, nearest
from handwire.estimators.forests.tables import tabulate
from handwire.estimators.masks.estimator import MaskEstimator
from handwire.estimators.masks.model import ColorModel
from handwire.models.store import shipped_model
from handwire_kernels.cpu import CpuBackend
from handwire_kernels.cuda import CudaBackend
from handwire_kernels.cuda.color_walk import ForestKernel, TreeKernel
from handwire_kernels.cuda.device import Buffer
from pipeline_speed import cvar_frames
from soak import received, service

FUSED, POOL = 5, 20
PIXELS = HD[0] * HD[1]
THREADS = (1, 4)
TARGET_SPEEDUP, TARGET_FRAMES, TARGET_POSES = 5, 8_000, 100_000
MASKS_ALONE = {"estimate": "masks", "view": "worn"}


def pinned_copy(backend, frames):
    pinned = backend.frame_memory((len(frames), *frames[0].shape), frames[0].dtype)
    return np.stack(frames, out=pinned)


def single_frames(video, depths):
    def ms(name, options, frames, is_pinned=False):
        with Tracker(backend=name, **options) as tracker:
            frames = pinned_copy(tracker, frames) if is_pinned else frames
            return np.median(times_ms(tracker.process, frames))

    calibrated = replace(shipped_model(ColorModel), is_calibrated=True)
    rows = []
    for name, options, frames, target in [
        ("Everything, 720p", {}, video, ""),
        ("Masks, 720p", MASKS_ALONE, video, f"{TARGET_SPEEDUP} times"),
        ("Masks, 720p, calibrated", {"model": calibrated, **MASKS_ALONE}, video, ""),
        ("Depth, 320x240", {"intrinsics": CVAR_CAMERA}, depths, ""),
    ]:
        pinned = ms("cuda", options, frames, is_pinned=True)
        pageable, cpu = ms("cuda", options, frames), ms("cpu", options, frames)
        rows.append((name, pinned, pageable, cpu, cpu / pinned, target))
    table(
        ["Median ms, frame to result", "Pinned", "Pageable", "CPU", "CPU over pinned", "Target"],
        rows,
    )


def through_serve(video, duration_s):
    """From a camera that plays from memory to a subscriber in this process."""
    rows = []
    for name, options, target_ms in (("Masks", MASKS_ALONE, 0.4), ("Everything", {}, 0.8)):
        flags = [f"--{key}={value}" for key, value in options.items()]
        with service(np.stack(video), 60, *flags, backend="cuda") as (process, endpoint):
            latencies_ms, *_ = received(endpoint, process, duration_s)
        rows.append((name, *np.percentile(latencies_ms, [50, 99]), target_ms))
    table(["720p through `serve`", "p50 ms", "p99 ms", "Target"], rows)


def color_work(backend, frames):
    model = shipped_model(ColorModel)
    pipeline = MaskEstimator(model, model.network, backend, Options())
    frames = list(map(Frame, frames))
    return lambda: len(list(map(pipeline.detect, frames, pipeline.scan(frames), repeat(Hints()))))


def color_kernel_work(backend, frames):
    kernel = backend.mask_kernel(shipped_model(ColorModel).network, None)
    return lambda: sum(1 for _ in kernel.segment(frames))


def pose_work(backend, frames):
    pipeline = DepthEstimator(shipped_model(PoseModel), backend, Options())
    return lambda: len(pipeline.find_skeletons(frames, CVAR_CAMERA).views)


def upload_work(backend, frames):
    buffer, stream = Buffer(backend.device, frames.dtype), backend.device.stream()

    def upload():
        buffer.send(stream, frames)
        stream.synchronize()
        return len(frames)

    return upload


def rate(prepare, frames, threads, repeats):
    """Return the items that all threads do in a second. Each has its own back end."""
    ready = threading.Barrier(threads)

    def run(_):
        try:
            with closing(CudaBackend()) as backend:
                work = prepare(backend, frames)
                work()
                ready.wait()
                return time.perf_counter(), sum(work() for _ in range(repeats)), time.perf_counter()
        except Exception:
            ready.abort()
            raise

    with ThreadPoolExecutor(threads) as pool:
        starts, counts, ends = zip(*pool.map(run, range(threads)), strict=True)
    return round(sum(counts) / (max(ends) - min(starts)))


def batches(backend, video, depths, repeats):
    video, depths = pinned_copy(backend, video), pinned_copy(backend, depths)
    rows = [
        (name, *(rate(prepare, frames, threads, repeats) for threads in THREADS), target)
        for name, prepare, frames, target in [
            ("720p frames, to outlines", color_work, video, TARGET_FRAMES),
            ("720p frames, to packed masks", color_kernel_work, video, ""),
            ("720p frames, uploaded only", upload_work, video, ""),
            ("Poses, from 320x240 frames", pose_work, depths, TARGET_POSES),
            ("320x240 frames, uploaded only", upload_work, depths, ""),
        ]
    ]
    table(["A second, from pinned memory", *(f"Threads: {n}" for n in THREADS), "Target"], rows)


def host_shares(video, depths):
    """What is left to the host when the kernels cost nothing. It needs no card."""
    model, cpu = shipped_model(ColorModel), CpuBackend()
    color = MaskEstimator(model, model.network, cpu, Options())
    maps = [deepcopy(each) for each in cpu.mask_kernel(model.network, None).segment(video)]
    blank = Frame(np.zeros((*HD[::-1], 3), np.uint8))
    color_ms = times_ms(lambda each: color.detect(blank, each, Hints()), maps).mean()

    remembering, batch = Remembering(), np.stack(depths)
    depth = DepthEstimator(shipped_model(PoseModel), remembering, Options())
    remembering.answers.clear()

    def replay(_):
        remembering.calls = 0
        depth.find_skeletons(batch, CVAR_CAMERA)

    depth_ms = np.median(times_ms(replay, range(9))) / len(batch)
    shares = {"Colour, 720p: grouping and outlines": color_ms, "Depth, 320x240, batched": depth_ms}
    rows = [(name, 1000 * ms, round(1000 / ms)) for name, ms in shares.items()]
    table(["The host's share", "Microseconds a frame", "So at most, a second on one thread"], rows)


class Remembering:
    """A back end whose depth kernel, after a first run, gives the same answers at no cost."""

    def __init__(self):
        self._kernel = CpuBackend().depth_kernel()
        self.answers, self.calls = {}, 0

    def depth_kernel(self):
        return self

    def __getattr__(self, name):
        def call(*arguments):
            self.calls += 1
            if self.calls not in self.answers:
                self.answers[self.calls] = getattr(self._kernel, name)(*arguments)
            return self.answers[self.calls]

        return call


def forests(backend, video, repeats):
    """The fused probability of every pixel: our kernel beside the paper's two."""
    model, _ = kitchen_pool(POOL)
    tables, weights = tabulate(model.forests), decaying_weights(FUSED, 0.9)
    jobs = [(bgr, nearest(model.histograms, hsv_histogram(bgr), FUSED)) for bgr in video]
    fast, cpu = backend.color_kernel(tables), CpuBackend().color_kernel(tables)
    forest = ForestKernel(backend.device, model.forests, tables.lab_of_bgr)
    tree = TreeKernel(backend.device, model.forests, tables.lab_of_bgr)

    def on_card_ms(kernel, stream, launch):
        times, call = [], backend.device.call
        for bgr, chosen in jobs[::5]:
            kernel.fuse(bgr, chosen, weights)
            start, end = (call(backend.device.driver.Event) for _ in range(2))
            call(start.record, stream.handle())
            for _ in range(repeats):
                launch(chosen)
            call(end.record, stream.handle())
            call(end.synchronize)
            times.append(call(end.time_since, start) / repeats)
        return np.mean(times)

    def row(name, kernel, on_card="", step=1):
        for job in jobs[::40]:
            assert np.array_equal(kernel.fuse(*job, weights), cpu.fuse(*job, weights))
        return name, on_card, times_ms(lambda job: kernel.fuse(*job, weights), jobs[::step]).mean()

    stream, pinned = fast.streams[0], pinned_copy(backend, video[:1])
    fast_ms = on_card_ms(fast, stream, lambda _: fast.launch(stream, 0, PIXELS, FUSED))
    forest_ms = on_card_ms(
        forest, forest.stream, lambda chosen: forest.launch(PIXELS, chosen, weights)
    )
    rows = [
        row("handwire, CUDA", fast, fast_ms),
        row("GPU-RF", forest, forest_ms),
        row("GPU-DT", tree, step=10),
        row("handwire, CPU", cpu),
        ("A copy to pinned memory", "", times_ms(lambda bgr: np.copyto(pinned, bgr), video).mean()),
    ]
    table(["Kernel", "Ms, frame on the card", "Ms, host memory to host memory"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=256, help="of colour, and of depth")
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--host-only", action="store_true", help="only what needs no card")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    clips = kitchen_video(15, swing=0)
    video = [frame for _, frame in zip(range(options.frames), clips, strict=False)]
    depths = [frame.depth_mm[:, :320].copy() for frame in cvar_frames()[: options.frames]]
    host_shares(video, depths)
    if options.host_only:
        return
    with closing(CudaBackend()) as backend:
        print(f"\n{backend.hardware}")
        through_serve(video, options.repeats / 4)
        single_frames(video, depths)
        batches(backend, video, depths, options.repeats)
        forests(backend, video, options.repeats)


if __name__ == "__main__":
    main()

"""Masks alone and depth, through the Python API on one core: beside MediaPipe, and by width."""

import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import astuple, replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure

from common import FRESH, data_folder, kitchen_video, on_cores, table
from handwire import Frame, Tracker, open_source
from handwire.bench.stages import time_stages
from handwire.bench.timing import Timing, resized, time_pipeline
from handwire.datasets.pose import CVAR_CAMERA
from handwire.estimators.masks.model import ColorModel
from handwire.models.store import shipped_model
from joints_accuracy import MEDIAPIPE

PEER = [MEDIAPIPE, Path(__file__).with_name("mediapipe_peer.py")]
KINECT_CAMERA = (363.9, 363.9, 255.4, 206.3)
FRAMES_A_CLIP, ROUNDS = 15, 5
MASKS_ALONE = {"estimate": "masks", "view": "worn"}
WIDTHS = (180, 320, 640, 960, 1280, 1920, 2560, 3840)


def cvar_frames():
    """A hundred frames in a row of each sequence."""
    sequences = (data_folder() / "cvar" / name for name in ("P1", "P4", "P6", "P7"))
    frames = (open_source(each, fps=30, intrinsics=CVAR_CAMERA).frames() for each in sequences)
    return [frame for sequence in frames for frame in islice(sequence, 50, 150)]


def fresh_video():
    clips = kitchen_video(FRAMES_A_CLIP, swing=0, first=FRESH)
    return [Frame(bgr, index=index, time_s=index / 30) for index, bgr in enumerate(clips)]


@contextmanager
def mediapipe(video):
    """Gives a function that times it on that video: 0 is lite, and 1 full."""
    with tempfile.NamedTemporaryFile(suffix=".npy") as clips:
        images = [frame.color for frame in video]
        np.save(clips.name, np.reshape(images, (-1, FRAMES_A_CLIP, *images[0].shape)))

        def run(complexity):
            command = [*PEER, clips.name, str(complexity)]
            with on_cores(1):
                printed = subprocess.check_output(command, stderr=subprocess.DEVNULL)
            return Timing.of(*json.loads(printed))

        yield run


def jobs(video):
    """A name, a tracker's options, and frames."""
    calibrated, depth = replace(shipped_model(ColorModel), is_calibrated=True), cvar_frames()
    kinect = open_source(data_folder() / "kinect", intrinsics=KINECT_CAMERA)
    two_hands = [replace(each, color=None) for each in open_source("generated-both:100").frames()]
    return [
        ("Masks, 720p", MASKS_ALONE, video),
        ("Masks, 720p, calibrated", {"model": calibrated, **MASKS_ALONE}, video),
        ("Masks, 720p, `--method paper`", {"method": "paper"}, video),
        ("Depth, 320x240, one hand", {}, depth),
        ("Depth, 848x480, one hand", {}, [resized(frame, (848, 480)) for frame in depth]),
        ("Depth, 848x480, two hands", {}, [resized(frame, (848, 480)) for frame in two_hands]),
        ("Depth, 512x424, a whole person", {}, list(kinect.frames()) * 3),
    ]


def timed(options, frames):
    with Tracker(backend="cpu", **options) as tracker, on_cores(1):
        return time_pipeline(tracker, frames)


def beside_mediapipe(video):
    """Rounds take turns, and each figure is their median, so a busy spell favours neither side."""
    work, rounds = jobs(video), defaultdict(list)
    with mediapipe(video) as peer:
        for _ in range(ROUNDS):
            rounds["MediaPipe full, 720p"].append(astuple(peer(1)))
            rounds["MediaPipe lite, 720p"].append(astuple(peer(0)))
            for name, options, frames in work:
                rounds[name].append(astuple(timed(options, frames)))
    medians = {name: np.median(each, axis=0) for name, each in rounds.items()}
    lite_ms = medians["MediaPipe lite, 720p"][2]
    rows = [(name, *each, lite_ms / each[2]) for name, each in medians.items()]
    table(["Pipeline", "p50 ms", "p99 ms", "CPU ms", "MediaPipe lite's time over it"], rows)
    for name, options, frames in (work[0], work[3]):
        with Tracker(backend="cpu", **options) as tracker:
            stages = [astuple(each) for each in time_stages(tracker, frames)]
        table([name, "ms", "Share", "Floor ms"], stages)


def curve(video, picture):
    """The published method at each working width is the segmentation paper's curve."""
    lines = {"Mask network": [], "Published method, on every pixel": []}
    for width in WIDTHS:
        frames = [resized(frame, (width, width * 9 // 16)) for frame in video[:: 2 + width // 640]]
        for times, options in zip(
            lines.values(), (MASKS_ALONE, {"method": "paper", "width": width}), strict=True
        ):
            times.append(np.median([timed(options, frames).p50_ms for _ in range(5)]))
    table(["Width", *lines], zip(WIDTHS, *lines.values(), strict=True))
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, times in lines.items():
        axes.loglog(WIDTHS, times, "o-", label=name)
    axes.set(xlabel="Frame width (pixels)", ylabel="Median ms a frame, one core")
    axes.set_xticks(WIDTHS, map(str, WIDTHS))
    axes.set_yticks(ticks := (0.5, 1, 2, 5, 10, 20, 50), map(str, ticks))
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    footage = fresh_video()
    beside_mediapipe(footage)
    curve(footage, sys.argv[1] if sys.argv[1:] else "docs/widths.png")

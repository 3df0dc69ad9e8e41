"""Whole frames to results through the Python API, on one core, beside MediaPipe lite."""

import os
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from common import data_folder, kitchen_video, table, times_ms
from handwire import Frame, Tracker, open_source
from handwire.color.model import ColorModel
from handwire.datasets.pose import CVAR_CAMERA
from handwire.models.store import shipped_model

MEDIAPIPE = [Path(".venv-mediapipe/bin/python"), Path(__file__).with_name("mediapipe_peer.py")]
FRAMES_A_CLIP, ROUNDS = 15, 3


def cvar_frames(zoom=1):
    frames = []
    for name in ("P1", "P4", "P6", "P7"):
        frames += list(open_source(data_folder() / "cvar" / name, intrinsics=CVAR_CAMERA).frames())[
            ::5
        ]
    enlarged = (frame.depth_mm.repeat(zoom, 0).repeat(zoom, 1) for frame in frames)
    return [Frame(None, each, np.multiply(CVAR_CAMERA, zoom), still=True) for each in enlarged]


def jobs():
    """A name, a tracker's options, and frames."""
    video = list(kitchen_video(FRAMES_A_CLIP, swing=0))
    calibrated = replace(shipped_model(ColorModel), is_calibrated=True)
    return [
        ("Colour, 720p", {}, video),
        ("Colour, 720p, calibrated", {"model": calibrated}, video),
        ("Colour, 720p, `--method paper`", {"method": "paper"}, video),
        ("Colour, 360p", {}, list(kitchen_video(5, (640, 360), swing=0))),
        ("Colour, 4K", {}, list(kitchen_video(2, (3840, 2160), swing=0))),
        ("Depth, 320x240, one hand", {}, cvar_frames()),
        ("Depth, 960x720, one hand", {}, cvar_frames(3)),
        ("Depth, 640x360, two hands", {}, list(open_source("generated-depth:100").frames())),
    ]


def pipeline_ms(backend, options, frames):
    with Tracker(backend=backend, **options) as tracker:
        return times_ms(lambda frame: tracker.process(frame).to_dict(), frames)


def main():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # MediaPipe's threads too
    cv2.setNumThreads(1)
    work, peer_ms = jobs(), []
    times = {name: [] for name, *_ in work}
    with tempfile.NamedTemporaryFile(suffix=".npy") as clips:
        np.save(clips.name, np.reshape(work[0][2], (-1, FRAMES_A_CLIP, 720, 1280, 3)))
        for _ in range(ROUNDS):
            peer_ms.append(
                float(subprocess.check_output([*MEDIAPIPE, clips.name], stderr=subprocess.DEVNULL))
            )
            for name, options, frames in work:
                times[name].extend(pipeline_ms("cpu", options, frames))
    peer = np.mean(peer_ms)
    rows = [
        (name, np.mean(ms), np.percentile(ms, 99), peer / np.mean(ms)) for name, ms in times.items()
    ]
    table(
        ["Pipeline", "Mean ms", "p99 ms", "MediaPipe lite's time over it"],
        [*rows, ("MediaPipe lite, 720p", peer, "", 1)],
    )


if __name__ == "__main__":
    main()

"""Whole frames to results on the GPU, beside the same machine's CPU; and poses in batches."""

from contextlib import closing

import cv2
import numpy as np

from common import table, times_ms
from handwire.backends import open_backend
from handwire.datasets.pose import CVAR_CAMERA
from handwire.depth.model import PoseModel
from handwire.depth.pipeline import DepthPipeline
from handwire.models.store import shipped_model
from pipeline_speed import cvar_frames, jobs, pipeline_ms

BACKENDS = ("cuda", "cpu")


def batch_rate(name, batch):
    with closing(open_backend(name)[0]) as backend:
        pipeline = DepthPipeline(shipped_model(PoseModel), backend, "default")
        ms = times_ms(lambda frames: pipeline.find_skeletons(frames, CVAR_CAMERA), [batch] * 5)
    return round(1000 * len(batch) / ms.mean())


if __name__ == "__main__":
    cv2.setNumThreads(1)
    rows = [(name, *(pipeline_ms(each, *job).mean() for each in BACKENDS)) for name, *job in jobs()]
    table(["Mean ms a frame", *BACKENDS], rows)
    frames = np.stack([frame.depth_mm[:, :320] for frame in cvar_frames()][:256])
    table(
        ["Frames a second", *BACKENDS],
        [("Depth, 256 at once", *(batch_rate(each, frames) for each in BACKENDS))],
    )

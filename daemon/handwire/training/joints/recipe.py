"""Trains the three networks of a joint model in turn."""

import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from handwire.estimators.joints.model import JointModel
from handwire.support.parallel import Progress
from handwire.training.joints.landmark_task import LandmarkBatches, Weighted, landmark_loss
from handwire.training.joints.palm_task import PalmBatches, palm_loss
from handwire.training.networks.anchored import Loss, MakeBatch, Schedule, fit
from handwire_kernels.cpu import CpuBackend
from handwire_kernels.network_layout import Network


def train_joints(
    start: JointModel,
    sets: Weighted,
    schedules: Mapping[str, Schedule],
    work: Path,
    progress: Progress,
) -> JointModel:
    """Train each network by the schedule of its name, with checkpoints in the folder `work`.

    A checkpoint's name depends on the starting weights, the schedule and the labels, so that a run
    resumes only what the same command began.
    """
    labels = b"".join(example.points.tobytes() for _, examples in sets for example in examples)

    def trained(name: str, make_batch: MakeBatch, loss: Loss) -> Network:
        network, schedule = getattr(start, name), schedules[name]
        mark = zlib.crc32(network.weights.tobytes() + repr(schedule).encode() + labels)
        checkpoint = work / f"{name}.{mark:08x}.pt"
        return fit(network, make_batch, loss, schedule, checkpoint, progress).check()

    detector = trained("detector", PalmBatches(sets), palm_loss)
    crops = LandmarkBatches(sets, start.crop_pixels, CpuBackend().network(detector).run)
    fast, best = (trained(name, crops, landmark_loss) for name in ("fast", "best"))
    return replace(start, detector=detector, fast=fast, best=best).check()

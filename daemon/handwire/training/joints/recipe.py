"""Trains the three networks of a joint model in turn."""

import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from handwire.estimators.joints.model import JointModel
from handwire.support.parallel import Progress
from handwire.training.joints.fitting import Loss, MakeBatch, Schedule, fit
from handwire.training.joints.landmark_task import LandmarkBatches, Weighted, landmark_loss
from handwire.training.joints.palm_task import PalmBatches, palm_loss
from handwire_kernels.cpu import CpuBackend


def train_joints(
    start: JointModel,
    sets: Weighted,
    schedules: Mapping[str, Schedule],
    work: Path,
    progress: Progress,
) -> JointModel:
    """Train the networks that `schedules` names, with checkpoints in the folder `work`.

    A checkpoint's name depends on the starting weights, the schedule and the labels, so that a run
    resumes only what the same command began.
    """
    crops = LandmarkBatches(sets, start.crop_pixels, CpuBackend().network(start.detector).run)
    tasks: dict[str, tuple[MakeBatch, Loss]] = {
        "detector": (PalmBatches(sets), palm_loss),
        "fast": (crops, landmark_loss),
        "best": (crops, landmark_loss),
    }
    labels = b"".join(example.points.tobytes() for _, examples in sets for example in examples)
    model = start
    for name, schedule in schedules.items():
        network = getattr(start, name)
        mark = zlib.crc32(network.weights.tobytes() + repr(schedule).encode() + labels)
        trained = fit(network, *tasks[name], schedule, work / f"{name}.{mark:08x}.pt", progress)
        model = replace(model, **{name: trained.check()})  # type: ignore[arg-type]
    return model.check()

"""Trains the two small networks that spare the large ones most of their work in video."""

from contextlib import closing

import torch

from handwire.estimators.joints.model import JointModel
from handwire.support.parallel import cores
from handwire.training.joints import follower_task, scout_task
from handwire.training.joints.landmark_task import LandmarkBatches, Weighted
from handwire.training.joints.palm_task import PalmBatches
from handwire.training.networks.lessons import Lessons
from handwire.training.networks.students import taught
from handwire_kernels.cpu import CpuBackend
from handwire_kernels.network_layout import Network

# The pictures in a step, the batches that a worker makes at once, and how many such are kept.
SIZES = {"cuda": (256, 16, 400), "cpu": (16, 1, 200)}


def train_follower(model: JointModel, sets: Weighted, seconds: float) -> Network:
    device = _device()
    batch, *sizes = SIZES[device]
    crops = LandmarkBatches(sets, model.crop_pixels, CpuBackend().network(model.detector).run)
    teach, start = (
        follower_task.follower_teaching(model, device),
        follower_task.untrained_follower(),
    )
    with closing(Lessons(crops, teach, device, max(cores() - 1, 1), *sizes)) as lessons:
        return taught(start, lessons, follower_task.follower_loss, batch, seconds, device)


def train_scout(model: JointModel, sets: Weighted, seconds: float) -> Network:
    device = _device()
    batch, *sizes = SIZES[device]
    teach, start = scout_task.scout_teaching(model, device), scout_task.untrained_scout()
    with closing(Lessons(PalmBatches(sets), teach, device, max(cores() - 1, 1), *sizes)) as lessons:
        return taught(start, lessons, scout_task.scout_loss, batch, seconds, device)


def _device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"

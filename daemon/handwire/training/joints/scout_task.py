"""The scout's layers and its lessons. It learns where the palm detector would find something."""

import torch
from torch.nn import functional

from handwire.estimators.joints.model import JointModel
from handwire.estimators.joints.palms import ANCHOR_VALUES, MIN_PALM, SCOUT_CELL
from handwire.training.networks.forward import Tensor
from handwire.training.networks.lessons import Teach
from handwire.training.networks.students import Layers, Run, teacher
from handwire.training.networks.untrained import untrained
from handwire_kernels.network_layout import LINEAR, Network

SHARPNESS = 3.0  # the detector's focal loss left its log odds close together
PALM_WEIGHT = 8.0  # a missed palm is a missed hand, and a false one only costs time


def untrained_scout() -> Network:
    layers = Layers()
    layers.add(16, 3, 2)
    layers.add(32, 3, 2)
    layers.add(48, 3, 2)
    layers.add_block(48, 96)
    layers.add(64, 3, 2)
    for _ in range(4):
        layers.add_block(64, 192)
    layers.add(1, activation=LINEAR)
    network = untrained(layers)
    head = network.layer_weights()[-1]
    head.filters[:] *= 0.1
    head.biases[:] = -3
    return network


def scout_teaching(model: JointModel, device: str) -> Teach:
    detector = teacher(model.detector, device)

    def teach(bgr: Tensor, *_: Tensor) -> list[Tensor]:
        rgb, cells = bgr.flip(3), bgr.shape[1] // SCOUT_CELL
        scores = [
            functional.adaptive_max_pool2d(grid[..., ::ANCHOR_VALUES].amax(3), cells)
            for grid in detector(rgb)
        ]
        return [rgb, (SHARPNESS * (torch.maximum(*scores) - MIN_PALM)).sigmoid()]

    return teach


def scout_loss(run: Run, rgb: Tensor, wanted: Tensor) -> Tensor:
    odds = run(rgb)[0][..., 0]
    missed, false = functional.softplus(-odds), functional.softplus(odds)
    return (PALM_WEIGHT * wanted * missed + (1 - wanted) * false).mean()

"""The parts of distilling, which makes a quicker landmark network."""

from dataclasses import replace

import numpy as np
import pytest

from handwire.estimators.joints.crops import crop_around
from handwire.estimators.joints.model import JointModel
from handwire.models.store import shipped_model
from handwire_kernels.cpu import CpuBackend
from handwire_kernels.network_layout import Layer
from rendered_hands import rendered_hand

pytest.importorskip("torch", reason="needs the train extra")

from handwire.training.networks.replay import Replay
from handwire.training.networks.stems import first_layers, with_stem


def answers(network, pictures):
    return CpuBackend().network(network).run(pictures)[0]


def test_a_stem_takes_the_place_of_the_first_layers():
    network = shipped_model(JointModel).best
    bgr, keypoints, _ = rendered_hand()
    pictures = crop_around(keypoints).cut(bgr, 224)[None]
    stem = first_layers(network, 3)
    copy = Layer(kind=2, source=3, channels=stem.layers[-1].channels)
    longer = with_stem(network, 3, replace(stem, layers=(*stem.layers, copy), outputs=(4,)))
    assert len(longer.layers) == len(network.layers) + 1
    assert answers(longer, pictures) == pytest.approx(answers(network, pictures), abs=1e-5)


def test_replay_makes_one_sample_for_several_uses_and_forgets_old_ones():
    made = []

    def make_batch(_):
        made.extend(range(len(made), len(made) + 4))
        return [np.array(made[-4:])]

    replay, random = Replay(make_batch, batch=8, uses=4, kept=32), np.random.default_rng(0)
    [last] = [replay(random) for _ in range(100)][-1]
    assert len(made) == pytest.approx(200, abs=8)
    assert last.min() >= len(made) - 32

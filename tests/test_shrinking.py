"""Pruning and distilling, which make a quicker landmark network."""

from dataclasses import replace

import numpy as np
import pytest

from handwire.estimators.joints.crops import crop_around
from handwire.estimators.joints.model import JointModel
from handwire.models.store import shipped_model
from handwire_kernels.cpu import CpuBackend
from handwire_kernels.network_layout import CONVOLUTION, DEPTHWISE, RELU, Layer, Network
from rendered_hands import rendered_hand

pytest.importorskip("torch", reason="needs the train extra")

from handwire.training.networks.pruning import first_layers, pruned, with_stem
from handwire.training.networks.replay import Replay


def answers(network, pictures):
    return CpuBackend().network(network).run(pictures)[0]


def test_pruning_drops_channels_that_repeat_others_and_keeps_the_answer():
    random = np.random.default_rng(0)
    layers = (
        Layer(CONVOLUTION, 0, 16, side=3),
        Layer(CONVOLUTION, 1, 32, activation=RELU),
        Layer(DEPTHWISE, 2, 32, side=3, activation=RELU),
        Layer(CONVOLUTION, 3, 4),
    )
    network = Network(layers, random.normal(0, 0.3, 448 + 544 + 320 + 132).astype("f4"), (4,))
    for filters, biases, _ in network.layer_weights()[1:3]:
        filters[16:], biases[16:] = filters[:16], biases[:16]
    pictures = random.integers(0, 256, (40, 16, 16, 3), np.uint8)
    smaller = pruned(network, pictures[:32], 0.5, [1])
    assert [layer.channels for layer in smaller.layers] == [16, 16, 16, 4]
    before, after = (answers(each, pictures[32:]) for each in (network, smaller))
    assert np.std(after - before) < 0.05 * np.std(before - before.mean((0, 1, 2)))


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

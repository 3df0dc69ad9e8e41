from dataclasses import replace

import numpy as np
import pytest

from handwire.estimators.masks.model import ColorModel
from handwire.models.store import shipped_model
from handwire.synthetic.scene import GeneratedExample
from handwire.training.masks.labels import WORN_SETS, HandLabel, read_labels, write_labels
from handwire.training.masks.materials import Materials
from handwire.training.masks.scenes import NO_HINT, compose
from handwire_kernels.cpu import CpuBackend


@pytest.fixture(scope="module")
def materials():
    materials = Materials()
    for time_s in (0.0, 1.0):
        materials.add_masked("kitchen", *GeneratedExample(time_s).load())
    materials.add_rendered_arms(4)
    materials.add_rendered_legs(2)
    return materials


@pytest.fixture
def fitting():
    pytest.importorskip("torch", reason="needs the `train` extra")
    from handwire.training.networks import muon as fitting

    return fitting


def test_scenes_keep_sides_and_hints_true(materials):
    random = np.random.default_rng(0)
    scenes = [compose(materials, random) for _ in range(200)]
    columns = np.sum([truth[..., :2].sum(axis=0) for _, truth in scenes], axis=0)
    left_x, right_x = np.linspace(0, 1, 256) @ columns / columns.sum(axis=0)
    assert left_x < 0.45 < 0.55 < right_x
    assert 10 < sum(not truth[..., :2].any() for _, truth in scenes) < 70

    hinted = [
        (x[..., 3], y[..., :2].max(2) > 127) for x, y in scenes if (x[..., 3] != NO_HINT).any()
    ]
    hints, is_hand = map(np.array, zip(*hinted, strict=True))
    assert hints[is_hand].mean() > 4 * hints[~is_hand].mean()


def test_the_labels_are_whole_and_survive_rewriting(tmp_path):
    labels = read_labels()
    write_labels(tmp_path / "labels.gz", labels)
    assert read_labels(tmp_path / "labels.gz") == labels
    assert {each.set_name for each in labels} == {*WORN_SETS, "hagrid", "signing", "digits"}
    assert len({(each.file, each.frame) for each in labels}) == len(labels)
    for each in labels:
        sides = [hand.side for hand in each.hands]
        assert not each.is_complete or len(set(sides)) == len(sides)


def test_the_kernel_agrees_with_pytorch(fitting):
    network = shipped_model(ColorModel).network
    inputs = np.random.default_rng(0).integers(0, 256, (1, 144, 256, 4), np.uint8)
    tensor = fitting.torch.from_numpy(inputs).permute(0, 3, 1, 2) / 127.5 - 1
    expected = fitting.forward(network, fitting.weights_of(network), tensor)[-1]
    [cells] = CpuBackend().network(network).run(inputs)
    assert np.abs(cells - expected.permute(0, 2, 3, 1).detach().numpy()).max() < 1e-2


def test_an_interrupted_run_ends_as_a_whole_one(fitting, materials, tmp_path, monkeypatch):
    from handwire.training.masks import base_network

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(fitting, "CHECKPOINT_EVERY", 1)
    monkeypatch.setattr("handwire.training.networks.checkpoints.CHECKPOINT_EVERY", 1)
    monkeypatch.setattr(base_network, "BATCH", 2)
    start, schedule = shipped_model(ColorModel).network, fitting.Schedule(3, 0.01, compiled=False)
    whole = base_network.train_masks(start, materials, schedule, tmp_path / "whole.pt")
    with pytest.raises(KeyboardInterrupt):
        base_network.train_masks(start, materials, schedule, tmp_path / "cut.pt", interrupt)
    resumed = base_network.train_masks(start, materials, schedule, tmp_path / "cut.pt")
    assert np.array_equal(resumed.weights, whole.weights)
    assert not np.array_equal(whole.weights, start.weights)
    replace(shipped_model(ColorModel), network=whole).check()


def test_a_crop_network_learns_a_hand(fitting, tmp_path, monkeypatch):
    from handwire.estimators.masks.crop import CropMasker
    from handwire.training.masks import crop_network
    from test_crop_masks import drawn_hand, overlap

    label = read_labels()[0]
    bgr, cover, keypoints = drawn_hand()
    hand = HandLabel.traced(cover > 0, keypoints, "right")
    crops = crop_network.stored_crops([(replace(label, hands=[hand]), bgr)])
    monkeypatch.setattr(crop_network, "BATCH", 4)
    schedule = fitting.Schedule(80, 0.1, compiled=False)
    model = crop_network.train_crop_mask(crops, schedule, tmp_path / "crop.pt").check()
    assert overlap(CropMasker(model, CpuBackend()).contours(bgr, keypoints), cover) > 0.7

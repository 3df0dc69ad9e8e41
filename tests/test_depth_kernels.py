"""One suite for both depth kernels: against plain Python, and bit for bit against each other."""

from dataclasses import astuple
from itertools import pairwise

import numpy as np
import pytest

from handwire.estimators.depth import views as geometry
from handwire.estimators.depth.detection import detect, seed_views
from handwire.support.camera import to_pixels
from handwire.synthetic.rooms import random_rooms
from handwire.training.depth.detector import true_views
from handwire_kernels.cpu.depth import DepthKernels
from handwire_kernels.pose_layout import DIVISION, FAR, LEAF, PATCH_SIDE

CAMERA = (200.0, 205.0, 101.5, 74.0)


@pytest.fixture(scope="module")
def rooms():
    """A batch of frames, and views of their hands, some partly outside the frame."""
    random = np.random.default_rng(5)
    made = list(random_rooms(3, random))
    frames = np.stack([room.render(CAMERA, (203, 151), random)[0] for room in made])
    views = true_views([room.hands[0] for room in made])
    views["frame"] = range(len(made))
    return frames, np.concatenate(
        [views, geometry.mirrored(geometry.jittered(views, 80, 3, 0.3, random))]
    )


@pytest.fixture
def kernels(backend, rooms):
    pair = backend.depth_kernel(), DepthKernels()
    for kernel in pair:
        kernel.load(rooms[0], CAMERA)
    return pair


def run_network(network, values):
    weights, scales, biases = network.weights, network.scales, network.biases
    for layer, (inputs, outputs) in enumerate(pairwise(network.sizes)):
        values = np.maximum(values, 0) if layer else values
        values = (
            values @ weights[: inputs * outputs].reshape(inputs, outputs) * scales[:outputs]
            + biases[:outputs]
        )
        weights, scales, biases = weights[inputs * outputs :], scales[outputs:], biases[outputs:]
    return values


def test_seeds_are_on_a_bump_and_not_on_a_tilted_plane(backend):
    plane = np.tile(1 / np.linspace(1 / 700, 1 / 1100, 203), (151, 1)).astype(np.uint16)
    bumped = plane.copy()
    bumped[65:85, 90:110] -= 60
    kernel, frames = backend.depth_kernel(), np.stack([plane, bumped])
    kernel.load(frames, CAMERA)
    seeds = seed_views(kernel, frames, CAMERA)
    pixels = to_pixels(seeds["centre"], CAMERA)
    inner = np.abs(pixels - (100, 75)).max(axis=1) < 35
    assert set(seeds["frame"][inner]) == {1}
    assert np.abs(pixels[inner] - (100, 75)).max() <= 10


def test_a_view_sees_a_wall_where_it_is():
    kernel = DepthKernels()
    kernel.load(np.full((1, 151, 203), 540, np.uint16), CAMERA)
    view = geometry.aimed(np.array([[0.0, 0, 500]]), np.array([[1.0, 1, 0]]), np.array([0.8]))
    assert (kernel.sample(view) == 50).all()


def test_inspect(kernels, rooms, pose_model):
    (kernel, cpu), views = kernels, rooms[1]
    assert np.array_equal(kernel.seeds(), cpu.seeds())
    for reader in vars(pose_model.detector).values():
        grids = cpu.sample(views, reader.side, reader.step_mm).astype(float)
        answers = kernel.inspect(views, reader)
        assert answers == pytest.approx(run_network(reader.network, (FAR - grids) / FAR), abs=0.01)
        assert np.array_equal(answers, cpu.inspect(views, reader))


def test_estimate(kernels, rooms, pose_model):
    (kernel, cpu), views, forest = kernels, rooms[1], pose_model.arrays.forest
    poses = kernel.estimate(views, pose_model.arrays)
    for found, expected in zip(
        astuple(poses), astuple(cpu.estimate(views, pose_model.arrays)), strict=True
    ):
        assert np.array_equal(found, expected)

    def descend(patch, at, sip, votes):
        node = forest.nodes[at]
        sip = sip + node["shift"]
        if node["kind"] == LEAF:
            votes[node["joint"]] += node["value"] * np.append(sip / 8, 1)
        elif node["kind"] == DIVISION:
            descend(patch, node["left"], sip, votes)
            descend(patch, node["left"] + 1, sip, votes)
        else:
            first, second = (
                patch[y, x] for x, y in sip[:2] // 24 + 140 + node["probes"].reshape(2, 2)
            )
            descend(patch, node["left"] + (first - second >= node["value"]), sip, votes)

    for patch, voted in zip(cpu.sample(views), poses.voted, strict=True):
        padded = np.pad(patch.reshape(PATCH_SIDE, -1).astype(int), 100, constant_values=FAR)
        votes = np.zeros((forest.joints, 4))
        for root in forest.roots:
            descend(padded, root, np.zeros(3, int), votes)
        assert voted == pytest.approx(votes[:, :3] / votes[:, 3:], abs=1e-3)


def test_a_starting_pose_takes_the_place_of_the_vote(kernels, rooms, pose_model):
    (kernel, cpu), views = kernels, rooms[1]
    voted = cpu.estimate(views, pose_model.arrays)
    assert np.array_equal(
        kernel.estimate(views, pose_model.arrays, voted.voted).refined, voted.refined
    )
    starts = voted.refined[::-1].copy()
    found, expected = (each.estimate(views, pose_model.arrays, starts) for each in kernels)
    assert np.array_equal(found.voted, starts)
    assert np.array_equal(found.refined, expected.refined)
    assert not np.array_equal(found.refined, voted.refined)


def test_a_batch_gives_what_its_frames_give_alone(kernels, rooms, pose_model):
    (kernel, cpu), frames = kernels, rooms[0]
    views, logits = detect(kernel, pose_model.detector, frames, CAMERA)
    assert len(views)
    for index, frame in enumerate(frames):
        assert np.array_equal(
            logits[views["frame"] == index],
            detect(cpu, pose_model.detector, frame[None], CAMERA)[1],
        )


@pytest.mark.parametrize("size", [(1, 1), (3, 50)])
def test_tiny_and_empty_frames(backend, pose_model, size):
    kernel = backend.depth_kernel()
    views, _ = detect(kernel, pose_model.detector, np.zeros((1, *size), np.uint16), CAMERA)
    assert kernel.estimate(views, pose_model.arrays).refined.shape == (0, 21, 3)

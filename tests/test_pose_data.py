"""Pose data sets, training on them and scoring against them."""

import json

import cv2
import numpy as np
import pytest
from scipy.io import savemat

from handwire import HandwireError, Tracker
from handwire.datasets.pose import (
    CVAR_CAMERA,
    ICVL_CAMERA,
    MSRA_CAMERA,
    NYU_CAMERA,
    Overrides,
    read_pose_datasets,
)
from handwire.datasets.pose_labels import read_labels
from handwire.evaluation.pose_scores import PoseScores, score_pose
from handwire.models.store import load_model
from handwire.support.camera import to_pixels
from handwire.support.parallel import no_progress
from handwire.synthetic.scene import CAMERA
from handwire.training.depth.joint_distances import UNIT_MM, divide, joint_distances
from handwire.training.depth.patches import Patches, generated_patches
from handwire.training.depth.sip import SipTraining, train_forest
from handwire_kernels.cpu.pose import vote
from handwire_kernels.pose_layout import DIVISION, FAR, PATCH_SIDE, joint_sets
from helpers import refusal, succeed

DEPTH_MM = np.random.default_rng(0).integers(300, 900, (240, 320)).astype(np.uint16)
JOINTS_MM = np.random.default_rng(1).uniform(-50, 50, (36, 3)) + np.array([20, -30, 400])
TIPS = [0, 4, 8, 12, 16, 20]


def uvd(joints_mm, camera):
    return np.c_[to_pixels(joints_mm, camera), joints_mm[:, 2]]


def numbers(values):
    return " ".join(f"{value:.4f}" for value in values.ravel())


def write_icvl(folder):
    (folder / "Depth/201403121135").mkdir(parents=True)
    cv2.imwrite(str(folder / "Depth/201403121135/image_0000.png"), DEPTH_MM)
    line = f"201403121135/image_0000.png {numbers(uvd(JOINTS_MM[:16], ICVL_CAMERA))} \r\r\n"
    (folder / "labels.txt").write_bytes(line.encode())
    return 16, "left"


def write_cvar(folder):
    cv2.imwrite(str(folder / "000000_depth.png"), DEPTH_MM)
    (folder / "joint.txt").write_text(
        f"1\n./CVAR/P9/000000_depth.png {numbers(uvd(JOINTS_MM[:21], CVAR_CAMERA))}\n"
    )
    return 21, "right"


def write_msra(folder):
    (folder / "P0/IP").mkdir(parents=True)
    header = np.array([320, 240, 10, 20, 300, 200], "<i4").tobytes()
    (folder / "P0/IP/000000_depth.bin").write_bytes(
        header + DEPTH_MM[20:200, 10:300].astype("<f4").tobytes()
    )
    (folder / "P0/IP/joint.txt").write_text(f"1\n{numbers(JOINTS_MM[:21] * (1, -1, -1))}\n")
    return 21, "right"


def write_nyu(folder):
    depth_mm = np.pad(DEPTH_MM, [(0, 240), (0, 320)])
    cv2.imwrite(
        str(folder / "depth_1_0000001.png"),
        np.dstack([depth_mm & 255, depth_mm >> 8, 0 * depth_mm]).astype(np.uint8),
    )
    names = np.array([[f"J{index}" for index in range(36)]], object)
    savemat(
        folder / "joint_data.mat",
        {"joint_uvd": np.tile(uvd(JOINTS_MM, NYU_CAMERA), (3, 1, 1, 1)), "joint_names": names},
    )
    return 36, "right"


@pytest.mark.parametrize(
    ("write", "camera"),
    [
        (write_icvl, ICVL_CAMERA),
        (write_cvar, CVAR_CAMERA),
        (write_msra, MSRA_CAMERA),
        (write_nyu, NYU_CAMERA),
    ],
)
def test_published_layouts(tmp_path, write, camera):
    joints, side = write(tmp_path)
    dataset = read_pose_datasets([tmp_path], Overrides())
    [example] = dataset.examples
    assert (len(set(dataset.joint_names)), example.side, example.camera) == (joints, side, camera)
    assert example.joints_mm == pytest.approx(JOINTS_MM[:joints], abs=0.01)
    assert np.array_equal(example.frame().depth_mm[20:200, 10:300], DEPTH_MM[20:200, 10:300])


def test_labels_as_people_save_them(tmp_path):
    text = "\ufeff2\r\n\r\nmy frames\\é 1.PNG\t1\t2\t3  4 5 6e0 \r\nb.png 1 2 3 4 5 6\r\n\r\n"
    (tmp_path / "joint.txt").write_bytes(text.encode())
    labels = read_labels(tmp_path / "joint.txt")
    assert labels.names == ["my frames/é 1.PNG", "b.png"]
    assert labels.values.tolist() == [[[1, 2, 3], [4, 5, 6]]] * 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.png 1 2 3 4 5\nb.png 1 2 3 4 5 6\n", "line 1 has 5 numbers; the others have 6"),
        ("a.png 1 2 3 4 5 6,5\n", "line 1: .*6,5"),
        ("a.png 1 2 3 4 5 nan\n", "line 1"),
        ("3\na.png 1 2 3 4 5 6\n", "says 3 frames, but it has 1"),
        ("\n", "no labels"),
        ("a.png 1 2 3 4 5 6\n", "give --intrinsics"),
    ],
)
def test_bad_labels_are_named(tmp_path, text, cause):
    (tmp_path / "joint.txt").write_text(text)
    with pytest.raises(HandwireError, match=f"joint.txt: .*{cause}"):
        read_pose_datasets([tmp_path], Overrides())


def test_a_missed_hand_is_a_failed_frame():
    found = np.array([[[3, 4, 0], [0, 0, 15]], [[0, 0, 0], [60, 0, 0]], np.full((2, 3), np.nan)])
    scores = PoseScores(("a", "b"), np.zeros((3, 2, 3)), found).to_dict()
    assert (scores["missed"], scores["mean_error_mm"], scores["within_40_mm"]) == (1, 20, 1 / 3)


def test_the_metric_gives_the_published_figure(data):
    predictions = data / "icvl/CVPR14_LRF_Results.txt"
    scores = json.loads(succeed("eval", data / "icvl", "--predictions", predictions, "--json"))
    assert (round(scores["mean_error_mm"], 2), round(scores["within_40_mm"], 3)) == (12.58, 0.709)


def test_geodesics_go_round_a_gap():
    patch = np.zeros((PATCH_SIDE, PATCH_SIDE), np.int8)
    patch[:45, 36:44] = FAR  # between two fingers
    pose = np.array([[[-30, -60, 0], [0, 60, 0], [30, -60, 0]]], np.float32)
    arguments = (
        patch.reshape(1, -1),
        np.array([500], np.float32),
        pose,
        np.array([[0, 1], [1, 2]], np.int32),
    )
    straight, geodesic = (joint_distances(*arguments, flag) for flag in (False, True))
    assert (UNIT_MM * int(straight[0, 0, 2]), UNIT_MM * int(geodesic[0, 0, 2])) == (60, 248)
    assert divide(straight, np.zeros(1, np.int32), np.arange(3, dtype=np.int32)).tolist() == [
        1,
        0,
        1,
    ]


@pytest.fixture(scope="module")
def patches(pose_model):
    parts = generated_patches(pose_model.detector, 1000, np.random.SeedSequence(3), no_progress)
    return Patches.gather(parts, 1000, 21)


@pytest.mark.parametrize(
    "training", [SipTraining(4), SipTraining(4, geodesic=True), SipTraining(4, fixed_topology=True)]
)
def test_forests_beat_the_mean_pose_and_only_sips_adapt(patches, pose_model, training):
    known, unseen = patches[150:], patches[:150]
    forest = train_forest(
        known, pose_model.skeleton.bones, training, np.random.SeedSequence(0), no_progress
    )
    errors = np.linalg.norm(
        vote(unseen.pixels, forest.nodes, forest.roots, 21) - unseen.joints, axis=2
    )
    assert (
        errors.mean()
        < 0.93 * np.linalg.norm(known.joints.mean(axis=0) - unseen.joints, axis=2).mean()
    )

    sets, divisions = joint_sets(forest.nodes), np.flatnonzero(forest.nodes["kind"] == DIVISION)
    ways = set(zip(sets[divisions], sets[forest.nodes["left"][divisions]], strict=True))
    assert (len(ways) == 20) == training.fixed_topology


def test_train_pose_on_a_skeleton_of_ones_own(scene, start, tmp_path):
    def write(name, times_s):
        (tmp_path / name).mkdir()
        lines = []
        for index, time_s in enumerate(times_s):
            cv2.imwrite(str(tmp_path / f"{name}/{index}.png"), scene.render(time_s)[1])
            lines.append(f"{index}.png {numbers(uvd(scene.hands(time_s)[0][0, TIPS], CAMERA))}")
        (tmp_path / name / "joint.txt").write_text("\n".join(lines))
        (tmp_path / name / "joint_names.txt").write_text("base\na\nb\nc\nd\ne\n")
        return tmp_path / name

    options = ["--intrinsics", ",".join(map(str, CAMERA)), "--side", "left"]
    training = [
        "train",
        "pose",
        write("train", np.arange(60) * 0.31),
        *options,
        "--effort",
        0.03,
        "--trees",
        2,
    ]
    fewer_copies = "from handwire.training.depth import pose; pose.MIN_PATCHES = 4800"
    for name in ("first", "second"):
        assert start(*training, "-o", tmp_path / name, faults=fewer_copies).wait() == 0
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    assert load_model(tmp_path / "first").skeleton.names == ("base", *"abcde")

    test = write("test", 30 + np.arange(8) * 0.47)
    pictures = ["--worst", tmp_path / "worst.png", "--curve", tmp_path / "curve.png"]
    scores = json.loads(
        succeed("eval", test, *options, "--model", tmp_path / "first", "--json", *pictures)
    )
    assert scores["missed"] == 0
    assert scores["side_right"] > 0.8
    assert scores["mean_error_mm"] < 15
    assert all(cv2.imread(str(path)).std() > 10 for path in pictures[1::2])
    assert "no joint name in common" in refusal("eval", test, *options)


def test_the_shipped_model_on_real_frames(data, pose_model):
    with Tracker(pose_model, backend="cpu") as tracker:
        scores = score_pose(tracker, read_pose_datasets([data / "cvar/P4"], Overrides())).to_dict()
    assert len(scores["joint_errors_mm"]) == 19
    assert scores["mean_error_mm"] < 14

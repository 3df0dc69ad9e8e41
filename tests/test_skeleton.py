"""The fitted skeleton, and RGB-D as people store it."""

import json

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from handwire import Frame, Tracker, open_source
from handwire.estimators.base import Detection, Pose
from handwire.support.camera import moved, to_pixels
from handwire.synthetic.scene import CAMERA
from handwire.tracking.skeleton import HandSkeleton
from handwire.tracking.tracks import Tracks
from handwire_client.hand import ANGLE_NAMES
from helpers import json_lines, succeed


def test_angles_do_not_depend_on_the_hands_place_or_side(scene):
    joints = scene.hands(0.0)[0][1] / 1000
    turn = Rotation.from_rotvec([0.4, -1.0, 2.0])
    _, angles, wrist = HandSkeleton("right").fit(joints)
    _, turned_angles, turned_wrist = HandSkeleton("right").fit(turn.apply(joints) + 1)
    assert turned_angles == pytest.approx(angles, abs=1e-6)
    expected = turn * Rotation.from_quat(wrist[3:])
    assert Rotation.from_quat(turned_wrist[3:]).approx_equal(expected, atol=1e-6)
    assert HandSkeleton("left").fit(joints * (-1, 1, 1))[1] == pytest.approx(angles, abs=1e-6)


def test_closing_a_hand_is_positive_flexion(scene):
    column = ANGLE_NAMES.index("middle_pip_flexion")
    poses = [scene.hands(time_s)[0][1] / 1000 for time_s in np.arange(0, 8, 0.25)]
    reach = [np.linalg.norm(joints[12] - joints[9]) for joints in poses]
    flexion = [HandSkeleton("right").fit(joints)[1][column] for joints in poses]
    assert np.corrcoef(reach, flexion)[0, 1] < -0.9


def test_a_finger_cannot_bend_far_backwards(scene):
    joints = scene.hands(0.0)[0][1] / 1000
    joints[8] = 2 * joints[7] - joints[8]  # the tip folded right back on its finger
    fitted, angles, _ = HandSkeleton("right").fit(joints)
    assert -0.44 < angles[ANGLE_NAMES.index("index_dip_flexion")] < 1.75
    assert np.linalg.norm(fitted[8] - fitted[6]) > 0.02


@pytest.mark.parametrize("source", ["color", "depth"])
def test_a_shaking_camera_with_poses_leaves_a_still_hand_still_in_the_world(scene, source):
    # With an average hand's bones, the skeleton has nothing to learn.
    truth = HandSkeleton("right", starts_as_usual=True).fit(scene.hands(0.0)[0][1] / 1000)[0]

    def worst_mm(gives_poses):
        tracks, misses = Tracks(smooth=True, hold_sides=True), []
        for index in range(40):
            to_world = np.eye(4)
            to_world[:3, :3] = Rotation.from_euler("y", 0.03 * np.sin(index / 2)).as_matrix()
            to_world[2, 3] = 0.02 * np.sin(index / 3)
            joints = moved(truth, np.linalg.inv(to_world))
            pose = Pose(1, (400, 200), 0, joints, to_pixels(joints, CAMERA), source)
            found = Detection(pose.centre, None, {"left": pose, "right": pose}, -5)
            [hand] = tracks.follow(
                [found], 640, index / 30, CAMERA, to_world if gives_poses else None
            )
            misses.append(np.abs(moved(hand.joints, to_world) - truth).max())
        return 1000 * max(misses)

    assert worst_mm(gives_poses=True) < 0.5 < 3 < worst_mm(gives_poses=False)


def test_bones_settle_under_noise(scene):
    joints, skeleton = scene.hands(0.0)[0][1] / 1000, HandSkeleton("right")
    noise = np.random.default_rng(0).normal(0, 0.003, (120, 21, 3))
    fitted = np.array([skeleton.fit(joints + each)[0] for each in noise])[30:]
    lengths = np.linalg.norm(fitted[:, 6] - fitted[:, 5], axis=1)
    assert lengths.std() / lengths.mean() < 0.02


def test_colours_bones_are_steady_from_the_first_frame_and_still_learn_the_hand(scene):
    joints, skeleton = scene.hands(0.0)[0][1] / 1000, HandSkeleton("right", starts_as_usual=True)
    noise = np.random.default_rng(0).normal(0, 0.002, (900, 21, 3))
    fitted = np.array([skeleton.fit(joints + each)[0] for each in noise])
    lengths = np.linalg.norm(fitted[:, 6] - fitted[:, 5], axis=1)
    assert lengths[:30].std() / lengths.mean() < 0.02
    assert lengths[-1] == pytest.approx(np.linalg.norm(joints[6] - joints[5]), rel=0.02)


@pytest.mark.parametrize(
    "names", [("rgb/{}.png", "depth/{}.png"), ("{}_color.png", "{}_depth.png")]
)
def test_colour_and_depth_are_paired_with_the_intrinsics_beside_them(names, tmp_path):
    for number in (2, 10):
        images = np.full((48, 64, 3), number, np.uint8), np.full((48, 64), 50 * number, np.uint16)
        for name, image in zip(names, images, strict=True):
            (path := tmp_path / name.format(number)).parent.mkdir(exist_ok=True)
            cv2.imwrite(str(path), image)
    (tmp_path / "intrinsics.json").write_text(json.dumps({"fx": 60, "fy": 61, "cx": 32, "cy": 24}))
    frames = list(open_source(str(tmp_path)).frames())
    assert [(f.color[0, 0, 0], f.depth_mm[0, 0]) for f in frames] == [(2, 100), (10, 500)]
    assert tuple(frames[0].intrinsics) == (60, 61, 32, 24)


def test_masks_ignore_the_margins_where_only_depth_sees(scene):
    bgr, depth_mm, _ = scene.render(0.4)
    wide = [
        cv2.copyMakeBorder(each, 90, 90, 160, 160, cv2.BORDER_CONSTANT) for each in (bgr, depth_mm)
    ]
    with Tracker(backend="cpu", estimate="masks", view="worn") as tracker:
        plain = tracker.process(Frame(bgr, depth_mm, CAMERA, still=True)).mask
        camera = np.add(CAMERA, (0, 0, 160, 90))
        padded = tracker.process(Frame(*wide, camera, still=True)).mask
    assert plain.any()
    assert np.array_equal(padded[90:-90, 160:-160], plain)


def test_camera_poses_give_joints_in_the_world(tmp_path):
    (poses := tmp_path / "poses.txt").write_text("0 1 2 3 0 0 1 0\n0.4 1 2 3 0 0 1 0\n")
    succeed("process", "generated:2", "--poses", poses, "--out", tmp_path / "out")
    hand = json_lines(next((tmp_path / "out").glob("*.jsonl")).read_text())[-1]["hands"][0]
    expected = np.array(hand["joints"]) * (-1, -1, 1) + (1, 2, 3)
    assert np.array(hand["world_joints"]) == pytest.approx(expected, abs=1e-4)

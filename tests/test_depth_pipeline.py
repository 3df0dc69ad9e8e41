import math
from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from scipy.stats import spearmanr

from handwire import Frame, Tracker, open_source
from handwire.analysis.grip import grip
from handwire.datasets.pose import CVAR_CAMERA
from handwire.estimators.anatomy import MEDIAPIPE_JOINTS
from handwire.synthetic.hand import Shape, articulate
from handwire.synthetic.render import FAR_MM, draw_capsules
from handwire.synthetic.rooms import PERSON_MM, overlapping_pairs, random_rooms, shows
from handwire.synthetic.scene import CAMERA, OPEN_DEG
from helpers import ROOT, json_lines, refusal, succeed

KINECT = (363.9, 363.9, 255.4, 206.3)
INTRINSICS = ["--intrinsics", ",".join(map(str, CAMERA))]


@pytest.fixture
def tracker(pose_model):
    with Tracker(pose_model, backend="cpu") as tracker:
        yield tracker


def still(depth_mm, camera=CAMERA):
    return Frame(None, depth_mm, camera, still=True)


def errors_mm(hands, joints_mm):
    assert [hand.side for hand in hands] == ["left", "right"]
    return np.linalg.norm([1000 * hand.joints for hand in hands] - joints_mm, axis=2).mean(axis=1)


@pytest.mark.parametrize("zoom", [0.5, 1, 2])
def test_both_generated_hands_at_any_resolution(scene, pose_model, backend_name, zoom):
    depth_mm = cv2.resize(
        scene.render(0.4)[1], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST
    )
    with Tracker(pose_model, backend=backend_name, intrinsics=np.multiply(CAMERA, zoom)) as tracker:
        result = tracker.process(depth_mm)
    assert errors_mm(result.hands, scene.hands(0.4)[0]).max() < 15
    assert result.joint_names == MEDIAPIPE_JOINTS


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_any_rotation(scene, tracker, turns):
    depth_mm, joints = np.rot90(scene.render(0.4)[1], turns), scene.hands(0.4)[0]
    for _ in range(turns):
        joints = joints[..., [1, 0, 2]] * (1, -1, 1)
    camera = (*CAMERA[:2], *(np.array(depth_mm.shape[::-1]) - 1) / 2)
    assert errors_mm(tracker.process(still(depth_mm, camera)).hands, joints).max() < 15


@pytest.mark.parametrize("size", [0.7, 1.25])
def test_a_childs_hands_and_large_ones(scene, tracker, size):
    hands = tracker.process(still((scene.render(0.4)[1] * size).astype(np.uint16))).hands
    assert errors_mm(hands, scene.hands(0.4)[0] * size).max() < 15 * size


@pytest.mark.parametrize(
    ("at_desk", "least_found", "most_mm"), [(False, 0.9, 12), (True, 0.75, 16)]
)
def test_random_rooms_and_a_confidence_that_predicts_the_error(
    tracker, at_desk, least_found, most_mm
):
    random, camera = np.random.default_rng(77), (300.0, 300.0, 200.0, 160.0)
    outcomes, visible = [], 0
    for room in random_rooms(300, random, spread=0.25):
        if (room.hands[0].up is not None) != at_desk:
            continue
        (depth_mm, labels), truth = room.render(camera, (400, 320), random), room.hands[0]
        if len(room.hands) == 1 and shows(truth, labels == 1, camera):
            visible += 1
            for hand in tracker.process(still(depth_mm, camera)).hands:
                error = np.linalg.norm(1000 * hand.joints - truth.joints_mm, axis=1).mean()
                if error < 100:
                    outcomes.append(
                        (error, hand.confidence, (hand.side == "left") == truth.is_left)
                    )
    errors, confidences, sides = np.array(outcomes).T
    assert len(errors) > least_found * visible
    assert np.median(errors) < most_mm
    assert sides.mean() > (0.8 if at_desk else 0.88)
    assert spearmanr(errors, confidences).statistic < -0.6


@pytest.mark.parametrize("distance_mm", [400, 700, 1100])
def test_a_wall_or_a_face_is_no_hand(tracker, distance_mm):
    depth_mm = np.full((360, 640), FAR_MM, np.float32)
    draw_capsules(
        PERSON_MM + np.array([0, 60, distance_mm, 0]),
        0,
        CAMERA,
        depth_mm,
        np.zeros((360, 640), np.uint8),
    )
    assert tracker.process(still(depth_mm.astype(np.uint16))).hands == []
    assert tracker.process(still(np.full((360, 640), distance_mm, np.uint16))).hands == []


def test_a_second_look_without_the_first_hand_finds_more_hands_that_overlap(tracker, monkeypatch):
    random, camera, size = np.random.default_rng(0), (300.0, 300.0, 200.0, 160.0), (400, 320)
    rooms = list(islice(overlapping_pairs(camera, size, random), 60))
    frames = [still(room.render(camera, size, random)[0], camera) for room in rooms]

    def pairs_found():
        count = 0
        for room, frame in zip(rooms, frames, strict=True):
            found = [1000 * hand.joints.mean(axis=0) for hand in tracker.process(frame).hands]
            truths = [hand.joints_mm.mean(axis=0) for hand in room.hands]
            count += all(any(math.dist(a, b) < 50 for b in found) for a in truths)
        return count

    with_it = pairs_found()
    monkeypatch.setattr("handwire.estimators.depth.erasing.REACH_MM", 1e-3)
    assert with_it >= pairs_found() + 5


def test_a_model_of_ones_own_takes_no_second_look(pose_model, scene, monkeypatch):
    """Its judge has seen nothing but hands, and would pass the stump of an erased one."""
    looks = []

    def without_hand(depth_mm, *_):
        looks.append(depth_mm)
        return depth_mm

    monkeypatch.setattr("handwire.estimators.depth.following.without_hand", without_hand)
    depth_mm = scene.render(0.0)[1]
    depth_mm[:, : depth_mm.shape[1] // 2] = 0
    for model, expected in ((replace(pose_model, guide=()), 0), (pose_model, 1)):
        with Tracker(model, backend="cpu") as tracker:
            assert len(tracker.process(still(depth_mm)).hands) == 1
        assert len(looks) == expected


def test_bones_are_brought_to_plausible_lengths(pose_model):
    pose = articulate(Shape.average(1), OPEN_DEG[None]).astype(np.float32)
    assert np.abs(pose_model.skeleton.plausible(pose) - pose).max() < 0.5
    pose[0, 8, 1] += 40
    mended = pose_model.skeleton.plausible(pose)[0]
    assert np.linalg.norm(mended[8] - mended[7]) < 26


@pytest.mark.parametrize("side", ["left", "right"])
def test_palm_pinch_and_grab(side):
    def described(angles):
        joints = articulate(Shape.average(1), np.array([angles], float))[0] / 1000
        joints = joints * (1 if side == "right" else -1, 1, 1)
        return SimpleNamespace(**grip(joints, MEDIAPIPE_JOINTS, side))

    flat, fist = described(OPEN_DEG), described([OPEN_DEG[0]] + [[0, 80, 95, 10]] * 4)
    pinching = described([[15, 40, 10, 10], [0, 45, 50, 30], *OPEN_DEG[2:]])
    assert (flat.pinch, flat.grab, fist.grab) == (0, 0, 1)
    assert pinching.pinch > 0.9
    assert pinching.grab < 0.3
    assert flat.palm.normal == pytest.approx([0, 0, 1], abs=0.1)
    assert flat.palm.direction == pytest.approx([0, 1, 0], abs=0.1)
    assert flat.palm.position == pytest.approx([0, 0.047, 0], abs=0.005)


def test_aligned_colour_and_depth_give_one_hand_each(scene):
    bgr, depth_mm, labels = scene.render(0.4)
    with Tracker(backend="cpu") as tracker:
        result = tracker.process(Frame(bgr, depth_mm, CAMERA))
    assert errors_mm(result.hands, scene.hands(0.4)[0]).max() < 15
    assert np.mean(result.mask[labels > 0] == labels[labels > 0]) > 0.9  # forearms too
    assert [hand.id for hand in result.hands] == [1, 2]


def test_process_with_another_depth_unit(scene, tmp_path):
    cv2.imwrite(str(tmp_path / "eighths.png"), scene.render(0.4)[1] * 8)
    succeed(
        "process", tmp_path / "eighths.png", *INTRINSICS, "--depth-unit", 0.125, "--out", tmp_path
    )
    [result] = json_lines((tmp_path / "eighths.jsonl").read_text())
    joints_mm = 1000 * np.array([hand["joints"] for hand in result["hands"]])
    assert np.linalg.norm(joints_mm - scene.hands(0.4)[0], axis=2).mean() < 15
    assert len(result["joint_names"]) == 21


def test_depth_mistakes_get_one_line(scene, tmp_path, endpoint):
    bgr, depth_mm, _ = scene.render(0.0)
    cv2.imwrite(color := str(tmp_path / "color.png"), bgr)
    cv2.imwrite(depth := str(tmp_path / "depth.png"), depth_mm)
    serve, models = ["serve", "--bind", endpoint], "daemon/handwire/models"
    assert "depth.png: depth needs the camera's intrinsics: give" in refusal(*serve, depth)
    assert "four numbers" in refusal(*serve, depth, "--intrinsics", "1,2")
    assert "outside this 640x360" in refusal(*serve, depth, "--intrinsics", "900,900,960,540")
    assert "is a color model, but the source is depth" in refusal(
        *serve, depth, *INTRINSICS, "--model", ROOT / models / "color.npz"
    )
    assert "is a pose model" in refusal(*serve, color, "--model", ROOT / models / "pose.npz")


def test_real_first_person_sequence_is_served(data, start, endpoint):
    listener = start("listen", "--connect", endpoint)
    options = ["--intrinsics", "224.5,230.5,160,120", "--speed", 0, "--wait-for", 1]
    start("serve", data / "cvar/P4", "--bind", endpoint, *options)
    results = json_lines(listener.communicate(timeout=100)[0])
    assert len(results) == 381
    for result in results:
        [right] = (hand for hand in result["hands"] if hand["side"] == "right")
        assert np.shape(right["joints"]) == (21, 3)
        assert 0.25 < right["joints"][0][2] < 0.5


def test_a_still_real_hand_stays_still_under_noise(data, tracker):
    frame = next(islice(open_source(data / "cvar/P4", intrinsics=CVAR_CAMERA).frames(), 300, None))
    noise = np.random.default_rng(0).normal(0.5, 2, (60, *frame.depth_mm.shape))
    frames = [
        Frame(None, (frame.depth_mm + each).clip(0).astype(np.uint16), CVAR_CAMERA, n, n / 30)
        for n, each in enumerate(noise)
    ]
    joints = [result.hands[0].joints for result in tracker.process_batch(frames)]
    assert np.linalg.norm(np.diff(joints, axis=0), axis=2).max() < 0.005


@pytest.mark.parametrize(("dropped", "limit_mm"), [({}, 20), ({"color": None}, 32)])
def test_a_real_hand_is_followed_while_it_lifts_a_block(data, dropped, limit_mm):
    labels = np.load(data / "grasp/c/labels.npz")
    camera = labels["K"][[0, 1, 0, 1], [0, 1, 2, 2]]
    frames = open_source(data / "grasp/c", fps=15, intrinsics=camera.tolist()).frames()
    with Tracker(backend="cpu") as tracker:
        results = [tracker.process(replace(frame, **dropped)) for frame in frames]
    hands = [hand for result in results[8:] for hand in result.hands if hand.side == "right"]
    assert len(hands) == 30
    assert len({hand.id for hand in hands}) == 1
    misses_mm = np.linalg.norm(
        [1000 * hand.joints for hand in hands] - labels["xyz_mm"][8:], axis=2
    )
    assert np.nanmedian(misses_mm[labels["visible"][8:] > 0]) < limit_mm


def test_real_person_facing_the_camera_and_the_empty_room(data, tracker):
    counts = [
        len(tracker.process(frame).hands)
        for frame in open_source(data / "kinect", intrinsics=KINECT).frames()
    ]
    assert np.count_nonzero(counts[:60]) >= 58
    assert not any(counts[60:])

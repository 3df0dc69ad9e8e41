"""Joints from colour through the tracker: views, options, and turned or padded pictures."""

import json
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest

from handwire import Frame, HandwireError, Tracker, open_source
from handwire.estimators.base import Detection, Mask, Pose
from handwire.estimators.masks.model import ColorModel
from handwire.models.store import shipped_model
from handwire.support.camera import to_pixels
from handwire.synthetic.scene import CAMERA
from handwire.tracking.view import ViewJudge
from handwire_kernels.mask_layout import HAND
from helpers import json_lines, succeed


def still(bgr, camera=None, **options):
    with Tracker(backend="cpu", **options) as tracker:
        return tracker.process(Frame(bgr, intrinsics=camera, still=True))


def test_colour_gives_joints_in_metres_that_fall_on_their_keypoints(scene):
    result = still(scene.color(0.0)[0], CAMERA)
    assert (result.view, result.intrinsics_assumed, len(result.joint_names)) == ("worn", False, 21)
    for hand, truth_mm in zip(result.hands, scene.hands(0.0)[0], strict=True):
        assert hand.joints_from == "color"
        assert hand.keypoints == pytest.approx(to_pixels(hand.joints, CAMERA), abs=0.01)
        assert np.linalg.norm(hand.keypoints - to_pixels(truth_mm, CAMERA), axis=1).mean() < 15
        assert hand.joints[0, 2] == pytest.approx(truth_mm[0, 2] / 1000, rel=0.3)
        assert result.mask[round(hand.centre[1]), round(hand.centre[0])]
    assert result.hands[0].grab > 0.5 > result.hands[1].grab
    assert still(scene.color(0.0)[0]).to_dict()["intrinsics_assumed"] is True


def test_estimate_and_the_limits_on_hands(scene):
    bgr = scene.color(0.0)[0]
    masks, joints = (still(bgr, estimate=each) for each in ("masks", "joints"))
    assert [hand.joints for hand in masks.hands] == [None, None]
    assert "joint_names" not in masks.to_dict()
    assert all(hand.pinch is not None and len(hand.outline) > 3 for hand in joints.hands)
    assert len(still(bgr, max_hands=1).hands) == 1
    assert not still(bgr, min_confidence=1).hands
    for bad in ({"view": "up"}, {"max_hands": 0}, {"rotate": 45}, {"min_confidence": 2}):
        with pytest.raises(HandwireError, match=next(iter(bad)).replace("_", " ")):
            Tracker(**bad)


def test_more_than_two_hands_each_have_a_value_in_the_mask(scene):
    bgr = scene.color(1.0)[0]
    result = still(np.vstack([bgr, bgr]), view="facing", max_hands=4)
    assert sorted(result.mask_values) == [1, 2, 3, 4]
    assert len({hand.id for hand in result.hands}) == 4
    for hand, value in zip(result.hands, result.mask_values, strict=True):
        assert result.mask[round(hand.centre[1]), round(hand.centre[0])] == value


@pytest.mark.parametrize("rotate", [90, 180, 270])
def test_a_turned_camera_gives_the_same_hands_in_its_own_pixels(scene, rotate, caplog):
    bgr, turns = scene.color(1.0)[0], rotate // 90
    upright, turned = still(bgr), still(np.rot90(bgr, turns).copy(), rotate=rotate)
    assert np.mean(np.rot90(upright.mask, turns) != turned.mask) < 0.001
    for ours, theirs in zip(turned.hands, upright.hands, strict=True):
        assert ours.keypoints == pytest.approx(to_pixels(ours.joints, turned.intrinsics), abs=0.01)
        assert ours.joints[:, 2] == pytest.approx(theirs.joints[:, 2], abs=1e-4)
        assert ours.side == theirs.side
    assert "--rotate" not in caplog.text
    still(np.rot90(bgr, turns).copy())
    assert f"--rotate {rotate}" in caplog.text


def test_black_bars_change_nothing(scene):
    bgr = scene.color(0.0)[0]
    plain, padded = still(bgr), still(np.pad(bgr, ((389, 389), (0, 0), (0, 0))))
    assert np.array_equal(padded.mask[389:-389], plain.mask)
    assert padded.hands[0].joints == pytest.approx(plain.hands[0].joints)


def hand(x, wearer, has_mask=False):
    pose = Pose(1, (x, 9), 0, np.zeros((21, 3)), np.zeros((21, 2)), "color", wearer=wearer)
    mask = Mask(1, (x, 9), 0, [], assumes_wearer=True) if has_mask else None
    return Detection((x, 9), mask, {} if wearer is None else {"left": pose, "right": pose})


def play(judge, seconds, *hands):
    for _ in range(round(30 * seconds)):
        chosen = judge.choose(hands, 640, 1 / 30)
    return [each.place[0] for each in chosen]


def test_a_worn_camera_leaves_out_other_people_also_while_its_wearers_hands_are_away():
    judge = ViewJudge("auto")
    assert play(judge, 2, hand(100, -5), hand(500, 3, has_mask=True)) == [500]
    assert play(judge, 10, hand(100, -5)) == []


def test_in_company_a_hand_with_no_mask_must_plainly_be_the_wearers():
    judge = ViewJudge("worn")
    assert play(judge, 1, hand(500, -3)) == [500]
    assert play(judge, 1, hand(100, -7), hand(500, 2)) == []
    assert play(judge, 1, hand(100, -7), hand(500, 5)) == [500]
    assert play(judge, 6, hand(500, 2)) == [500]


@pytest.mark.parametrize(
    ("mask_y", "knuckle_y", "view"), [(300, 1, "worn"), (300, -1, "facing"), (2, 1, "facing")]
)
def test_a_mask_below_hands_that_rest_on_a_table_shows_a_worn_camera(mask_y, knuckle_y, view):
    judge, other, own = ViewJudge("auto"), hand(100, -7), hand(500, None, has_mask=True)
    other.poses["left"].joints[9, 1], own.mask.centre = knuckle_y, (500, mask_y)
    assert judge.choose([other, own], 640, 0) == [own if view == "worn" else other]
    assert judge.view == view


@pytest.mark.parametrize("estimate", ["both", "joints", "masks"])
def test_a_hand_that_enters_an_empty_view_is_reported_within_three_frames(scene, estimate):
    bgr = scene.color(1.0)[0]
    with Tracker(backend="cpu", estimate=estimate, view="worn") as tracker:
        for wait in (20, 21, 22):
            tracker.reset()
            assert not any(tracker.process(np.full_like(bgr, 90)).hands for _ in range(wait))
            assert [tracker.process(bgr) for _ in range(3)][-1].hands


def test_a_chair_is_not_followed_as_a_hand_nor_an_upright_camera_told_to_turn(data, caplog):
    with Tracker(backend="cpu") as tracker:
        frames = islice(open_source(data / "egozero/sort_fruit.mp4").frames(), 125)
        sides = [[hand.side for hand in tracker.process(frame).hands] for frame in frames]
    assert sides[30:].count(["right"]) > 75
    assert "--rotate" not in caplog.text


def test_a_faint_mask_far_from_the_edge_counts_only_once_the_camera_is_known_to_be_worn():
    rug = hand(300, None, has_mask=True)
    rug.mask.confidence = 0.85
    assert (play(ViewJudge("auto"), 1, rug), play(ViewJudge("worn"), 1, rug)) == ([], [300])
    rug.mask.reaches_edge = True
    assert play(ViewJudge("auto"), 1, rug) == [300]


def test_a_mask_too_doubtful_to_be_a_hand_is_kept_only_with_joints(scene):
    bgr, labels = scene.color(0.0)
    model = shipped_model(ColorModel)
    weights = model.network.weights.copy()
    filters, biases, _ = replace(model.network, weights=weights).layer_weights()[-1]
    filters[HAND] *= 0.1
    biases[HAND] *= 0.1
    timid = replace(model, network=replace(model.network, weights=weights))
    found = {}
    for estimate in ("masks", "both"):
        with Tracker(timid, backend="cpu", view="worn", estimate=estimate) as tracker:
            found[estimate] = tracker.process(bgr).mask
    assert not found["masks"].any()
    assert (
        np.mean(found["both"][-20][labels[-20] > 0] > 0) > 0.8
    )  # the arms, where they leave the frame


def test_hands_that_could_be_anyones_and_have_no_mask_mean_a_facing_camera():
    judge = ViewJudge("auto")
    play(judge, 1, hand(100, 0.8), hand(500, -0.8))
    assert judge.view == "facing"


def test_a_false_mask_on_a_webcam_does_not_hide_the_users_hands():
    judge = ViewJudge("auto")
    play(judge, 60, hand(300, None, has_mask=True))
    assert play(judge, 0.15, hand(300, None, has_mask=True), hand(100, -4)) == [100]


def test_a_person_who_signs_to_the_camera(data, tmp_path):
    succeed("process", data / "signing/yes.mkv", "--out", tmp_path)
    results = json_lines((tmp_path / "yes.jsonl").read_text())[20:45]
    assert {result["view"] for result in results} == {"facing"}
    for result in results:
        raised = min(result["hands"], key=lambda hand: hand["centre"][1])
        assert (raised["side"], len(raised["keypoints"])) == ("right", 21)


def test_eval_scores_keypoints_and_train_fine_tunes_on_them(scene, tmp_path):
    pytest.importorskip("torch", reason="needs the train extra")
    (tmp_path / "images").mkdir()
    for frame in islice(open_source("generated:").frames(), 0, 40, 20):
        cv2.imwrite(tmp_path / f"images/{frame.index}.png", frame.color)
    succeed("process", tmp_path / "images", "--out", tmp_path, "--coco")
    labels, model = tmp_path / "images.coco.json", tmp_path / "mine.npz"
    succeed("train", "joints", labels, "-o", model, "--steps", 1)
    scores = json.loads(succeed("eval", labels, "--model", model, "--json"))
    assert (scores["hands"], scores["found"]) == (4, 1)
    assert 0 < scores["error_2d"] < 0.03
    assert not list(tmp_path.glob("*.partial"))

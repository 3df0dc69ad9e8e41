from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handwire.errors import HandwireError
from handwire.estimators.joints.crops import Crop, crop_around, extent, separation
from handwire.estimators.joints.estimator import JointEstimate, JointEstimator
from handwire.estimators.joints.model import JointModel
from handwire.estimators.joints.search import Proposal, search_levels
from handwire.evaluation.keypoints import aligned_error
from handwire.models.store import shipped_model
from handwire.support.camera import to_pixels
from handwire_kernels.cpu import CpuBackend
from rendered_hands import CAMERA, TWO_FINGERS_UP, WALL, rendered_hand


@pytest.fixture(scope="module")
def model():
    return shipped_model(JointModel)


@pytest.fixture(scope="module")
def estimator(model):
    return JointEstimator(model, CpuBackend())


@given(st.floats(-4, 4), st.floats(40, 500), st.booleans(), st.floats(0, 700))
def test_a_spot_lies_in_the_cut_picture_where_the_crop_says(angle, size, mirrored, cx):
    bgr = np.zeros((700, 700, 3), np.uint8)
    crop = Crop(350.0, 340.0, size, angle, mirrored).facing((400, 400, cx, 100))
    spot = np.round(crop.to_source(np.array([0.2, -0.1, 0])))
    cv2.circle(bgr, spot[:2].astype(int), round(size / 12), (255, 255, 255), -1)
    moments = cv2.moments(crop.cut(bgr, 64)[..., 0])
    found = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    assert found == pytest.approx((crop.from_source(spot)[:2] + 0.5) * 64 - 0.5, abs=0.15)


@pytest.mark.parametrize("quality", ["fast", "best"])
@pytest.mark.parametrize("turn_deg", [0, 70, 180, 250])
def test_a_hand_is_found_at_any_rotation_with_its_side_shape_and_distance(model, quality, turn_deg):
    bgr, keypoints, joints = rendered_hand(turn_deg)
    estimator = JointEstimator(model, CpuBackend(), quality=quality)
    (hand,) = estimator.estimate(bgr, intrinsics=CAMERA).hands
    assert separation(hand.keypoints, keypoints) < 0.1
    assert hand.leftness < 0 < estimator.estimate(bgr[:, ::-1]).hands[0].leftness
    assert aligned_error(hand.joints, joints) < 0.015
    assert hand.joints[0, 2] == pytest.approx(joints[0, 2], rel=0.2)
    assert to_pixels(hand.joints, CAMERA) == pytest.approx(hand.keypoints, abs=1e-6)


def test_the_back_ends_agree(model, estimator, backend):
    bgr, _, _ = rendered_hand()
    previous = estimator.estimate(bgr)
    (expected,) = estimator.estimate(bgr, previous).hands
    (hand,) = JointEstimator(model, backend).estimate(bgr, previous).hands
    assert hand.keypoints == pytest.approx(expected.keypoints, abs=0.05)


def test_a_hand_of_30_pixels_is_found_in_a_still_and_within_two_seconds_of_video(estimator):
    bgr, keypoints, _ = rendered_hand(wrist_mm=(1200, 900, 3100))
    assert 27 < extent(keypoints) < 31
    (hand,) = estimator.estimate(bgr).hands
    assert separation(hand.keypoints, keypoints) < 0.15
    estimate = JointEstimate([])
    for _ in range(60):
        estimate = estimator.estimate(bgr, estimate)
    assert len(estimate.hands) == 1


def test_a_hand_is_followed_as_it_moves_and_turns_and_then_lost(estimator):
    estimate = estimator.estimate(rendered_hand(0, (-100, 80, 500))[0])
    for step in range(1, 10):
        bgr, keypoints, _ = rendered_hand(12 * step, (-100 + 15 * step, 80, 500))
        estimate = estimator.estimate(bgr, estimate)
        (hand,) = estimate.hands
        assert hand.follows == 0
        assert separation(hand.keypoints, keypoints) < 0.1
    assert not estimator.estimate(WALL, estimate).hands


def test_a_hand_that_was_plain_is_kept_through_a_blur_that_would_not_start_one(model):
    estimator = JointEstimator(model, CpuBackend(), min_confidence=0.9)
    sharp, _, _ = rendered_hand()
    blurs = (cv2.blur(sharp, (width, 3)) for width in range(5, 100, 2))
    blurred = next(each for each in blurs if not estimator.estimate(each, starts_video=True).hands)
    (hand,) = estimator.estimate(blurred, estimator.estimate(sharp, starts_video=True)).hands
    assert hand.follows == 0


def test_a_mask_with_no_hand_in_it_is_not_read_again_at_every_turn(model, monkeypatch):
    estimator, read = JointEstimator(model, CpuBackend()), []
    monkeypatch.setattr(estimator._reader, "read", partial(spy, estimator._reader.read, read))
    arm = Proposal((300, 300), [np.array([[280, 280], [320, 280], [320, 479], [280, 479]], "i4")])
    estimate = None
    for _ in range(24):
        estimate = estimator.estimate(WALL, estimate, proposals=[arm], starts_video=True)
    assert sum(len(crops) for _, *crops in read) == 2


def network_reads(model, monkeypatch, pictures, quality="fast"):
    """Return the last estimate, and how many crops the network read in each later frame."""
    estimator, calls, counts = JointEstimator(model, CpuBackend(), quality=quality), [], []
    estimate = estimator.estimate(pictures[0], max_hands=1)
    monkeypatch.setattr(estimator._reader, "read", partial(spy, estimator._reader.read, calls))
    for bgr in pictures[1:]:
        estimate = estimator.estimate(bgr, estimate, max_hands=1)
        counts.append(sum(len(crops) for _, *crops in calls) - sum(counts))
    return estimate, counts


@pytest.mark.parametrize(("quality", "reads"), [("fast", [1, 0, 0, 0]), ("best", [1, 0, 1, 0])])
def test_flow_carries_a_hand_that_moves_as_one_piece(model, monkeypatch, quality, reads):
    hands = [rendered_hand(3 * step, (4 * step, 20, 520)) for step in range(9)]
    estimate, counts = network_reads(model, monkeypatch, [bgr for bgr, *_ in hands], quality)
    assert counts == 2 * reads
    (carried,) = estimate.hands
    (read,) = JointEstimator(model, CpuBackend(), quality=quality).estimate(hands[-1][0]).hands
    assert separation(carried.keypoints, read.keypoints) < 0.03
    assert aligned_error(carried.joints, read.joints) < 0.005


def test_a_finger_that_bends_or_a_hand_that_goes_is_read_at_once(model, monkeypatch):
    straight, _, _ = rendered_hand()
    pose = [TWO_FINGERS_UP[0], [12, 40, 60, 30], *TWO_FINGERS_UP[2:]]
    bent, keypoints, _ = rendered_hand(pose=pose)
    estimate, counts = network_reads(model, monkeypatch, [straight, straight, straight, bent])
    assert counts == [1, 0, 1]
    assert separation(estimate.hands[0].keypoints, keypoints) < 0.1
    assert not network_reads(model, monkeypatch, [straight, straight, WALL])[0].hands


def spy(function, calls, *arguments):
    calls.append(arguments)
    return function(*arguments)


def test_two_tracks_on_one_hand_become_one(estimator):
    bgr, _, _ = rendered_hand()
    (hand,) = estimator.estimate(bgr).hands
    twin = replace(hand, next_crop=replace(hand.next_crop, x=hand.next_crop.x + 30, angle=0.3))
    assert len(estimator.estimate(bgr, JointEstimate([hand, twin], frames=2)).hands) == 1


@pytest.mark.parametrize(("max_hands", "count"), [(1, 1), (2, 2), (4, 3)])
def test_no_more_than_max_hands_are_given(estimator, max_hands, count):
    bgr = WALL
    for x in (-220, 0, 220):
        bgr, _, _ = rendered_hand(wrist_mm=(x, 80, 700), behind=bgr)
    assert len(estimator.estimate(bgr, max_hands=max_hands).hands) == count


def test_min_confidence_drops_a_hand(model, estimator):
    bgr, _, _ = rendered_hand()
    (hand,) = estimator.estimate(bgr).hands
    strict = JointEstimator(model, CpuBackend(), min_confidence=(hand.confidence + 1) / 2)
    assert not strict.estimate(bgr).hands


def test_a_mask_finds_a_hand_that_the_detector_misses(model):
    blind = replace(model.detector, weights=model.detector.weights * 0)
    estimator = JointEstimator(replace(model, detector=blind), CpuBackend())
    bgr, keypoints, _ = rendered_hand(25)
    assert not estimator.estimate(bgr).hands
    mask = (bgr != WALL).any(axis=2).astype(np.uint8)
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    proposal = Proposal(tuple(keypoints[[0, 5, 9, 17]].mean(axis=0)), [c[:, 0] for c in contours])
    (hand,) = estimator.estimate(bgr, proposals=[proposal]).hands
    assert separation(hand.keypoints, keypoints) < 0.1


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (900, 2), (480, 640)])
def test_a_frame_of_any_shape_with_no_hand_gives_none(estimator, size):
    noise = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    assert not estimator.estimate(noise).hands


@given(st.integers(1, 4000), st.integers(1, 4000))
def test_each_level_of_tiles_covers_the_frame(width, height):
    for windows in search_levels(width, height):
        for start, end, side in ((0, 2, width), (1, 3, height)):
            covered = np.zeros(side, bool)
            for window in windows:
                assert 0 <= window[start] < window[end] <= side
                covered[window[start] : window[end]] = True
            assert covered.all()


def test_a_ball_at_the_edge_of_a_wide_view_is_round_in_its_crop():
    sight = np.array([0.6, 0.5, 0.62])
    across = np.linalg.svd(sight[None])[2][1:]
    turns = np.linspace(0, 2 * np.pi, 12)[:, None]
    rim = to_pixels(sight + 0.01 * (np.cos(turns) * across[0] + np.sin(turns) * across[1]), CAMERA)
    crop = Crop(*to_pixels(sight, CAMERA), 50, 1.0).facing(CAMERA)
    radii = np.linalg.norm(crop.from_source(np.pad(rim, ((0, 0), (0, 1)))), axis=1)
    assert radii.max() < 1.03 * radii.min()


def test_the_crop_turns_with_the_hand():
    assert crop_around(rendered_hand(90)[1]).angle == pytest.approx(np.pi / 2, abs=0.1)


def test_a_model_whose_networks_are_mixed_up_is_refused(model):
    with pytest.raises(HandwireError, match="landmark network has the wrong outputs"):
        replace(model, best=model.detector).check()
    with pytest.raises(HandwireError, match="palm detector has the wrong outputs"):
        replace(model, detector=model.fast).check()

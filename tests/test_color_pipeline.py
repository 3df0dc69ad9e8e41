import math

import cv2
import numpy as np
import pytest
from scipy.stats import maxwell

from handwire import Frame, HandwireError, Tracker
from handwire.estimators.forests.identification import (
    PUBLISHED_MAXWELL,
    assign_sides,
    fit_maxwell,
    log_ratio,
)
from handwire.estimators.forests.illumination import hsv_histogram, nearest
from handwire.estimators.forests.segments import find_segments
from handwire.evaluation.color_scores import ColorScores, count_pixels
from handwire.synthetic.scene import CAMERA

SKIN, DESK = (100, 124, 174), (92, 80, 66)


@pytest.fixture
def tracker(color_model):
    with Tracker(color_model, backend="cpu", smooth=False) as tracker:
        yield tracker


@pytest.fixture
def paper(color_model):
    with Tracker(color_model, backend="cpu", method="paper") as tracker:
        yield tracker


def arms(*lines):
    bgr = np.full((360, 640, 3), DESK, np.uint8)
    for start, end in lines:
        cv2.line(bgr, start, end, SKIN, 50)
    return bgr


@pytest.mark.parametrize("method", ["default", "paper"])
@pytest.mark.parametrize("size", [(640, 360), (1279, 719), (200, 112)])
def test_finds_both_generated_hands_at_any_size(scene, backend_name, method, size):
    bgr, labels = scene.color(2.5)
    labels = cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT)
    with Tracker(backend=backend_name, method=method) as tracker:
        result = tracker.process(cv2.resize(bgr, size))
    assert ColorScores(count_pixels(labels, result.mask)[None]).left_right_f1 > 0.92
    for value, hand in enumerate(result.hands, start=1):
        assert hand.box == list(cv2.boundingRect((result.mask == value).view(np.uint8)))


def test_centre_is_on_the_hand_and_not_the_forearm(scene, tracker):
    for time_s in np.arange(0, 4, 0.5):
        joints = scene.hands(time_s)[0]
        palms = joints[:, [0, 5, 9, 13, 17]].mean(axis=1)
        pixels = palms[:, :2] / palms[:, 2:] * CAMERA[:2] + CAMERA[2:]
        hands = tracker.process(scene.color(time_s)[0]).hands
        assert np.abs([hand.centre for hand in hands] - pixels).max() < 50


def test_only_the_paper_loses_a_hand_in_a_sleeve(scene, tracker, paper):
    bgr, labels = scene.color(0.0)
    bgr[270:][labels[270:] > 0] = (40, 40, 40)
    assert [hand.side for hand in tracker.process(bgr).hands] == ["left", "right"]
    assert paper.process(bgr).hands == []


@pytest.mark.parametrize("size", [(1, 1), (1, 900), (900, 1), (360, 640)])
def test_an_empty_frame_has_no_hands(tracker, size):
    result = tracker.process(np.full((*size, 3), DESK, np.uint8))
    assert result.to_dict()["hands"] == []
    assert result.mask.shape == size


def test_touching_hands_are_split_and_keep_their_ids(paper):
    for gap in range(60, -1, -10):
        bgr = arms(((180, 380), (310 - gap, 150)), ((460, 380), (330 + gap, 150)))
        result = paper.process(bgr)
        assert [(hand.side, hand.id) for hand in result.hands] == [("left", 1), ("right", 2)]
    assert (result.mask[:, :290] != 2).all()
    assert (result.mask[:, 350:] != 1).all()
    assert len(paper.process(Frame(bgr, still=True)).hands) == 1


def test_a_hand_that_leaves_is_not_carved_from_the_other(paper):
    left, right = ((180, 380), (260, 150)), ((460, 380), (380, 150))
    paper.process(arms(left, right))
    assert [hand.side for hand in paper.process(arms(right)).hands] == ["right"]


def test_an_id_outlasts_a_short_gap_only(paper):
    arm = arms(((180, 380), (260, 150)))
    ids = []
    for image, time_s in [(arm, 0), (arms(), 0.1), (arm, 0.2), (arms(), 0.3), (arm, 2)]:
        ids += [hand.id for hand in paper.process(image, time_s).hands]
    assert ids == [1, 1, 2]


@pytest.mark.parametrize("degrees", [20, 60, 90, 135])
def test_angle_is_anticlockwise_from_the_bottom_edge(degrees):
    mask = np.zeros((200, 400), np.uint8)
    cv2.ellipse(mask, (100, 100), (80, 20), -degrees, 0, 360, 1, cv2.FILLED)
    assert find_segments(mask)[0].placement == pytest.approx(
        (0.25, math.radians(degrees)), abs=0.02
    )


def test_ratio_is_equations_9_to_14():
    x, angle = 0.4, 1.2
    left = maxwell.pdf(x, -0.05, 0.24) * maxwell.pdf(angle, -0.63, 0.94)
    right = maxwell.pdf(1 - x, -0.08, 0.21) * maxwell.pdf(math.pi - angle, -0.91, 1.10)
    assert log_ratio((x, angle), PUBLISHED_MAXWELL) == pytest.approx(math.log(left / right))


def test_two_hands_compete():
    assert assign_sides([3.0, 5.0]) == ["right", "left"]
    assert assign_sides([-1.0, -2.0]) == ["left", "right"]
    assert assign_sides([-1.0]) == ["right"]


def test_refitting_recovers_the_parameters():
    drawn = maxwell.rvs(*np.moveaxis(PUBLISHED_MAXWELL, -1, 0), size=(4000, 2, 2), random_state=0)
    placements = {"left": drawn[:, 0].tolist(), "right": ((1, math.pi) - drawn[:, 1]).tolist()}
    assert fit_maxwell(placements) == pytest.approx(PUBLISHED_MAXWELL, abs=0.05)


def test_neighbours_come_nearest_light_first(scene):
    bgr = scene.color(0.0)[0]
    lights = np.stack([hsv_histogram(image) for image in (bgr // 8, 255 - bgr, bgr, arms())])
    assert lights.sum(axis=1) == pytest.approx(1)
    assert nearest(lights, hsv_histogram(scene.color(1.0)[0]), 2).tolist() == [2, 3]


@pytest.mark.parametrize(
    "image",
    [None, np.zeros((4, 4), np.uint8), np.zeros((4, 4, 3)), np.zeros((0, 4, 3), np.uint8)],
)
def test_a_wrong_array_is_refused(tracker, image):
    with pytest.raises(HandwireError, match="image"):
        tracker.process(image)


def test_a_bracelet_does_not_cut_off_the_hand(scene, tracker):
    bgr, labels = scene.color(0.0)
    bgr[262:274][labels[262:274] > 0] = (30, 30, 30)
    mask = tracker.process(bgr).mask
    for rows in (slice(0, 255), slice(280, None)):
        assert ColorScores(count_pixels(labels[rows], mask[rows])[None]).left_right_f1 > 0.85


def test_a_lone_hand_on_the_wrong_side_keeps_its_own(scene, tracker):
    bgr, labels = scene.color(0.0)
    desk = scene.color(0.0, (0, 0, 0))[0]
    desk[labels > 0] = DESK
    is_moved = np.roll(labels == 2, -200, axis=1)
    desk[is_moved] = np.roll(bgr, -200, axis=1)[is_moved]
    [hand] = tracker.process(desk).hands
    assert (hand.side, hand.centre[0] < 320) == ("right", True)


def test_mirrored_input_keeps_the_persons_own_sides(scene, color_model):
    bgr, labels = scene.color(0.0)
    with Tracker(color_model, backend="cpu", mirrored=True) as tracker:
        mask = tracker.process(bgr[:, ::-1]).mask
    assert ColorScores(count_pixels(labels, mask[:, ::-1])[None]).left_right_f1 > 0.9

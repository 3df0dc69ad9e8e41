import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from handwire import Frame, HandwireError, Tracker
from handwire.estimators.base import Detection, Mask, Pose
from handwire.support.camera import to_pixels
from handwire.synthetic.scene import CAMERA, DemoScene
from handwire.tracking.track import SIGNS
from handwire.tracking.tracks import Tracks

WIDTH, FPS = 640, 30


def detection(x, leftness, joints=None):
    pose = Pose(1, (x, 200), 0, joints, np.zeros((21, 2)), "depth")
    poses = {} if joints is None else {"left": pose, "right": pose}
    return Detection((x, 200), Mask(1, (x, 200), 0, []), poses, leftness)


def follow(frames, fps=FPS, smooth=True, **options):
    tracks = Tracks(smooth=smooth, hold_sides=True, **options)
    return [
        tracks.follow(detections, WIDTH, index / fps, CAMERA)
        for index, detections in enumerate(frames)
    ]


def test_hands_keep_their_sides_while_they_cross_on_weak_evidence():
    frames = []
    for index in range(60):
        evidence = 5 if index < 20 else 0.3 * (-1) ** index
        frames.append([detection(500 - 6 * index, -evidence), detection(140 + 6 * index, evidence)])
    for index, (left, right) in enumerate(follow(frames, smooth=False)):
        assert (left.id, left.centre[0], right.id) == (1, 140 + 6 * index, 2)


def test_a_flicker_does_not_change_a_side_but_lasting_evidence_does():
    evidence = [6] * 20 + [-20] * 3 + [6] * 20 + [-6] * 30
    hands = [hand for [hand] in follow([[detection(300, each)] for each in evidence])]
    assert {(hand.side, hand.id) for hand in hands[:46]} == {("left", 1)}
    assert (hands[-1].side, hands[-1].id) == ("right", 2)


def test_a_hand_that_vanishes_for_a_moment_comes_back_as_itself():
    frames = (
        [[detection(300, 6)]] * 20
        + [[]] * 10
        + [[detection(340, -1)]]
        + [[]] * 20
        + [[detection(340, 6)]]
    )
    results = follow(frames)
    assert [(results[i][0].side, results[i][0].id) for i in (30, 51)] == [("left", 1), ("left", 2)]


@pytest.mark.parametrize("fps", [30, 90])
def test_smoothing_calms_a_still_hand_and_keeps_up_with_a_moving_one(fps, scene):
    noise = np.random.default_rng(0).normal(0, 0.002, (6 * fps, 21, 3))
    frames = [[detection(9, 6, each)] for each in scene.hands(0.0)[0][0] / 1000 + noise]
    still = np.array([hand.joints for [hand] in follow(frames, fps)])[fps:]
    assert (still - still.mean(axis=0)).std() < noise.std() / 3

    path = np.arange(2 * fps)[:, None, None] / fps * np.full((21, 1), 1) * (0.15, 0, 0)
    [last] = follow([[detection(9, 6, each)] for each in path], fps)[-1]
    assert 0 < (path[-1] - last.joints)[0, 0] < 0.15 / 30
    assert last.joint_velocities[0] == pytest.approx([0.15, 0, 0], abs=1e-3)


def test_a_track_does_not_leap_to_something_far_behind_it(scene):
    joints = scene.hands(0.0)[0][1] / 1000
    frames = [[detection(400, -5, joints + np.array([0, 0, far]))] for far in (0, 0.05, 0.35)]
    assert [hand.id for [hand] in follow(frames)] == [1, 1, 2]


def test_smoothing_can_be_off_and_velocity_stays():
    [last] = follow([[detection(100 + 5 * index, 6)] for index in range(30)], smooth=False)[-1]
    assert last.centre == (245, 200)
    assert last.velocity == pytest.approx((150, 0), abs=0.1)


def test_a_clock_that_stands_or_steps_back_does_no_harm():
    tracks = Tracks(smooth=True, hold_sides=True)
    for x, time_s in [(100, 5.0), (110, 5.0), (120, 1.0)]:
        [hand] = tracks.follow([detection(x, 6)], WIDTH, time_s, CAMERA)
        assert (hand.centre[0], hand.velocity) == (pytest.approx(x), (0, 0))


def test_many_hands_keep_their_ids_in_whatever_order_they_are_found():
    random, sides = np.random.default_rng(0), [6, 6, -6, 6, -6]
    frames = [
        [detection(50 + 120 * hand + index, sides[hand]) for hand in random.permutation(5)]
        for index in range(40)
    ]
    for index in range(15, 20):
        frames[index] = [each for each in frames[index] if not 160 < each.place[0] < 200]
    seen = {
        (int(hand.centre[0] - index), hand.side, hand.id)
        for index, hands in enumerate(follow(frames, smooth=False, hands_a_side=5))
        for hand in hands
    }
    assert [side for _, side, _ in sorted(seen)] == ["left", "left", "right", "left", "right"]
    assert len({id for _, _, id in seen}) == 5


@pytest.mark.parametrize(("gap_s", "expected"), [(1, ("left", 1)), (3600, ("right", 2))])
def test_a_track_links_slow_frames_but_not_across_a_long_gap(gap_s, expected):
    tracks = Tracks(smooth=True, hold_sides=True)
    for index in range(30):
        tracks.follow([detection(300, 6)], WIDTH, index / FPS, CAMERA)
    [hand] = tracks.follow([detection(300, -2)], WIDTH, 1 + gap_s, CAMERA)
    assert (hand.side, hand.id) == expected


def test_a_given_time_counts_and_bare_arrays_go_on_from_it():
    bgr = np.zeros((9, 16, 3), np.uint8)
    with Tracker(backend="cpu") as tracker:
        assert [tracker.process(bgr).time for _ in range(3)] == [0, 1 / 30, 2 / 30]
        assert tracker.process(Frame(bgr, time_s=1), time_s=5).time == 5
        assert tracker.process(bgr).time == pytest.approx(5 + 1 / 30)
        with pytest.raises(HandwireError, match="time"):
            tracker.process(bgr, float("nan"))


def test_stills_do_not_influence_each_other(scene):
    def described(tracker, time_s):
        bgr, depth_mm, _ = scene.render(time_s)
        hands = tracker.process(Frame(bgr, depth_mm, CAMERA, time_s=time_s, still=True)).to_dict()[
            "hands"
        ]
        return [hand | {"id": 0} for hand in hands]

    with Tracker(backend="cpu") as tracker:
        alone = described(tracker, 0.3)
        described(tracker, 0.35)
        described(tracker, 0.25)
        assert described(tracker, 0.3) == alone != []


class CrossingScene(DemoScene):
    """The arms swing over each other, the left above, until the hands have changed places."""

    def hands(self, time_s):
        joints, capsules = super().hands(0.0)
        for index, sign in enumerate((1, -1)):
            elbow = capsules[index, -1, 1, :3].copy()
            turn = Rotation.from_euler("z", sign * 0.4 * time_s).as_matrix()
            shift = np.array([sign * 30 * time_s, -50 * time_s, -sign * 45])
            for points in (joints[index], capsules[index, ..., :3]):
                points[:] = (points - elbow) @ turn.T + elbow + shift
        return joints, capsules


@pytest.mark.parametrize("kind", ["masks", "color", "depth"])
def test_crossing_arms_keep_their_ids_and_sides(kind):
    scene, seen, misplaced = CrossingScene(), set(), 0
    options = {"estimate": "masks", "view": "worn"} if kind == "masks" else {}
    with Tracker(backend="cpu", intrinsics=CAMERA, **options) as tracker:
        for index in range(60):
            bgr, depth_mm, _ = scene.render(index / FPS)
            truth = to_pixels(scene.hands(index / FPS)[0].mean(axis=1), CAMERA)
            hands = tracker.process(depth_mm if kind == "depth" else bgr).hands
            for hand in hands:
                seen.add((hand.side, hand.id))
                own, other = np.linalg.norm(truth - hand.centre, axis=1)[:: SIGNS[hand.side]]
                misplaced += own > other + 40 and hand.confidence > 0.6
    assert truth[0, 0] > truth[1, 0] + 100
    assert seen == {("left", 1), ("right", 2)}
    assert (
        misplaced <= {"masks": 0, "color": 3, "depth": 2}[kind]
    )  # joints can be misjudged where hands overlap
    assert len(hands) >= (1 if kind == "depth" else 2)  # depth misses a fist over a forearm

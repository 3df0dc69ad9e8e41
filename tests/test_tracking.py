import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from handwire import Frame, Hand, Tracker
from handwire.depth.views import to_pixels
from handwire.result import Sighting
from handwire.synthetic.scene import CAMERA, DemoScene
from handwire.tracking.tracks import SIGNS, Tracks

WIDTH, FPS = 640, 30


def sighting(x, leftness, joints=None):
    hand = Hand("left", 1, (x, 200), 0, [], joints=joints)
    return Sighting(hand.centre, leftness, hand.with_side)


def follow(frames, fps=FPS, smooth=True):
    tracks = Tracks(smooth=smooth, hold_sides=True)
    return [tracks.follow(sightings, WIDTH, index / fps) for index, sightings in enumerate(frames)]


def test_hands_keep_their_sides_while_they_cross_on_weak_evidence():
    frames = []
    for index in range(60):
        evidence = 5 if index < 20 else 0.3 * (-1) ** index
        frames.append([sighting(500 - 6 * index, -evidence), sighting(140 + 6 * index, evidence)])
    for index, (left, right) in enumerate(follow(frames, smooth=False)):
        assert (left.id, left.centre[0], right.id) == (1, 140 + 6 * index, 2)


def test_a_flicker_does_not_change_a_side_but_lasting_evidence_does():
    evidence = [6] * 20 + [-20] * 3 + [6] * 20 + [-6] * 30
    hands = [hand for [hand] in follow([[sighting(300, each)] for each in evidence])]
    assert {(hand.side, hand.id) for hand in hands[:46]} == {("left", 1)}
    assert (hands[-1].side, hands[-1].id) == ("right", 2)


def test_a_hand_that_vanishes_for_a_moment_comes_back_as_itself():
    frames = (
        [[sighting(300, 6)]] * 20
        + [[]] * 10
        + [[sighting(340, -1)]]
        + [[]] * 20
        + [[sighting(340, 6)]]
    )
    results = follow(frames)
    assert [(results[i][0].side, results[i][0].id) for i in (30, 51)] == [("left", 1), ("left", 2)]


@pytest.mark.parametrize("fps", [30, 90])
def test_smoothing_calms_a_still_hand_and_keeps_up_with_a_moving_one(fps):
    noise = np.random.default_rng(0).normal(0, 0.002, (6 * fps, 21, 3))
    still = np.array(
        [hand.joints for [hand] in follow([[sighting(9, 6, each)] for each in noise], fps)]
    )
    assert still[fps:].std() < noise.std() / 3

    path = np.arange(2 * fps)[:, None, None] / fps * np.full((21, 1), 1) * (0.15, 0, 0)
    [last] = follow([[sighting(9, 6, each)] for each in path], fps)[-1]
    assert 0 < (path[-1] - last.joints)[0, 0] < 0.15 / 30
    assert last.joint_velocities[0] == pytest.approx([0.15, 0, 0], abs=1e-3)


def test_smoothing_can_be_off_and_velocity_stays():
    [last] = follow([[sighting(100 + 5 * index, 6)] for index in range(30)], smooth=False)[-1]
    assert last.centre == (245, 200)
    assert last.velocity == pytest.approx((150, 0), abs=0.1)


def test_a_clock_that_stands_or_steps_back_does_no_harm():
    tracks = Tracks(smooth=True, hold_sides=True)
    for x, time_s in [(100, 5.0), (110, 5.0), (120, 1.0)]:
        [hand] = tracks.follow([sighting(x, 6)], WIDTH, time_s)
        assert (hand.centre[0], hand.velocity) == (pytest.approx(x), (0, 0))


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


@pytest.mark.parametrize("kind", ["color", "depth"])
def test_crossing_arms_keep_their_ids_and_sides(kind):
    scene, seen, misplaced = CrossingScene(), set(), 0
    with Tracker(backend="cpu", intrinsics=CAMERA) as tracker:
        for index in range(60):
            bgr, depth_mm, _ = scene.render(index / FPS)
            truth = to_pixels(scene.hands(index / FPS)[0].mean(axis=1), CAMERA)
            hands = tracker.process(bgr if kind == "color" else depth_mm).hands
            for hand in hands:
                seen.add((hand.side, hand.id))
                own, other = np.linalg.norm(truth - hand.centre, axis=1)[:: SIGNS[hand.side]]
                misplaced += own > other + 40 and hand.confidence > 0.6
    assert truth[0, 0] > truth[1, 0] + 100
    assert seen == {("left", 1), ("right", 2)}
    assert misplaced <= (0 if kind == "color" else 2)  # depth can misjudge hands that overlap
    assert len(hands) >= (2 if kind == "color" else 1)  # depth misses a fist over a forearm

"""An empty view is searched only where it changes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handwire import Tracker
from handwire.estimators.joints.search import around_motion
from handwire.estimators.motion import EVERYWHERE, MEMORY, RECHECK_EVERY, Motion, MotionWatch
from handwire_kernels.cpu.network import OnnxKernel
from rendered_hands import WALL, rendered_hand


def noisy(bgr, seed):
    return (
        (bgr + np.random.default_rng(seed).normal(0, 2.5, bgr.shape)).clip(0, 255).astype(np.uint8)
    )


@pytest.mark.parametrize("light", [1, 0.2])
def test_a_small_hand_is_motion_even_in_the_dark_and_sensor_noise_is_not(light):
    watch, wall = MotionWatch(), [noisy(light * WALL, seed) for seed in range(5)]
    motions = [watch.changed(wall[frame % 5], frame) for frame in range(30)]
    assert motions[MEMORY] == EVERYWHERE and motions[MEMORY + 1].is_empty
    bgr, keypoints, _ = rendered_hand(wrist_mm=(1200, 900, 3100))
    motion = watch.changed(noisy(light * bgr, 5), 30)
    x, y = keypoints[9] / (640, 480)
    assert x - 0.1 < motion.left < x < motion.right < x + 0.1 and motion.top < y < motion.bottom


@given(
    st.integers(1, 4000), st.integers(1, 4000), st.lists(st.floats(0, 1), min_size=4, max_size=4)
)
def test_the_window_holds_the_motion_and_lies_in_the_frame(width, height, shares):
    (left, right), (top, bottom) = sorted(shares[:2]), sorted(shares[2:])
    window, _ = around_motion(Motion(left, top, right, bottom), width, height)
    assert 0 <= window[0] <= left * width + 1 and right * width - 1 <= window[2] <= width
    assert 0 <= window[1] <= top * height + 1 and bottom * height - 1 <= window[3] <= height


@pytest.mark.parametrize("wait", [24, 25, 26])
def test_a_still_view_runs_no_network_until_a_hand_comes(wait, monkeypatch):
    runs, run = [], OnnxKernel.run
    monkeypatch.setattr(OnnxKernel, "run", lambda *given: runs.append(1) or run(*given))
    with Tracker(backend="cpu") as tracker:
        for frame in range(wait):
            if frame == MEMORY + 1:
                runs.clear()
            assert not tracker.process(WALL).hands
        assert not runs
        bgr, _, _ = rendered_hand(wrist_mm=(150, 20, 520))
        assert [tracker.process(bgr) for _ in range(3)][-1].hands


def test_a_view_that_never_changes_is_still_searched_now_and_then():
    watch = MotionWatch()
    motions = [watch.changed(WALL, frame) for frame in range(2 * RECHECK_EVERY)]
    assert motions[RECHECK_EVERY:].count(EVERYWHERE) == MEMORY

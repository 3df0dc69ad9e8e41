"""One suite for both ways of cutting crops, and what a frame costs a GPU in copies and calls."""

import ctypes
from contextlib import closing

import cv2
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from handwire import Frame, Tracker
from handwire.estimators.backends import open_backend
from handwire.estimators.joints.crops import Crop
from handwire.estimators.joints.reading import READ_EVERY
from handwire_kernels.crop_layout import BLACK_BORDER, REPEATED_BORDER
from handwire_kernels.cuda import graphs
from handwire_kernels.network_layout import MAX_POOL, Layer, Network, NetworkError

FRAME = cv2.resize(np.random.default_rng(0).integers(0, 256, (9, 12, 3), np.uint8), (120, 90))
CROPS = [
    Crop(60, 45, 30, 0.4),
    Crop(5, 80, 70, -2.0, mirrored=True),  # partly outside, and with four samples to a pixel
    Crop(110, 10, 9, 3.0, slope=(0.5, -0.3)),
    Crop(-5000, 3000, 20),
]


def copying(backend, channels=3):
    """A network whose output is its input."""
    layers = (Layer(MAX_POOL, 0, channels),)
    return backend.network(Network(layers, np.empty(0, np.float32), (1,), channels, (0, 255)))


def reference(bgr, warp):
    rows, columns = np.indices((warp.samples * warp.pixels,) * 2)
    x, y = np.tensordot(warp.matrix, [columns, rows, np.ones_like(rows)], 1)
    mode = "grid-constant" if warp.border == BLACK_BORDER else "nearest"
    planes = [map_coordinates(1.0 * bgr[..., c], [y, x], order=1, mode=mode) for c in range(3)]
    samples = np.dstack(planes[::-1] if warp.to_rgb else planes)
    return samples.reshape(warp.pixels, warp.samples, warp.pixels, warp.samples, 3).mean((1, 3))


def assert_cuts(kernel, bgr, warps):
    for warp, [[cut]] in zip(warps, kernel.run_crops(bgr, warps), strict=True):
        assert np.abs(cut - reference(bgr, warp)).max() <= 1


@pytest.mark.parametrize("border", [BLACK_BORDER, REPEATED_BORDER])
def test_crops_match_scipy_in_any_number_and_size(backend, border, monkeypatch):
    monkeypatch.setattr(graphs, "KEPT_GRAPHS", 2)
    kernel = copying(backend)
    for count, pixels, bgr in [(1, 16, FRAME), (4, 16, FRAME[::-1, 7:]), (0, 8, FRAME)] * 2:
        for size in (pixels, pixels + 5):
            warps = [crop.warp(size, border, i % 2 == 1) for i, crop in enumerate(CROPS[:count])]
            assert_cuts(kernel, bgr, warps)


def test_each_crop_may_have_a_fourth_channel(backend):
    warps = [crop.warp(8) for crop in CROPS[:2]]
    extras = list(np.random.default_rng(1).integers(0, 256, (2, 8, 8), np.uint8))
    answers = copying(backend, 4).run_crops(FRAME, warps, extras)
    for warp, extra, [[cut]] in zip(warps, extras, answers, strict=True):
        assert np.abs(cut - np.dstack([reference(FRAME, warp), extra])).max() <= 1
    with pytest.raises(NetworkError, match="takes bytes"):
        copying(backend, 4).run_crops(FRAME, warps)


def test_an_array_that_is_filled_again_is_read_again(backend):
    kernel, bgr, warps = copying(backend), FRAME.copy(), [CROPS[0].warp(8)]
    for _ in range(2):
        with backend.steady_frames():
            assert_cuts(kernel, bgr, warps)
            assert_cuts(kernel, 255 - bgr, warps)
            assert_cuts(kernel, bgr, warps)
        bgr //= 2
        assert_cuts(kernel, bgr, warps)
        bgr += 60


def counter(stand_in, name):
    return ctypes.c_size_t.in_dll(stand_in, name)


@pytest.mark.cuda
def test_a_second_network_finds_the_frame_on_the_card_and_starts_in_one_call(stand_in):
    up, submissions = counter(stand_in, "bytes_up"), counter(stand_in, "submissions")
    with closing(open_backend("cuda")[0]) as backend, backend.steady_frames():
        first, second, warps = copying(backend), copying(backend), [c.warp(8) for c in CROPS]
        first.run_crops(FRAME, warps)
        up.value = submissions.value = 0
        assert_cuts(second, FRAME, warps)
    assert up.value < 100 * len(warps)
    assert submissions.value == 1


@pytest.mark.cuda
def test_a_tracker_sends_each_frame_up_once_and_finds_what_the_cpu_does(
    stand_in, scene, monkeypatch
):
    monkeypatch.setitem(READ_EVERY, "fast", 1)  # as on a card
    up, submissions = counter(stand_in, "bytes_up"), counter(stand_in, "submissions")
    images = [cv2.resize(scene.color(i / 30)[0], (1280, 720)) for i in range(3)]
    with Tracker(backend="cuda", view="worn") as card, Tracker(backend="cpu", view="worn") as cpu:
        pinned = card.frame_memory((3, 720, 1280, 3))
        frames = [
            Frame(each, index=i, time_s=i / 30)
            for i, each in enumerate(np.stack(images, out=pinned))
        ]
        found = card.process_batch(frames[:1])
        up.value = submissions.value = 0
        found += card.process_batch(frames[1:])
        expected = cpu.process_batch(frames)
    assert 2 <= up.value / images[0].nbytes < 2.2
    assert submissions.value <= 20  # the layers alone number hundreds
    for ours, theirs in zip(found, expected, strict=True):
        assert len(ours.hands) == len(theirs.hands) == 2
        for hand, twin in zip(ours.hands, theirs.hands, strict=True):
            assert np.abs(np.subtract(hand.keypoints, twin.keypoints)).max() < 1

"""One suite for both mask kernels, against plain NumPy."""

import ctypes
from contextlib import closing
from copy import deepcopy

import cv2
import numpy as np
import pytest

from handwire.estimators.backends import open_backend
from handwire.estimators.forests.segmenter import Segmenter, forest_pool
from handwire.estimators.masks.network import LANES, STORED_LAYER, from_stored
from handwire.training.masks.backprop import backpropagate, transposed
from handwire.training.masks.forward import BORDER, ForwardPass
from handwire_kernels.cpu import CpuBackend
from handwire_kernels.cuda import masks as cuda_masks
from handwire_kernels.mask_layout import HAND, LEFT, NOT_FOREARM, SLOPES, SURE

# Every kind of layer: strided, dilated, with a shortcut, with an enlarged map added.
LAYERS = np.array(
    [
        (0, 16, 3, 2, 1, 0, 1),
        (1, 32, 3, 2, 1, 0, 1),
        (2, 32, 3, 1, 3, 2, 1),
        (3, 16, 1, 1, 1, 0, 0),
        (1, 16, 1, 1, 1, 4, 0),
    ],
    STORED_LAYER,
)
INPUTS = cv2.resize(np.random.default_rng(0).integers(0, 256, (36, 64, 4), np.uint8), (256, 144))
# In the order of model files. The last layers' filters are 1x1.
STARTS = np.cumsum([0, 37 * 16, 145 * 32, 289 * 32, 33 * 16, 17 * 16])
WEIGHTS = np.random.default_rng(1).normal(0, 0.2, STARTS[-1]).astype(np.float32)


@pytest.fixture(scope="module")
def network():
    return from_stored(LAYERS, WEIGHTS)


def reference(weights, inputs):
    maps = [inputs]
    for layer, part in zip(LAYERS.tolist(), np.split(weights, STARTS[1:-1]), strict=True):
        source, channels, side, stride, dilation, added, rectified = layer
        taps = np.moveaxis(part[:-channels].reshape(channels // LANES, side, side, -1, LANES), 0, 3)
        height, width, _ = maps[source].shape
        padded = np.pad(maps[source], [(side // 2 * dilation,) * 2] * 2 + [(0, 0)])
        output = part[-channels:]
        for y, x in np.ndindex(side, side):
            window = padded[y * dilation :, x * dilation :][:height:stride, :width:stride]
            output = output + window @ taps[y, x].reshape(-1, channels)
        if added:
            output += cv2.resize(maps[added], output.shape[1::-1])
        maps.append(np.maximum(output, 0) if rectified else output)
    return maps[-1]


@pytest.fixture(scope="module")
def pool(color_model):
    return forest_pool(color_model)


def segment(kernel, *frames):
    return [deepcopy(maps) for maps in kernel.segment(frames)]


def unpacked(hand_bits):
    return np.unpackbits(hand_bits.view(np.uint8), axis=1, bitorder="little")


@pytest.mark.parametrize("is_hinted", [False, True])
def test_cells_match_numpy(backend, network, color_model, pool, is_hinted):
    bgr = INPUTS[..., :3]
    hint = Segmenter(color_model, CpuBackend()).probability(bgr)
    expected = reference(WEIGHTS, (np.dstack([bgr, hint]) / 127.5 - 1) * (1, 1, 1, is_hinted))
    [maps] = segment(backend.mask_kernel(network, pool if is_hinted else None), bgr)
    assert np.abs(np.dstack(maps.logits) - expected[..., [HAND, LEFT, NOT_FOREARM]]).max() < 1e-3


def test_edges_match_numpy_at_any_size(backend, network):
    kernel = backend.mask_kernel(network, None)
    for size in [(1, 1), (37, 500), (803, 451)]:
        bgr = np.random.default_rng(2).integers(0, 256, (*size[::-1], 3), np.uint8)
        rows, columns = (
            ((np.arange(n) + 0.5) * have / n).astype(int)
            for n, have in zip((432, 768), bgr.shape, strict=False)
        )
        shrunk = (
            np.rint(bgr[rows][:, columns].reshape(144, 3, 256, 3, 3).mean(axis=(1, 3))) / 127.5 - 1
        )
        cells = reference(WEIGHTS, np.dstack([shrunk, np.zeros((144, 256))]))
        coarse, slopes = cells[..., HAND], cells[..., SLOPES : SLOPES + 3].copy()
        cell_colors = cv2.resize(shrunk, (128, 72), interpolation=cv2.INTER_AREA)
        logits = cv2.resize(coarse - (slopes * cell_colors).sum(axis=2), size)
        logits += (cv2.resize(slopes, size) * (bgr / 127.5 - 1)).sum(axis=2)
        is_hand, is_clear = (
            cv2.resize(1.0 * sure, size) > 1 - 1e-9 for sure in (coarse > SURE, coarse < -SURE)
        )
        [maps] = segment(kernel, bgr)
        found, spare = np.hsplit(unpacked(maps.hand_bits), [size[0]])
        assert np.abs(maps.logits[0] - coarse).max() < 1e-3
        assert np.mean(found != (is_hand | (~is_clear & (logits > 0)))) < 0.002
        assert not spare.any()
    assert 0.05 < found.mean() < 0.95


@pytest.mark.cuda
def test_a_batch_on_the_card_matches_the_cpu(network, pool, monkeypatch):
    monkeypatch.setattr(cuda_masks, "MAX_GROUP_FRAMES", 2)  # so that a lane is used twice
    random = np.random.default_rng(4)
    lights = random.uniform(0.2, 1, (5, 1, 1, 3))  # each takes other forests
    frames = list((lights * INPUTS[:131, :203, :3]).astype(np.uint8))
    with closing(open_backend("cuda")[0]) as backend:
        pinned = backend.frame_memory((2, *frames[0].shape), np.uint8)
        pinned[:] = frames[1:3]
        frames[1:3] = pinned[0], pinned[1, ::-1]
        kernel = backend.mask_kernel(network, pool)
        next(kernel.segment([frame[:9].copy() for frame in frames[:3]]))  # a caller that gives up
        batch = segment(kernel, *frames)
        [alone] = segment(kernel, frames[3])
    assert np.array_equal(alone.logits, batch[3].logits)
    expected = segment(CpuBackend().mask_kernel(network, pool), *frames)
    for ours, theirs in zip(batch, expected, strict=True):
        assert np.abs(ours.logits - theirs.logits).max() < 1e-3
        assert unpacked(ours.hand_bits ^ theirs.hand_bits).sum() <= 2


@pytest.mark.cuda
def test_a_frame_goes_up_once_and_only_results_come_down(stand_in, network, pool):
    up, down, source = (
        ctypes.c_size_t.in_dll(stand_in, name) for name in ("bytes_up", "bytes_down", "last_source")
    )
    with closing(open_backend("cuda")[0]) as backend:
        kernel = backend.mask_kernel(network, pool)
        pinned = backend.frame_memory((720, 1280, 3), np.uint8)
        pinned[:] = cv2.resize(INPUTS[..., :3], (1280, 720))
        [staged] = segment(kernel, pinned.copy())
        up.value = down.value = 0
        [direct] = segment(kernel, pinned)
    assert (source.value, up.value) == (pinned.ctypes.data, pinned.nbytes)
    assert down.value == 3 * 72 * 128 * 4 + 720 * 1280 // 8
    assert np.array_equal(staged.hand_bits, direct.hand_bits)


def test_backpropagation_matches_finite_differences(network):
    kernel, random = ForwardPass(network), np.random.default_rng(3)
    kernel.weights[:] = WEIGHTS
    kernel.run(INPUTS, is_hinted=True)
    pull = random.normal(0, 1, (72, 128, 16))
    deltas, gradient = np.zeros_like(kernel.maps), np.zeros_like(WEIGHTS)
    last_map = deltas[-(72 + 2 * BORDER) * (128 + 2 * BORDER) * 16 :].reshape(
        72 + 2 * BORDER, -1, 16
    )
    last_map[BORDER:-BORDER, BORDER:-BORDER] = pull
    backpropagate(kernel.steps, transposed(kernel.steps, WEIGHTS), kernel.maps, deltas, gradient)

    for layer in range(1, len(LAYERS)):
        nudge = np.zeros(len(gradient))
        nudge[STARTS[layer] : STARTS[layer + 1]] = random.normal(
            0, 1e-7, STARTS[layer + 1] - STARTS[layer]
        )
        up, down = (reference(WEIGHTS + sign * nudge, INPUTS / 127.5 - 1) for sign in (1, -1))
        assert gradient @ nudge == pytest.approx(((up - down) * pull).sum() / 2, rel=0.01)

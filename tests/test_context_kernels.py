"""One suite for both context kernels, against plain NumPy."""

import cv2
import numpy as np
import pytest

from handwire.color import network_check
from handwire.color.backprop import backpropagate, transposed
from handwire_kernels.context_layout import (
    ANSWERS,
    BORDER,
    CONVOLUTION,
    HAND,
    LANES,
    SLOPES,
    SURE,
    ContextNetwork,
    weight_starts,
)
from handwire_kernels.cpu.context import NetworkKernel

# Every kind of layer: strided, dilated, with a shortcut, with an enlarged map added.
LAYERS = np.array(
    [
        (0, 16, 3, 2, 1, 0, 1),
        (1, 32, 3, 2, 1, 0, 1),
        (2, 32, 3, 1, 3, 2, 1),
        (3, 16, 1, 1, 1, 0, 0),
        (1, 16, 1, 1, 1, 4, 0),
    ],
    CONVOLUTION,
)
INPUTS = cv2.resize(np.random.default_rng(0).integers(0, 256, (36, 64, 4), np.uint8), (256, 144))
HINT = INPUTS[..., 3].copy()


@pytest.fixture(scope="module")
def network():
    weights = np.random.default_rng(1).normal(0, 0.2, weight_starts(LAYERS)[-1])
    network = ContextNetwork(LAYERS, weights.astype(np.float32))
    network_check.check(network)
    return network


def reference(weights, inputs):
    maps = [inputs]
    for layer, part in zip(
        LAYERS.tolist(), np.split(weights, weight_starts(LAYERS)[1:-1]), strict=True
    ):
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


@pytest.mark.parametrize("is_hinted", [False, True])
def test_cells_match_numpy(backend, network, is_hinted):
    expected = reference(network.weights, (INPUTS / 127.5 - 1) * (1, 1, 1, is_hinted))
    kernel = backend.context_kernel(network)
    kernel.load(INPUTS[..., :3])
    cells = kernel.segment(HINT if is_hinted else None).cells
    assert np.abs(cells - expected[..., :ANSWERS]).max() < 1e-3


def test_edges_match_numpy_at_any_size(backend, network):
    kernel = backend.context_kernel(network)
    for size in [(1, 1), (37, 500), (803, 451)]:
        bgr = np.random.default_rng(2).integers(0, 256, (*size[::-1], 3), np.uint8)
        kernel.load(bgr)
        shrunk = kernel.shrunk()
        rows, columns = (
            ((np.arange(n) + 0.5) * have / n).astype(int)
            for n, have in zip((432, 768), bgr.shape, strict=False)
        )
        assert np.array_equal(
            shrunk, np.rint(bgr[rows][:, columns].reshape(144, 3, 256, 3, 3).mean(axis=(1, 3)))
        )
        maps = kernel.segment(HINT)
        coarse, slopes = maps.cells[..., HAND], maps.cells[..., SLOPES : SLOPES + 3].copy()
        cell_colors = cv2.resize(shrunk / 127.5 - 1, (128, 72), interpolation=cv2.INTER_AREA)
        logits = cv2.resize(coarse - (slopes * cell_colors).sum(axis=2), size)
        logits += (cv2.resize(slopes, size) * (bgr / 127.5 - 1)).sum(axis=2)
        is_hand, is_clear = (
            cv2.resize(1.0 * sure, size) > 1 - 1e-9 for sure in (coarse > SURE, coarse < -SURE)
        )
        assert np.mean(maps.is_hand != (is_hand | (~is_clear & (logits > 0)))) < 0.002
    assert 0.05 < maps.is_hand.mean() < 0.95


def test_backpropagation_matches_finite_differences(network):
    kernel, random = NetworkKernel(network), np.random.default_rng(3)
    kernel.forward(INPUTS[..., :3].copy(), HINT)
    pull = random.normal(0, 1, (72, 128, 16))
    deltas, gradient = np.zeros_like(kernel.maps), np.zeros_like(network.weights)
    last_map = deltas[-(72 + 2 * BORDER) * (128 + 2 * BORDER) * 16 :].reshape(
        72 + 2 * BORDER, -1, 16
    )
    last_map[BORDER:-BORDER, BORDER:-BORDER] = pull
    backpropagate(
        kernel.steps, transposed(kernel.steps, network.weights), kernel.maps, deltas, gradient
    )

    starts = weight_starts(LAYERS)
    for layer in range(1, len(LAYERS)):
        nudge = np.zeros(len(gradient))
        nudge[starts[layer] : starts[layer + 1]] = random.normal(
            0, 1e-7, starts[layer + 1] - starts[layer]
        )
        up, down = (
            reference(network.weights + sign * nudge, INPUTS / 127.5 - 1) for sign in (1, -1)
        )
        assert gradient @ nudge == pytest.approx(((up - down) * pull).sum() / 2, rel=0.01)

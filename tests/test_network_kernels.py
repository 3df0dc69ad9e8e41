"""One suite for both network kernels, against plain NumPy and OpenCV."""

import os
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from handwire_kernels.cuda import network as cuda_network
from handwire_kernels.network_layout import (
    CONVOLUTION,
    DEPTHWISE,
    ENLARGE,
    GLOBAL_MEAN,
    LINEAR,
    MAX_POOL,
    PRELU,
    RELU,
    RELU6,
    Layer,
    Network,
    NetworkError,
)

LANDMARKS = [  # as in MobileNetV2, with two dense heads
    Layer(CONVOLUTION, 0, 8, 3, 2, 1, 0, 0, 1, 1, activation=RELU6),
    Layer(CONVOLUTION, 1, 48, activation=RELU6),
    Layer(DEPTHWISE, 2, 48, 3, 1, 1, 1, 1, 1, 1, activation=RELU6),
    Layer(CONVOLUTION, 3, 8, added=1),
    Layer(CONVOLUTION, 4, 288, activation=RELU6),
    Layer(DEPTHWISE, 5, 288, 5, 2, 1, 1, 1, 2, 2, activation=RELU6),
    Layer(GLOBAL_MEAN, 6, 288),
    Layer(CONVOLUTION, 7, 63),
    Layer(CONVOLUTION, 7, 1),
]
DETECTOR = [  # as in BlazePalm
    Layer(CONVOLUTION, 0, 10, 5, 2, 1, 1, 1, 2, 2, activation=PRELU),
    Layer(MAX_POOL, 1, 10, 2, 2),
    Layer(DEPTHWISE, 1, 10, 5, 2, 1, 1, 1, 2, 2),
    Layer(CONVOLUTION, 3, 32, added=2, activation=PRELU),
    Layer(ENLARGE, 4, 32),
    Layer(CONVOLUTION, 5, 10, activation=PRELU),
    Layer(MAX_POOL, 6, 10, added=1),
    Layer(CONVOLUTION, 7, 18, added=3, enlarges_added=1, activation=RELU),
]


def made(layers, outputs=None, input_channels=3, input_range=(0.0, 1.0)):
    """A network with random weights, and those weights by layer."""
    random, channels, parts = np.random.default_rng(0), [input_channels], []
    for layer in layers:
        inputs = {CONVOLUTION: channels[layer.source], DEPTHWISE: 1}.get(layer.kind, 0)
        shape = (layer.channels, inputs, layer.side, layer.side)
        filters = random.normal(0, 2, shape) / max(inputs * layer.side**2, 1) ** 0.5
        biases = random.normal(0, 1, layer.channels * bool(inputs))
        slopes = random.normal(0, 1, layer.channels * (layer.activation == PRELU))
        parts.append((filters, biases, slopes))
        channels.append(layer.channels)
    weights = np.concatenate([each.ravel() for part in parts for each in part]).astype(np.float32)
    outputs = outputs or tuple(range(1, len(layers) + 1))
    return Network(tuple(layers), weights, outputs, input_channels, input_range).check(), parts


def doubled(image):
    return np.dstack([cv2.resize(plane, None, fx=2, fy=2) for plane in image.transpose(2, 0, 1)])


def reference(network, parts, image):
    maps = [np.interp(image, (0, 255), network.input_range)]
    for layer, (filters, biases, slopes) in zip(network.layers, parts, strict=True):
        source, reach = maps[layer.source], (layer.side - 1) * layer.dilation + 1
        pads = [(layer.pad_top, layer.pad_bottom), (layer.pad_left, layer.pad_right), (0, 0)]
        padded = np.pad(source, pads, constant_values=-np.inf if layer.kind == MAX_POOL else 0)
        windows = sliding_window_view(padded, (reach, reach), (0, 1))
        windows = windows[:: layer.stride, :: layer.stride, :, :: layer.dilation, :: layer.dilation]
        if layer.kind == CONVOLUTION:
            value = np.tensordot(windows, filters, ((2, 3, 4), (1, 2, 3))) + biases
        elif layer.kind == DEPTHWISE:
            value = (windows * filters[:, 0]).sum((3, 4)) + biases
        elif layer.kind == MAX_POOL:
            value = windows.max((3, 4))
        else:
            value = doubled(source) if layer.kind == ENLARGE else source.mean((0, 1), keepdims=True)
        if layer.added:
            added = doubled(maps[layer.added]) if layer.enlarges_added else maps[layer.added]
            value[..., : added.shape[2]] += added
        if layer.activation == PRELU:
            value = np.where(value < 0, value * slopes, value)
        elif layer.activation != LINEAR:
            value = value.clip(0, 6 if layer.activation == RELU6 else None)
        maps.append(value)
    return [maps[each] for each in network.outputs]


def assert_matches(kernel, network, parts, images):
    outputs = kernel.run(images)
    assert {(len(each), each.dtype.name) for each in outputs} == {(len(images), "float32")}
    for index, image in enumerate(images):
        for ours, expected in zip(outputs, reference(network, parts, image), strict=True):
            assert ours[index].shape == expected.shape
            np.testing.assert_allclose(ours[index], expected, atol=2e-5 * np.abs(expected).max())


def noise(*shape):
    return np.random.default_rng(1).integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize(
    ("layers", "outputs"),
    [(LANDMARKS, (8, 9)), (LANDMARKS, None), (DETECTOR, (8, 4, 8)), (DETECTOR, None)],
)
def test_one_network_takes_any_size_and_any_batch(backend, layers, outputs, monkeypatch):
    monkeypatch.setattr(cuda_network, "MAX_GROUP_IMAGES", 2)
    network, parts = made(layers, outputs)
    kernel = backend.network(network)
    for shape in [(1, 16, 16), (3, 12, 28), (0, 16, 16), (1, 4, 4)]:
        assert_matches(kernel, network, parts, noise(*shape, 3)[..., ::-1])


@pytest.mark.parametrize("seed", range(12))
def test_any_window_and_any_channels(backend, seed):
    random = np.random.default_rng(seed)
    layers = []
    channels = inputs = int(random.choice([1, 3, 5, 16]))
    for kind in random.permutation([CONVOLUTION, DEPTHWISE, MAX_POOL]).tolist():
        side, stride, dilation = random.integers(1, (5, 3, 2 if kind == MAX_POOL else 4)).tolist()
        pads = random.integers(0, (side - 1) * dilation + 1, 4).tolist()
        channels = int(random.choice([1, 7, 16, 32])) if kind == CONVOLUTION else channels
        window = (side, stride, dilation, *pads)
        layers.append(Layer(kind, len(layers), channels, *window, activation=seed % 4))
    network, parts = made(layers, None, inputs, (-1.0, 2.0))
    assert_matches(backend.network(network), network, parts, noise(2, 67, 53, inputs))


def test_results_outlive_the_next_call_and_do_not_depend_on_the_batch(backend):
    kernel, images = backend.network(made(LANDMARKS, (8,))[0]), noise(3, 16, 16, 3)
    [together], [alone] = kernel.run(images), kernel.run(images[2:])
    assert np.array_equal(together[2:], alone)
    assert not np.allclose(together[:1], alone)


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (noise(1, 18, 16, 3), "layer 6 .* 16x18"),
        (noise(1, 0, 16, 3), "layer 0 "),
        (noise(1, 16, 16, 4), "takes bytes"),
        (noise(16, 16, 3), "takes bytes"),
        (noise(1, 16, 16, 3) / 255, "takes bytes"),
    ],
)
def test_images_that_do_not_fit_are_refused(backend, images, cause):
    network, parts = made(DETECTOR)
    kernel = backend.network(network)
    with pytest.raises(NetworkError, match=cause):
        kernel.run(images)
    assert_matches(kernel, network, parts, noise(1, 8, 8, 3))


def test_a_network_is_stored_exactly_or_at_half_precision():
    network, _ = made(DETECTOR, (8, 4), input_range=(-1.0, 1.0))
    for weight_type in (np.float32, np.float16):
        arrays = network.to_arrays("palms", weight_type)
        assert arrays["palms.weights"].dtype == weight_type
        read = Network.from_arrays("palms", arrays)
        assert replace(read, weights=None) == replace(network, weights=None)
        assert read.weights.dtype == np.float32
        assert np.array_equal(read.weights, network.weights.astype(weight_type))


def put(layer, field, value):
    return lambda arrays: arrays["n.layers"][layer].put(Layer._fields.index(field), value)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (put(0, "kind", 5), "layer 0"),
        (put(2, "source", 3), "layer 2"),
        (put(2, "source", -1), "layer 2"),
        (put(2, "channels", 12), "layer 2"),
        (put(0, "stride", 0), "layer 0"),
        (put(1, "pad_left", 2), "layer 1"),
        (put(1, "dilation", 2), "layer 1"),
        (put(4, "side", 3), "layer 4"),
        (put(5, "added", 4), "layer 5"),
        (put(0, "enlarges_added", 1), "layer 0"),
        (put(0, "activation", 4), "layer 0"),
        (put(0, "activation", RELU), "number of weights"),
        (lambda a: a["n.outputs"].put(0, 9), "output"),
        (lambda a: a["n.weights"].put(0, np.nan), "out of range"),
        (lambda a: a["n.input_range"].put(0, np.inf), "out of range"),
        (lambda a: a["n.input_channels"].put(0, 0), "input"),
        (lambda a: a.update({"n.layers": np.tile(a["n.layers"], (99, 1))}), "1 to 512 layers"),
        (lambda a: a.update({"n.layers": a["n.layers"][:, 1:]}), "wrong shape"),
        (lambda a: a.pop("n.weights"), "missing"),
    ],
)
def test_an_impossible_network_is_refused(change, cause):
    arrays = made(DETECTOR)[0].to_arrays("n")
    change(arrays)
    with pytest.raises(NetworkError, match=cause):
        Network.from_arrays("n", arrays)


def test_a_network_whose_maps_would_fill_the_memory_is_refused():
    network, _ = made([Layer(ENLARGE, index, 3) for index in range(20)])
    with pytest.raises(NetworkError, match="1024 MiB"):
        network.map_shapes(1, 1)


def test_onnx_runtime_starts_no_thread_and_keeps_no_usage_records(tmp_path):
    program = """
import os, numpy as np
from handwire_kernels.cpu import CpuBackend
from handwire_kernels.network_layout import *
kernel = CpuBackend().network(Network((Layer(ENLARGE, 0, 3),), np.empty(0, np.float32), (1,)))
before = len(os.listdir("/proc/self/task"))
kernel.run(np.zeros((1, 2, 2, 3), np.uint8))
print(len(os.listdir("/proc/self/task")) - before, os.environ["ORT_DISABLE_TELEMETRY"])
"""
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("ORT_", "XDG_"))}
    environment |= {"HOME": str(tmp_path), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", program]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (finished.stdout, finished.stderr) == ("0 1\n", "")
    assert not list(tmp_path.iterdir())

"""Runs a convolutional network on ONNX Runtime. Twin of `cuda/network.cu`."""

import os
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from handwire_kernels.arrays import F32, U8
from handwire_kernels.cpu.crops import cut_out, with_channel
from handwire_kernels.cpu.onnx_graph import INPUT, onnx_model
from handwire_kernels.crop_layout import Warp
from handwire_kernels.jit import jit
from handwire_kernels.network_layout import Network, Shape

# ONNX Runtime reports its use to Microsoft unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

KEPT_SIZES = 8  # each input size has its own session, which takes milliseconds to start


class OnnxKernel:
    """Works on the calling thread alone. Several threads may call it at once."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self._session = lru_cache(KEPT_SIZES)(partial(_start_session, network))

    def run(self, images: U8) -> list[F32]:
        self.network.check_input(images)
        network, (count, height, width, _) = self.network, images.shape
        session, shapes = self._session(height, width)
        low, high = network.input_range
        scale, offset = np.float32((high - low) / 255), np.float32(low)
        # One at a time, which keeps the maps in the cache.
        answers = [
            session.run(None, {INPUT: _planes(read_only(image), scale, offset)}) for image in images
        ]
        if count == 1:
            return list(answers[0])
        return [
            np.array([each[index] for each in answers], np.float32).reshape(count, *shapes[output])
            for index, output in enumerate(network.outputs)
        ]

    def run_crops(
        self, bgr: U8, warps: Sequence[Warp], extras: Sequence[U8] = ()
    ) -> list[list[F32]]:
        crops = [cut_out(bgr, warp) for warp in warps]
        if extras:
            crops = list(map(with_channel, crops, extras))
        return [self.run(crop[None]) for crop in crops]


def _start_session(network: Network, height: int, width: int) -> tuple[Any, list[Shape]]:
    import onnxruntime

    onnxruntime.set_default_logger_severity(3)  # errors only
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # no pool, so none can spin
    model = onnx_model(network, height, width)
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return session, network.map_shapes(height, width)


def read_only(array: U8) -> U8:
    """Return a contiguous, read-only view: Numba compiles again for each other kind of array."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@jit
def _planes(image: U8, scale: np.float32, offset: np.float32) -> F32:
    height, width, channels = image.shape
    planes, flat = np.empty((channels, height * width), np.float32), image.reshape(-1)
    for channel in range(channels):
        for pixel in range(height * width):
            # The compiler makes a loop of each case, and vectorises those whose step it knows.
            if channels == 3:
                byte = flat[np.uint64(3 * pixel + channel)]
            elif channels == 4:
                byte = flat[np.uint64(4 * pixel + channel)]
            else:
                byte = flat[np.uint64(channels * pixel + channel)]
            planes[channel, pixel] = np.float32(byte) * scale + offset
    return planes.reshape(1, channels, height, width)

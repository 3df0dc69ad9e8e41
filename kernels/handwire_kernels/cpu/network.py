"""Runs a convolutional network on ONNX Runtime. Twin of `cuda/network.cu`."""

import os
from functools import lru_cache, partial
from typing import Any

import numpy as np

from handwire_kernels.arrays import F32, U8
from handwire_kernels.cpu.onnx_graph import INPUT, onnx_model
from handwire_kernels.jit import jit
from handwire_kernels.network_layout import Network

KEPT_SIZES = 4  # each input size has its own session, which takes milliseconds to start


class OnnxKernel:
    """Works on the calling thread alone. Several threads may call it at once."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self._session = lru_cache(KEPT_SIZES)(partial(_start_session, network))

    def run(self, images: U8) -> list[F32]:
        self.network.check_input(images)
        low, high = self.network.input_range
        planes = _planes(read_only(images), np.float32((high - low) / 255), np.float32(low))
        outputs: list[F32] = self._session(*images.shape[1:3]).run(None, {INPUT: planes})
        return outputs


def _start_session(network: Network, height: int, width: int) -> Any:
    # ONNX Runtime reports its use to Microsoft unless this is set before it loads.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.set_default_logger_severity(3)  # errors only
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # no pool, so none can spin
    model = onnx_model(network, height, width)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def read_only(array: U8) -> U8:
    """Return a contiguous, read-only view: Numba compiles again for each other kind of array."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@jit
def _planes(images: U8, scale: np.float32, offset: np.float32) -> F32:
    count, height, width, channels = images.shape
    planes = np.empty((count, channels, height * width), np.float32)
    flat = images.reshape(count, height * width * channels)
    for image in range(count):
        for channel in range(channels):
            for pixel in range(height * width):
                byte = flat[image, np.uint64(pixel * channels + channel)]
                planes[image, channel, pixel] = np.float32(byte) * scale + offset
    return planes.reshape(count, channels, height, width)

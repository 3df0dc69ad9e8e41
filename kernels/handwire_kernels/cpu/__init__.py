"""The CPU back end: ONNX Runtime for convolutional networks, and Numba for the rest."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np
from numpy.typing import DTypeLike

from handwire_kernels.arrays import Array
from handwire_kernels.backend import ColorKernel, DepthKernel, MaskKernel, NetworkKernel
from handwire_kernels.color_layout import ColorTables, ForestPool
from handwire_kernels.cpu.color import TableKernel
from handwire_kernels.cpu.depth import DepthKernels
from handwire_kernels.cpu.masks import FrameKernel
from handwire_kernels.cpu.network import OnnxKernel
from handwire_kernels.network_layout import Network


class CpuBackend:
    name = "cpu"
    hardware = "Numba"

    def frame_memory(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return np.empty(shape, dtype)

    def steady_frames(self) -> AbstractContextManager[None]:
        return nullcontext()

    def color_kernel(self, tables: ColorTables) -> ColorKernel:
        return TableKernel(tables)

    def network(self, network: Network) -> NetworkKernel:
        return OnnxKernel(network)

    def mask_kernel(self, network: Network, pool: ForestPool | None) -> MaskKernel:
        return FrameKernel(network, pool)

    def depth_kernel(self) -> DepthKernel:
        return DepthKernels()

    def close(self) -> None:
        pass

"""The Numba back end."""

import numpy as np
from numpy.typing import DTypeLike

from handwire_kernels.arrays import Array
from handwire_kernels.backend import ColorKernel, ContextKernel, DepthKernel
from handwire_kernels.color_layout import ColorTables, ForestPool
from handwire_kernels.context_layout import ContextNetwork
from handwire_kernels.cpu.color import TableKernel
from handwire_kernels.cpu.context import FrameKernel
from handwire_kernels.cpu.depth import DepthKernels


class CpuBackend:
    name = "cpu"
    hardware = "Numba"

    def frame_memory(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return np.empty(shape, dtype)

    def color_kernel(self, tables: ColorTables) -> ColorKernel:
        return TableKernel(tables)

    def context_kernel(self, network: ContextNetwork, pool: ForestPool | None) -> ContextKernel:
        return FrameKernel(network, pool)

    def depth_kernel(self) -> DepthKernel:
        return DepthKernels()

    def close(self) -> None:
        pass

"""The Numba back end."""

from handwire_kernels.backend import ColorKernel, ContextKernel, DepthKernel
from handwire_kernels.color_layout import ColorTables
from handwire_kernels.context_layout import ContextNetwork
from handwire_kernels.cpu.color import TableKernel
from handwire_kernels.cpu.context import NetworkKernel
from handwire_kernels.cpu.depth import DepthKernels


class CpuBackend:
    name = "cpu"
    hardware = "Numba"

    def color_kernel(self, tables: ColorTables) -> ColorKernel:
        return TableKernel(tables)

    def context_kernel(self, network: ContextNetwork) -> ContextKernel:
        return NetworkKernel(network)

    def depth_kernel(self) -> DepthKernel:
        return DepthKernels()

    def close(self) -> None:
        pass

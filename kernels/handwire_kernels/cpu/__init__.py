"""The Numba back end."""

from handwire_kernels.backend import ColorKernel
from handwire_kernels.color_layout import ColorTables
from handwire_kernels.cpu.color import TableKernel


class CpuBackend:
    name = "cpu"
    hardware = "Numba"

    def color_kernel(self, tables: ColorTables) -> ColorKernel:
        return TableKernel(tables)

    def close(self) -> None:
        pass

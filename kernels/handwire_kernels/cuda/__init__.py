"""The CUDA back end. Importing it needs neither PyCUDA nor a GPU."""

from numpy.typing import DTypeLike

from handwire_kernels.arrays import Array
from handwire_kernels.backend import (
    BackendFaultError,
    BackendUnavailableError,
    ColorKernel,
    ContextKernel,
    DepthKernel,
)
from handwire_kernels.color_layout import ColorTables, ForestPool
from handwire_kernels.context_layout import ContextNetwork
from handwire_kernels.cuda import color, context, depth
from handwire_kernels.cuda.device import Device


class CudaBackend:
    name = "cuda"

    def __init__(self) -> None:
        self.device = Device()
        self.hardware = self.device.name
        try:
            # A card without a working compiler is no use: find out before it is chosen.
            self.device.module(color.SOURCE)
        except BaseException as error:
            self.device.close()
            if isinstance(error, BackendFaultError):
                raise BackendUnavailableError(str(error)) from error
            raise

    def frame_memory(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return self.device.pinned(shape, dtype)

    def color_kernel(self, tables: ColorTables) -> ColorKernel:
        return color.TableKernel(self.device, tables)

    def context_kernel(self, network: ContextNetwork, pool: ForestPool | None) -> ContextKernel:
        return context.FrameKernel(self.device, network, pool)

    def depth_kernel(self) -> DepthKernel:
        return depth.DepthKernels(self.device)

    def close(self) -> None:
        self.device.close()

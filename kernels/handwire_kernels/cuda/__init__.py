"""The CUDA back end. Importing it needs neither PyCUDA nor a GPU."""

from contextlib import AbstractContextManager

from numpy.typing import DTypeLike

from handwire_kernels.arrays import Array
from handwire_kernels.backend import (
    BackendFaultError,
    BackendUnavailableError,
    ColorKernel,
    DepthKernel,
    MaskKernel,
    NetworkKernel,
)
from handwire_kernels.color_layout import ColorTables, ForestPool
from handwire_kernels.cuda import color, depth, masks
from handwire_kernels.cuda.device import Device
from handwire_kernels.cuda.frames import CardFrames
from handwire_kernels.cuda.network import BatchKernel
from handwire_kernels.known_answers import wrong_families
from handwire_kernels.network_layout import Network


class CudaBackend:
    name = "cuda"

    def __init__(self) -> None:
        self.device = Device()
        self.hardware = self.device.name
        try:
            self._frames = CardFrames(self.device)
            # This compiles every kernel too, so a card with no working compiler is not chosen.
            if wrong := wrong_families(self):
                raise BackendUnavailableError(
                    f"{self.hardware} gives wrong answers in these kernels: {', '.join(wrong)}"
                )
            self.device.clear()
            self._frames = CardFrames(self.device)
        except BaseException as error:
            self.device.close()
            if isinstance(error, BackendFaultError):
                raise BackendUnavailableError(str(error)) from error
            raise

    def frame_memory(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return self.device.pinned(shape, dtype)

    def steady_frames(self) -> AbstractContextManager[None]:
        return self._frames.steady()

    def color_kernel(self, tables: ColorTables) -> ColorKernel:
        return color.TableKernel(self.device, tables)

    def network(self, network: Network) -> NetworkKernel:
        return BatchKernel(self.device, self._frames, network)

    def mask_kernel(self, network: Network, pool: ForestPool | None) -> MaskKernel:
        return masks.FrameKernel(self.device, self._frames, network, pool)

    def depth_kernel(self) -> DepthKernel:
        return depth.DepthKernels(self.device)

    def close(self) -> None:
        self.device.close()

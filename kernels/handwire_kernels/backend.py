"""What every back end offers."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from numpy.typing import DTypeLike

from handwire_kernels.arrays import F32, I32, U8, U16, U32, Array, Bool
from handwire_kernels.color_layout import ColorTables, ForestPool
from handwire_kernels.crop_layout import Warp
from handwire_kernels.mask_layout import MaskMaps
from handwire_kernels.network_layout import Network
from handwire_kernels.pose_layout import Camera, GridNetwork, PoseArrays, Poses


class BackendUnavailableError(Exception):
    """The back end cannot run on this machine; the message says why."""


class BackendFaultError(Exception):
    """The back end failed after it opened, and is fit only to be closed. The message is a line."""


class ColorKernel(Protocol):
    def fuse(self, bgr: U8, forests: I32, weights: U32) -> U8:
        """Map (h, w, 3) pixels to (h, w) hand probabilities, 0..255: the paper's equation 4.

        `forests` indexes the pool and `weights` sums to WEIGHT_SUM. The result is valid until
        the next call.
        """


class NetworkKernel(Protocol):
    def run(self, images: U8) -> list[F32]:
        """Map (n, h, w, channels) bytes to a new (n, h', w', channels') array for each output.

        Raises `NetworkError` if the network does not fit such images.
        """

    def run_crops(
        self, bgr: U8, warps: Sequence[Warp], extras: Sequence[U8] = ()
    ) -> list[list[F32]]:
        """Cut crops of one size from a frame, and return what `run` would for each one alone.

        `extras`, if given, holds a fourth channel for each crop. A GPU cuts the crops itself, and
        takes about as long for several as for one.
        """


class MaskKernel(Protocol):
    def segment(self, frames: Sequence[U8]) -> Iterator[MaskMaps]:
        """Yield the maps of each (h, w, 3) frame, all of one size. Each is valid until the next.

        The frames must not change until the iterator ends, and only one iterator may be in use.
        """


class DepthKernel(Protocol):
    def load(self, depth_mm: U16, camera: Camera) -> None:
        """Take the (frames, h, w) batch that the other calls read. 0 is no reading."""

    def seeds(self) -> Bool:
        """Tell which of the (frames, h // stride, w // stride) cells have a seed in the middle."""

    def inspect(self, views: Array, reader: GridNetwork) -> F32:
        """Return the reader's answers, as (views, outputs)."""

    def estimate(self, views: Array, model: PoseArrays, starts: F32 | None = None) -> Poses:
        """`starts`, (views, joints, 3) in hand mm, take the place of the forest's vote."""


class Backend(Protocol):
    """For one thread at a time, as are the kernels that it makes."""

    name: str
    hardware: str

    def frame_memory(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """Return an empty array that kernels read with no extra copy. For a GPU it is pinned.

        Any thread may fill or drop it. It is freed with its last reference, and outlives `close`.
        """

    def steady_frames(self) -> AbstractContextManager[None]:
        """Promise that no frame changes within a block, so that a GPU need not copy one twice."""

    def color_kernel(self, tables: ColorTables) -> ColorKernel: ...

    def network(self, network: Network) -> NetworkKernel: ...

    def mask_kernel(self, network: Network, pool: ForestPool | None) -> MaskKernel:
        """Return a kernel for this mask network. The `pool`, if any, gives the network its hint."""

    def depth_kernel(self) -> DepthKernel: ...

    def close(self) -> None:
        """Free what the kernels hold. It never raises, even after a fault."""

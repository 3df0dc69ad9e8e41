"""What every back end offers."""

from typing import Protocol

from handwire_kernels.arrays import I32, U8, U32
from handwire_kernels.color_layout import ColorTables


class BackendUnavailableError(Exception):
    """The back end cannot run on this machine; the message says why."""


class ColorKernel(Protocol):
    def fuse(self, bgr: U8, forests: I32, weights: U32) -> U8:
        """Map (h, w, 3) pixels to (h, w) hand probabilities, 0..255: the paper's equation 4.

        `forests` indexes the pool and `weights` sums to WEIGHT_SUM. The result is valid until
        the next call.
        """


class Backend(Protocol):
    """Belongs to the thread that made it, as do the kernels that it makes."""

    name: str
    hardware: str

    def color_kernel(self, tables: ColorTables) -> ColorKernel: ...

    def close(self) -> None: ...

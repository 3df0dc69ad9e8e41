"""A model as named arrays, which are checked before anything relies on them."""

from collections.abc import Mapping
from typing import ClassVar, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from handwire.errors import HandwireError, require
from handwire_kernels.arrays import Array
from handwire_kernels.network_layout import Network, NetworkError


class Archive:
    """Hands out arrays only after checking their type and shape."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._arrays = arrays

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def array(self, name: str, dtype: DTypeLike, *shape: int | None) -> Array:
        """Return a checked array. A `None` in the shape allows any length."""
        require(name in self._arrays, f"the array {name!r} is missing")
        array = self._arrays[name]
        require(
            array.dtype == dtype
            and array.ndim == len(shape)
            and all(want in (None, have) for want, have in zip(shape, array.shape, strict=True)),
            f"the array {name!r} has the wrong type or shape ({array.dtype}, {array.shape})",
        )
        require(
            array.dtype.kind != "f" or np.isfinite(array).all(),
            f"the array {name!r} holds a value that is not finite",
        )
        return np.asarray(array, order="C")

    def network(self, name: str) -> Network:
        """Return the checked network that `Network.to_arrays` stored under this name."""
        try:
            return Network.from_arrays(name, self._arrays)
        except NetworkError as error:
            raise HandwireError(f"{name}: {error}") from error

    def integer(self, name: str) -> int:
        return int(self.array(name, np.int64))

    def number(self, name: str) -> float:
        return float(self.array(name, np.float64))

    def text(self, name: str) -> str:
        return self.array(name, np.uint8, None).tobytes().decode(errors="replace")


@runtime_checkable
class Model(Protocol):
    """What a model file holds. `from_archive` checks all that a kernel will rely on."""

    KIND: ClassVar[str]

    def to_arrays(self) -> Mapping[str, ArrayLike]: ...

    @classmethod
    def from_archive(cls, archive: Archive) -> Self: ...


def text_array(text: str) -> Array:
    return np.frombuffer(text.encode(), np.uint8)

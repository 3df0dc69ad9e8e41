"""The model file: a zip of plain `.npy` arrays, with a kind and a format version."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from handwire.errors import HandwireError, about, require
from handwire.files import atomic_write
from handwire_kernels.arrays import Array
from handwire_kernels.network_layout import Network, NetworkError

VERSION = 1
MAX_UNPACKED_BYTES = 1 << 29
MAX_ARRAYS = 100


class Archive:
    """Hands out arrays only after checking their type and shape."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._arrays = arrays

    def array(self, name: str, dtype: DTypeLike, *shape: int | None) -> Array:
        """A `None` in the shape allows any length."""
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


def write_archive(path: Path, kind: str, arrays: Mapping[str, ArrayLike]) -> None:
    contents = {"version": VERSION, "kind": text_array(kind), **arrays}
    with about(path), atomic_write(path) as file:
        np.savez_compressed(file, allow_pickle=False, **contents)


def read_archive(path: Path) -> Archive:
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as members:
                archive = Archive(_read_members(members))
        except HandwireError:
            raise
        except Exception as error:  # zipfile, zlib and NumPy each have their own
            raise HandwireError(f"damaged, or not a handwire model ({error})") from error
    version = archive.integer("version")
    require(version == VERSION, f"model format {version}; this handwire reads {VERSION}: upgrade")
    return archive


def _read_members(members: zipfile.ZipFile) -> dict[str, Array]:
    entries = members.infolist()
    require(
        len(entries) <= MAX_ARRAYS
        and sum(entry.file_size for entry in entries) <= MAX_UNPACKED_BYTES,
        f"a model holds at most {MAX_ARRAYS} arrays and {MAX_UNPACKED_BYTES >> 20} MiB",
    )
    arrays = {}
    for entry in entries:
        with members.open(entry) as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            # Reading to the end also makes zipfile verify the checksum.
            require(not member.read(1), f"damaged: {entry.filename} is longer than its array")
        arrays[entry.filename.removesuffix(".npy")] = array
    return arrays

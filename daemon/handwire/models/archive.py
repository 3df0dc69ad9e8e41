"""The model file: a zip of plain `.npy` arrays, with a kind and a format version."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from handwire.errors import HandwireError, about, require
from handwire.estimators.arrays import Archive, text_array
from handwire.support.files import atomic_write
from handwire_kernels.arrays import Array

VERSION = 1
MAX_UNPACKED_BYTES = 1 << 29
MAX_ARRAYS = 100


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

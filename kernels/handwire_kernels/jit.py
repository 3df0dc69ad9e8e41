"""Numba's decorator with the project's options, keeping the function's type."""

import hashlib
import re
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
_compile = partial(numba.njit, nogil=True, error_model="numpy")
_OWN_IMPORT = re.compile(rb"^from (handwire[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def jit(function: Function) -> Function:
    try:
        compiled = _compile(cache=True)(function)
    except RuntimeError:  # no folder can hold the cache, so each start compiles
        return cast(Function, _compile()(function))
    # Numba watches only the function's own file, yet compiles in the helpers and constants that it
    # imports. Indices are not checked, so a stale kernel could read anywhere.
    compiled._cache._cache_file._source_stamp = _stamp(Path(function.__code__.co_filename))
    return cast(Function, compiled)


def is_cached() -> bool:
    return cast(Any, jit(is_cached)).stats.cache_path is not None


@cache
def _stamp(source: Path) -> list[bytes]:
    """Return digests of a file and of all of handwire that it imports, at any depth."""
    files = [source]
    for file in files:
        files += [each for each in _read(file)[1] if each not in files]
    return sorted(_read(file)[0] for file in files)


@cache
def _read(source: Path) -> tuple[bytes, set[Path]]:
    """Return a file's digest, and the modules that its `from handwire... import` lines name."""
    text, stems = source.read_bytes(), []
    for module, names in _OWN_IMPORT.findall(text):
        package, *parts = module.decode().split(".")
        stem = Path(cast(Any, find_spec(package)).origin).parent.joinpath(*parts)
        stems += (
            [stem / name for name in re.findall(r"\w+", names.decode())]
            if stem.is_dir()
            else [stem]
        )
    files = (stem.with_suffix(".py") for stem in stems)
    return hashlib.sha256(text).digest(), set(filter(Path.exists, files))

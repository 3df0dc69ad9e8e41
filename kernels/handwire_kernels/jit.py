"""Numba's decorator with the project's options, keeping the function's type."""

import hashlib
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys

_compile = partial(numba.njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
_OWN_IMPORT = re.compile(rb"^from (handwire[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def jit[Function: Callable[..., Any]](function: Function) -> Function:
    try:
        compiled = _compile(cache=True)(function)
    except RuntimeError:  # no folder can hold the cache, so each start compiles
        return cast(Function, _compile()(function))
    # Numba watches only the function's own file, yet compiles in the helpers and constants that it
    # imports. Indices are not checked, so a stale kernel could read anywhere.
    compiled._cache._cache_file._source_stamp = _stamp(Path(function.__code__.co_filename))
    compiled._cache.load_overload = partial(_load, compiled._cache)
    compiled.compile = partial(_compile_in_turn, compiled, compiled.compile)
    return cast(Function, compiled)


def _load(saved: Any, signature: Any, context: Any) -> Any:
    """Load machine code without first readying the compiler, which takes a third of a second."""
    rtsys.initialize(context)
    with saved._guard_against_spurious_io_errors():
        return saved._load_overload(signature, context)


def _compile_in_turn(kernel: Any, compile_or_load: Callable[[Any], Any], signature: Any) -> Any:
    """If another process is compiling this kernel, wait for its result."""
    turn: AbstractContextManager[object] = nullcontext()
    if not _is_saved(kernel):
        from filelock import FileLock

        turn = FileLock(f"{kernel._cache._cache_file._index_path}.lock")
    with global_compiler_lock, turn:  # always in this order, or two threads could deadlock
        return compile_or_load(signature)


def _is_saved(kernel: Any) -> bool:
    return bool(kernel._cache._cache_file._load_index())


def is_compiled(module: ModuleType) -> bool:
    """Tell whether the cache holds any kernel of this module."""
    own = (each for each in vars(module).values() if isinstance(each, Dispatcher))
    return any(_is_saved(each) for each in own if each.__module__ == module.__name__)


def is_cached() -> bool:
    """Tell whether any folder can hold compiled kernels."""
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

"""Numba's decorator with the project's options, keeping the function's type."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
_compile = partial(numba.njit, nogil=True, error_model="numpy")


def jit(function: Function) -> Function:
    try:
        return cast(Function, _compile(cache=True)(function))
    except RuntimeError:  # no folder can hold the cache, so each start compiles
        return cast(Function, _compile()(function))


def is_cached() -> bool:
    return cast(Any, jit(is_cached)).stats.cache_path is not None

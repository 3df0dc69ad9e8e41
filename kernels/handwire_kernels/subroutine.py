"""For functions that only compiled code calls."""

from collections.abc import Callable
from typing import Any, cast

from numba.extending import register_jitable


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Unlike `jit` it builds no entry for Python and no cache file, which shortens a cold start."""
    return cast(Function, register_jitable(error_model="numpy", no_cfunc_wrapper=True)(function))

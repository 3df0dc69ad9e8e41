"""handwire turns a camera into a stream of hands. `docs/python.md` describes this API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from handwire.errors import HandwireError as HandwireError
    from handwire.frame import Frame as Frame
    from handwire.result import Hand as Hand
    from handwire.result import Palm as Palm
    from handwire.result import Result as Result
    from handwire.sources import open_source as open_source
    from handwire.tracker import Tracker as Tracker

# glibc hands a freed frame back to the kernel, and then pays 1.5 ms of page faults for the next.
# Once it has seen a block this large freed, it keeps smaller ones: see mallopt(3).
bytes(31 << 20)

# Imported on first use, so that `handwire --help` does not wait for NumPy and Numba.
_HOMES = {
    "Frame": "frame",
    "Hand": "result",
    "HandwireError": "errors",
    "Palm": "result",
    "Result": "result",
    "Tracker": "tracker",
    "open_source": "sources",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'handwire' has no attribute {name!r}")
    return getattr(import_module(f"handwire.{_HOMES[name]}"), name)

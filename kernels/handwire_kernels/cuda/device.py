"""The one place that calls PyCUDA and the driver. Errors leave here as `BackendFaultError`."""

import ctypes
import math
import os
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from handwire_kernels.arrays import Array
from handwire_kernels.backend import BackendFaultError, BackendUnavailableError
from handwire_kernels.cuda.sources import NVCC_OPTIONS, source_text

STRIP_BYTES = 1 << 20  # while the host stages one strip, the card takes the one before
# With these two, other threads may go on allocating and copying while a stream records a graph.
NON_BLOCKING_STREAM, RELAXED_CAPTURE = 1, 2


class Device:
    """The first GPU, and all that has been made on it.

    Its context is current only during a call, since PyCUDA aborts the process if a thread ends
    with one pushed. PyCUDA's objects are dropped in a call too, or they would leak on any thread
    but their maker's. So only the device holds them, and it frees them even if it is never closed.
    """

    _context: Any = None

    def __init__(self) -> None:
        try:
            from pycuda import compiler, driver
        except ModuleNotFoundError as error:
            raise BackendUnavailableError(
                "PyCUDA is not installed (it comes with handwire's `cuda` extra)"
            ) from error
        except ImportError as error:
            raise BackendUnavailableError(f"no NVIDIA driver ({error})") from error
        self.driver, self._compiler = driver, compiler
        self._modules: dict[str, Any] = {}
        self._allocations: dict[int, Any] = {}
        self._handles: list[Any] = []
        self._streams: list[Any] = []
        self._graphs: set[int] = set()
        try:
            driver.init()
            card = driver.Device(0)
            self.name: str = card.name()
            attributes = driver.device_attribute
            self.multiprocessors: int = card.get_attribute(attributes.MULTIPROCESSOR_COUNT)
            self.shared_bytes: int = card.get_attribute(
                attributes.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
            )
            self._context = _primary_context(driver)
        except driver.Error as error:
            raise BackendUnavailableError(f"no usable GPU ({error})") from error

    def call(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Call into PyCUDA."""
        try:
            return _within(self._context, function, *arguments, **options)
        except self.driver.Error as error:
            raise BackendFaultError(f"the GPU failed: {_one_line(error)}") from error

    def call_driver(self, name: str, *arguments: Any) -> None:
        """Call a function of the driver that PyCUDA does not wrap, with `ctypes` arguments."""
        library = _driver_library()
        if status := self.call(getattr(library, name), *arguments):
            text = ctypes.c_char_p(b"unknown error")
            library.cuGetErrorString(status, ctypes.byref(text))
            raise BackendFaultError(f"the GPU failed: {name}: {(text.value or b'').decode()}")

    def keep(self, make: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
        """Make one of PyCUDA's objects, and return a weak reference to it."""
        self._handles.append(self.call(make, *arguments))
        return weakref.ref(self._handles[-1])

    def function(self, file_name: str, name: str, argument_types: Sequence[str]) -> "Function":
        """Return a kernel of a `.cu` file.

        `argument_types` has a `struct` code for each argument.
        """
        if file_name not in self._modules:
            try:
                self._modules[file_name] = _within(self._context, self._compile, file_name)
            except (self.driver.Error, OSError) as error:
                raise BackendFaultError(f"cannot build {file_name}: {_one_line(error)}") from error
        handle = self.keep(lambda: self._modules[file_name].get_function(name))
        handle().prepare(argument_types)
        return Function(self, handle)

    def _compile(self, file_name: str) -> Any:
        source = source_text(file_name)
        build = partial(self._compiler.SourceModule, source, no_extern_c=True, options=NVCC_OPTIONS)
        try:
            if folder := os.environ.get("PYCUDA_CACHE_DIR"):  # PyCUDA makes only its default one
                Path(folder).mkdir(parents=True, exist_ok=True)
            return build()
        except OSError:  # the cache's folder may be read-only
            return build(cache_dir=False)

    def stream(self) -> "Stream":
        self._streams.append(self.call(self.driver.Stream, NON_BLOCKING_STREAM))
        return Stream(self, weakref.ref(self._streams[-1]))

    def allocate(self, size_bytes: int) -> int:
        allocation = self.call(self.driver.mem_alloc, max(size_bytes, 1))
        self._allocations[int(allocation)] = allocation
        return int(allocation)

    def free(self, address: int) -> None:
        self.call(self._allocations.pop(address).free)

    def upload(self, array: Array) -> int:
        """Copy a constant to the card and return its address."""
        address = self.allocate(array.nbytes)
        if array.size:
            self.call(self.driver.memcpy_htod, address, np.ascontiguousarray(array).view(np.uint8))
            # A copy from pageable memory may return before it lands.
            self.call_driver("cuStreamSynchronize", None)
        return address

    def make_graph(self, recorded: ctypes.c_void_p) -> int:
        graph = ctypes.c_void_p()
        self.call_driver(
            "cuGraphInstantiateWithFlags", ctypes.byref(graph), recorded, ctypes.c_ulonglong(0)
        )
        self._graphs.add(address := graph.value or 0)
        return address

    def free_graph(self, graph: int) -> None:
        self._graphs.remove(graph)
        self.call_driver("cuGraphExecDestroy", ctypes.c_void_p(graph))

    def pinned(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        size_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        memory = self.call(self.driver.pagelocked_empty, max(size_bytes, 1), np.uint8)
        return (
            np.asarray(_PinnedMemory(self._context, memory))[:size_bytes].view(dtype).reshape(shape)
        )

    def clear(self) -> None:
        """Free all that kernels have made, but keep the compiled modules."""
        with suppress(BackendFaultError):
            # Waiting for the whole context would spoil a graph that another thread is recording.
            self.call(lambda: [stream.synchronize() for stream in self._streams])
            for graph in list(self._graphs):
                self.free_graph(graph)
        for held in (self._allocations, self._streams, self._handles):
            self.call(held.clear)

    def close(self) -> None:
        if self._context:
            with suppress(BackendFaultError):
                self.clear()
                self.call(self._modules.clear)
            self._context = None

    __del__ = close


@cache
def _driver_library() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")


@cache
def _primary_context(driver: Any) -> Any:
    """Return the first GPU's context, which as in CUDA's own runtime lasts until exit."""
    context = driver.Device(0).retain_primary_context()
    # Never dropped: PyCUDA would then call `cuCtxDetach`, which is not for primary contexts.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(context))
    return context


def _within(context: Any, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    if not context:
        raise BackendFaultError("the cuda back end is closed")
    context.push()
    try:
        return function(*arguments, **options)
    finally:
        context.pop()


class _PinnedMemory:
    """The `base` of pinned arrays. It frees their memory on whichever thread drops the last."""

    def __init__(self, context: Any, memory: Array) -> None:
        self.__array_interface__ = memory.__array_interface__
        self._memory = memory
        self._free = partial(_within, context, memory.base.free)  # type: ignore[union-attr]

    def __del__(self) -> None:
        self._free()


def _is_pinned(array: Array) -> bool:
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return isinstance(owner, _PinnedMemory)


class Stream:
    def __init__(self, device: Device, handle: Callable[[], Any]) -> None:
        self._device, self.handle = device, handle
        self._pointer = ctypes.c_void_p(handle().handle)

    def record(self, enqueue: Callable[[], object]) -> int:
        """Return a graph of the work that `enqueue` puts on this stream, without running it."""
        call, recorded = self._device.call_driver, ctypes.c_void_p()
        call("cuStreamBeginCapture_v2", self._pointer, RELAXED_CAPTURE)
        try:
            enqueue()
        finally:
            call("cuStreamEndCapture", self._pointer, ctypes.byref(recorded))
        try:
            return self._device.make_graph(recorded)
        finally:
            call("cuGraphDestroy", recorded)

    def replay(self, graph: int) -> None:
        self._device.call_driver("cuGraphLaunch", ctypes.c_void_p(graph), self._pointer)

    def synchronize(self) -> None:
        self._device.call(self._device.driver.Stream.synchronize, self.handle())


class Function:
    def __init__(self, device: Device, handle: Callable[[], Any]) -> None:
        self._device, self._handle = device, handle

    def allow_all_shared_memory(self) -> None:
        limit = self._device.driver.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
        self._device.call(self._handle().set_attribute, limit, self._device.shared_bytes)

    def launch(
        self,
        stream: Stream,
        blocks: int,
        threads: int,
        *arguments: float | bytes,
        rows: int = 1,
        shared_bytes: int = 0,
    ) -> None:
        """Queue the kernel on a grid that has `rows` rows of `blocks` blocks."""
        launch = self._device.driver.Function.prepared_async_call
        placement = (self._handle(), (blocks, rows), (threads, 1, 1), stream.handle())
        self._device.call(launch, *placement, *arguments, shared_size=shared_bytes)


class Buffer:
    """A flat array on the card and its pinned twin on the host. It grows on demand.

    Copies are asynchronous: wait for the stream before growing or sending again.
    """

    def __init__(self, device: Device, dtype: DTypeLike) -> None:
        self._device = device
        self._dtype = np.dtype(dtype)
        self.length, self._address = 0, device.allocate(0)

    @cached_property
    def host(self) -> Array:
        """The pinned array. It is made when first needed, since many buffers never need one."""
        host = self._device.pinned((self.length,), self._dtype)
        host.view(np.uint8).fill(0)
        return host

    def grow(self, length: int) -> int:
        """Make room, which may discard the contents, and return the address."""
        if length > self.length:
            outgrown, self._address = (
                self._address,
                self._device.allocate(length * self._dtype.itemsize),
            )
            self.length = length
            vars(self).pop("host", None)
            self._device.free(outgrown)
        return self._address

    def reserve(self, length: int) -> Array:
        """Grow, and return that much of the host array."""
        self.grow(length)
        return self.host[:length]

    def address(self, index: int = 0) -> int:
        return self._address + index * self._dtype.itemsize

    def upload(self, stream: Stream, start: int, stop: int) -> None:
        self._copy_up(stream, start, self.host[start:stop])

    def send(self, stream: Stream, array: Array, start: int = 0) -> None:
        """Upload a whole array. A pinned one is read in place: keep it until the stream is done."""
        self.grow(start + array.size)
        if array.flags.c_contiguous and array.dtype == self._dtype and _is_pinned(array):
            self._copy_up(stream, start, array.reshape(-1))
            return
        staged = self.host[start : start + array.size]
        if not array.flags.c_contiguous:
            staged.reshape(array.shape)[:] = array
            self._copy_up(stream, start, staged)
        else:
            flat, strip = array.reshape(-1), STRIP_BYTES // staged.itemsize
            for first in range(0, len(flat), strip):
                staged[first : first + strip] = flat[first : first + strip]
                self._copy_up(stream, start + first, staged[first : first + strip])

    def _copy_up(self, stream: Stream, start: int, pinned: Array) -> None:
        copy = self._device.driver.memcpy_htod_async
        self._device.call(copy, self.address(start), pinned.view(np.uint8), stream.handle())

    def download(self, stream: Stream, start: int, stop: int, address: int = 0) -> None:
        """Fill part of the host array from its twin, or from another `address` on the card."""
        part, copy = self.host[start:stop].view(np.uint8), self._device.driver.memcpy_dtoh_async
        self._device.call(copy, part, address or self.address(start), stream.handle())


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())


def blocks_for(items: int, per_block: int) -> int:
    return -(-items // per_block)

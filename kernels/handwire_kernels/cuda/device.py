"""The one place that calls PyCUDA. Its errors leave here as `BackendFaultError`."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from handwire_kernels.arrays import Array
from handwire_kernels.backend import BackendFaultError, BackendUnavailableError
from handwire_kernels.cuda.sources import NVCC_OPTIONS, source_text

STRIP_BYTES = 1 << 20  # while the host stages one strip, the card takes the one before


class Device:
    """A context on the first GPU, current on the calling thread until `close`."""

    def __init__(self) -> None:
        try:
            from pycuda import compiler, driver
        except ModuleNotFoundError as error:
            raise BackendUnavailableError(
                "PyCUDA is not installed (it comes with handwire's `cuda` extra)"
            ) from error
        except ImportError as error:
            raise BackendUnavailableError(f"no NVIDIA driver ({error})") from error
        try:
            driver.init()
            card = driver.Device(0)
            self.name: str = card.name()
            attributes = driver.device_attribute
            self.multiprocessors: int = card.get_attribute(attributes.MULTIPROCESSOR_COUNT)
            self.shared_bytes: int = card.get_attribute(
                attributes.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
            )
            self._context = card.retain_primary_context()
            self._context.push()
        except driver.Error as error:
            raise BackendUnavailableError(f"no usable GPU ({error})") from error
        self.driver = driver
        self._compiler = compiler
        self._modules: dict[str, Any] = {}
        self._allocations: list[Any] = []
        self._is_open = True

    def call(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Call into PyCUDA."""
        try:
            return function(*arguments, **options)
        except self.driver.Error as error:
            raise BackendFaultError(f"the GPU failed: {_one_line(error)}") from error

    def module(self, file_name: str) -> Any:
        if file_name not in self._modules:
            try:
                self._modules[file_name] = self._compile(source_text(file_name))
            except (self.driver.Error, OSError) as error:
                raise BackendFaultError(f"cannot build {file_name}: {_one_line(error)}") from error
        return self._modules[file_name]

    def _compile(self, source: str) -> Any:
        build = partial(self._compiler.SourceModule, source, no_extern_c=True, options=NVCC_OPTIONS)
        try:
            return build()
        except OSError:  # PyCUDA's cache is in the home folder, which may be read-only
            return build(cache_dir=False)

    def function(self, file_name: str, name: str, argument_types: Sequence[str]) -> "Function":
        """`argument_types` has one `struct` code an argument."""
        return Function(self, self.call(self.module(file_name).get_function, name), argument_types)

    def stream(self) -> "Stream":
        return Stream(self)

    def allocate(self, size_bytes: int) -> int:
        self._allocations.append(self.call(self.driver.mem_alloc, max(size_bytes, 1)))
        return int(self._allocations[-1])

    def free(self, address: int) -> None:
        allocation = next(each for each in self._allocations if int(each) == address)
        self._allocations.remove(allocation)
        self.call(allocation.free)

    def upload(self, array: Array) -> int:
        """Copy a constant to the card and return its address."""
        address = self.allocate(array.nbytes)
        if array.size:
            self.call(self.driver.memcpy_htod, address, np.ascontiguousarray(array).view(np.uint8))
            # A copy from pageable memory may return before it lands.
            self.call(self._context.synchronize)
        return address

    def pinned(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        size_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        memory: Array = self.call(self.driver.pagelocked_empty, max(size_bytes, 1), np.uint8)
        return memory[:size_bytes].view(dtype).reshape(shape)

    def is_pinned(self, array: Array) -> bool:
        owner: object = array
        while isinstance(owner, np.ndarray):
            owner = owner.base
        return isinstance(owner, self.driver.PagelockedHostAllocation)

    def close(self) -> None:
        if not self._is_open:
            return
        self._is_open = False
        try:
            with suppress(self.driver.Error):
                self._context.synchronize()
            while self._allocations:
                with suppress(self.driver.Error):
                    self._allocations.pop().free()
            self._modules.clear()
        finally:
            with suppress(self.driver.Error):
                self._context.pop()  # a context left pushed aborts the process at exit


class Stream:
    def __init__(self, device: Device) -> None:
        self._device = device
        self.handle = device.call(device.driver.Stream)

    def synchronize(self) -> None:
        self._device.call(self.handle.synchronize)


class Function:
    def __init__(self, device: Device, function: Any, argument_types: Sequence[str]) -> None:
        self._device = device
        self._function = function
        function.prepare(argument_types)

    def allow_all_shared_memory(self) -> None:
        limit = self._device.driver.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
        self._device.call(self._function.set_attribute, limit, self._device.shared_bytes)

    def launch(
        self,
        stream: Stream,
        blocks: int,
        threads: int,
        *arguments: float | bytes,
        rows: int = 1,
        shared_bytes: int = 0,
    ) -> None:
        """The grid is `rows` of `blocks`."""
        self._device.call(
            self._function.prepared_async_call,
            (blocks, rows),
            (threads, 1, 1),
            stream.handle,
            *arguments,
            shared_size=shared_bytes,
        )


class Buffer:
    """A flat array on the card and its pinned twin on the host. It grows on demand.

    Copies are asynchronous: wait for the stream before growing or sending again.
    """

    def __init__(self, device: Device, dtype: DTypeLike) -> None:
        self._device = device
        self._dtype = np.dtype(dtype)
        self._length, self._address = 0, device.allocate(0)

    @cached_property
    def host(self) -> Array:
        """Made when first needed, as pinned frames and the card's own scratch do without it."""
        host = self._device.pinned((self._length,), self._dtype)
        host.view(np.uint8).fill(0)
        return host

    def grow(self, length: int) -> int:
        """Make room, which may discard the contents, and return the address."""
        if length > self._length:
            outgrown, self._address = (
                self._address,
                self._device.allocate(length * self._dtype.itemsize),
            )
            self._length = length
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
        if (
            array.flags.c_contiguous
            and array.dtype == self._dtype
            and self._device.is_pinned(array)
        ):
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
        self._device.call(copy, self.address(start), pinned.view(np.uint8), stream.handle)

    def download(self, stream: Stream, start: int, stop: int, address: int = 0) -> None:
        """Fill part of the host array from its twin, or from another `address` on the card."""
        part, copy = self.host[start:stop].view(np.uint8), self._device.driver.memcpy_dtoh_async
        self._device.call(copy, part, address or self.address(start), stream.handle)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())


def blocks_for(items: int, per_block: int) -> int:
    return -(-items // per_block)

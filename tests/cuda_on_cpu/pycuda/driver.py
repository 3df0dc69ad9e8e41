"""As strict as a card: contexts are per thread, copies are bounded, and streams are lazy.

With CUDA_ON_CPU_FAULT_AFTER=N, launch N + 1 faults the context. Every later call then fails, on
every thread, except those that push and pop it.
"""

import ctypes
import os
import threading
import time
from collections import deque
from types import SimpleNamespace
from weakref import WeakValueDictionary

import numpy as np

SHARED_BYTES = 96 << 10
POISON = 0xA5
GUARD_BYTES = 256

device_attribute = SimpleNamespace(
    MULTIPROCESSOR_COUNT=2, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN=SHARED_BYTES
)
function_attribute = SimpleNamespace(MAX_DYNAMIC_SHARED_SIZE_BYTES="shared")


class Error(Exception):
    pass


class LogicError(Error):
    pass


class _Thread(threading.local):
    pushed = 0


_thread = _Thread()
_allocations = {}
_pinned = WeakValueDictionary()
copies = deque(maxlen=100)  # for tests: "up" or "down", the host's address, and the bytes
launches_towards_fault = 0


def count_launch():
    global launches_towards_fault
    launches_towards_fault += "CUDA_ON_CPU_FAULT_AFTER" in os.environ
    need_context()


def need_context():
    if not _thread.pushed:
        raise Error("no context on this thread")
    if launches_towards_fault > float(os.environ.get("CUDA_ON_CPU_FAULT_AFTER", "inf")):
        raise LogicError("a driver call failed: an illegal memory access was encountered")


def init():
    pass


class Context:
    def push(self):
        _thread.pushed += 1

    def pop(self):
        if not _thread.pushed:
            raise LogicError("cannot pop non-current context")
        _thread.pushed -= 1

    def synchronize(self):
        need_context()


class Device:
    def __init__(self, ordinal):
        pass

    def name(self):
        return "CUDA on the CPU"

    def get_attribute(self, attribute):
        return attribute

    def retain_primary_context(self):
        return Context()


class Stream:
    """Runs nothing until it is synchronised, so a missing wait gives a wrong answer."""

    def __init__(self):
        need_context()
        self._queue = []

    def enqueue(self, work):
        need_context()
        self._queue.append(work)

    def synchronize(self):
        need_context()
        while self._queue:
            self._queue.pop(0)()


class Event:
    def record(self, stream):
        self._stream = stream
        stream.enqueue(lambda: setattr(self, "_time_s", time.perf_counter()))

    def synchronize(self):
        self._stream.synchronize()

    def time_since(self, start):
        return 1000 * (self._time_s - start._time_s)


class _Allocation:
    def __init__(self, size):
        self.size = size
        roomy = np.full(size + 2 * GUARD_BYTES, POISON, np.uint8)
        self._bytes = roomy[-roomy.ctypes.data % GUARD_BYTES :]  # aligned as a card's are
        _allocations[int(self)] = self

    def __int__(self):
        return self._bytes.ctypes.data

    def free(self):
        need_context()
        del _allocations[int(self)]
        if (self._bytes[self.size :] != POISON).any():
            raise AssertionError("a kernel wrote past its buffer")  # no Error: closing hides those


class PagelockedHostAllocation:
    """As in PyCUDA, it is the `base` of a pinned array, and frees the memory when it goes."""

    def __init__(self, memory):
        self._memory = memory
        self.__array_interface__ = memory.__array_interface__
        _pinned[memory.ctypes.data] = self


def _is_pinned(address, size):
    return any(
        start <= address and address + size <= start + allocation._memory.nbytes
        for start, allocation in list(_pinned.items())
    )


def mem_alloc(size):
    need_context()
    return _Allocation(size)


def pagelocked_empty(length, dtype):
    need_context()
    if not length:
        raise LogicError("cuMemHostAlloc failed: invalid argument")
    return np.asarray(PagelockedHostAllocation(np.empty(length, dtype)))


def _copier(direction, address, host, must_be_pinned):
    """Like the driver, it holds addresses alone. They must still be good when it runs."""
    need_context()
    if not host.flags.c_contiguous:
        raise Error("copy of a strided array")
    host_address, size = host.ctypes.data, host.nbytes

    def copy():
        if must_be_pinned and not _is_pinned(host_address, size):
            raise Error("asynchronous copy with pageable or freed memory")
        if not any(
            start <= address and address + size <= start + allocation.size
            for start, allocation in list(_allocations.items())
        ):
            raise Error("copy outside an allocation")
        ends = (address, host_address) if direction == "up" else (host_address, address)
        ctypes.memmove(*ends, size)
        copies.append((direction, host_address, size))

    return copy


def memcpy_htod(address, host):
    _copier("up", address, host, must_be_pinned=False)()


def memcpy_htod_async(address, host, stream):
    stream.enqueue(_copier("up", address, host, must_be_pinned=True))


def memcpy_dtoh_async(host, address, stream):
    stream.enqueue(_copier("down", address, host, must_be_pinned=True))

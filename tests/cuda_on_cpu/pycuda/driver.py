"""As strict as a card: contexts are per thread, copies are bounded, and streams are lazy.

With CUDA_ON_CPU_FAULT_AFTER=N, launch N + 1 faults the context. Every later call then fails, on
every thread, except those that push and pop it.
"""

import ctypes
import os
import threading
from types import SimpleNamespace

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


class _Allocation:
    def __init__(self, size):
        self.size = size
        self._bytes = np.full(size + GUARD_BYTES, POISON, np.uint8)
        _allocations[int(self)] = self

    def __int__(self):
        return self._bytes.ctypes.data

    def free(self):
        need_context()
        del _allocations[int(self)]
        if (self._bytes[self.size :] != POISON).any():
            raise AssertionError("a kernel wrote past its buffer")  # no Error: closing hides those


class _Pinned(np.ndarray):
    pass


def mem_alloc(size):
    need_context()
    return _Allocation(size)


def pagelocked_empty(length, dtype):
    need_context()
    return np.empty(length, dtype).view(_Pinned)


def _check_copy(address, host, must_be_pinned):
    need_context()
    if must_be_pinned and not isinstance(host, _Pinned):
        raise Error("asynchronous copy with pageable memory")
    if not host.flags.c_contiguous or not any(
        start <= address and address + host.nbytes <= start + allocation.size
        for start, allocation in list(_allocations.items())
    ):
        raise Error("copy outside an allocation")


def memcpy_htod(address, host):
    _check_copy(address, host, must_be_pinned=False)
    ctypes.memmove(address, host.ctypes.data, host.nbytes)


def memcpy_htod_async(address, host, stream):
    _check_copy(address, host, must_be_pinned=True)
    stream.enqueue(lambda: ctypes.memmove(address, host.ctypes.data, host.nbytes))


def memcpy_dtoh_async(host, address, stream):
    _check_copy(address, host, must_be_pinned=True)
    stream.enqueue(lambda: ctypes.memmove(host.ctypes.data, address, host.nbytes))

"""Times the commands themselves, in processes of their own."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from handwire.bench.timing import Timing
from handwire.errors import require
from handwire.frame import Frame
from handwire_client import Client, Pusher

HANDWIRE = [sys.executable, "-m", "handwire"]
START_S = 120.0


@dataclass(frozen=True)
class Usage:
    wall_s: float
    cpu_s: float
    peak_mb: float


class Process(subprocess.Popen[bytes]):
    def __init__(self, *arguments: object, **options: object) -> None:
        self.started_s = time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        super().__init__([*HANDWIRE, *map(str, arguments)], **quiet | options)  # type: ignore[call-overload]

    def status(self, key: str) -> int:
        """Return a figure from /proc/PID/status."""
        return int(Path(f"/proc/{self.pid}/status").read_text().partition(f"{key}:")[2].split()[0])

    def cpu_s(self) -> float:
        """Return the CPU time that all its threads have used so far."""
        threads = Path(f"/proc/{self.pid}/task").glob("*/schedstat")
        return sum(int(each.read_text().split()[0]) for each in threads) / 1e9

    def finish(self) -> Usage:
        """Wait for the end, and return what it used.

        Memory is sampled, since the kernel's own peak counts the parent that it was forked from.
        """
        peak_kb = 0
        while not (ended := os.wait4(self.pid, os.WNOHANG))[0]:
            with suppress(IndexError):  # it is exiting
                peak_kb = self.status("VmHWM")
            time.sleep(0.01)
        self.returncode = os.waitstatus_to_exitcode(ended[1])
        require(self.returncode == 0, f"{self.args!r} failed")
        cpu_s = ended[2].ru_utime + ended[2].ru_stime
        return Usage(time.perf_counter() - self.started_s, cpu_s, peak_kb / 1024)


@contextmanager
def serving(*arguments: object, **options: object) -> Iterator[tuple[Process, str]]:
    with tempfile.TemporaryDirectory() as folder:
        endpoint = f"ipc://{folder}/hands.sock"
        with Process("serve", *arguments, "--bind", endpoint, **options) as service:
            try:
                yield service, endpoint
            finally:
                service.terminate()


def first_result_s(*arguments: object, **options: object) -> float:
    with serving(*arguments, **options) as (service, endpoint), Client(endpoint) as client:
        client.receive(START_S)
        return time.perf_counter() - service.started_s


def time_service(
    frames: Sequence[Frame], count: int, fps: float, *options: object
) -> tuple[Timing, float]:
    """Return the time from a pushed frame to its result, and the service's peak memory in MB."""

    def push(index: int) -> None:
        frame = frames[index % len(frames)]
        now_s = time.perf_counter()
        pusher.push(frame.color, frame.depth_mm, intrinsics=frame.intrinsics, time_s=now_s)

    def push_all() -> None:
        started_s = time.perf_counter()
        for index in range(count):
            time.sleep(max(started_s + index / fps - time.perf_counter(), 0))
            push(index)

    with (
        serving("push:bench", "--wait-for", 1, *options) as (service, endpoint),
        Client(endpoint, timeout_s=START_S) as client,
        Pusher("bench", endpoint, timeout_s=START_S) as pusher,
    ):
        push(0)
        client.receive()
        camera, cpu_s, times_s = threading.Thread(target=push_all), service.cpu_s(), []
        camera.start()
        for result in client:
            times_s.append(time.perf_counter() - result.time)
            if result.frame == count:
                break
        camera.join()
        return Timing.of(times_s, service.cpu_s() - cpu_s), service.status("VmHWM") / 1024

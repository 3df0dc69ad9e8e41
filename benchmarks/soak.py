"""The service under load, on loopback, with masks alone. Name parts to run only those."""

import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import psutil
import zmq

from common import FRESH, HD, kitchen_video, table
from handwire import Frame, Tracker
from handwire.bench.timing import to_line
from handwire.estimators.masks.model import ColorModel
from handwire.models.store import shipped_path
from handwire_client import Client, Control, Subscriber
from handwire_client.endpoints import control_endpoint

CAMERA = [sys.executable, Path(__file__).with_name("memory_camera.py")]
SOAK_FRAMES = 200_000
MASKS = ("--estimate", "masks", "--view", "worn")


def footage(size=HD):
    return np.stack(list(kitchen_video(3, size, swing=0, first=FRESH)))


@contextmanager
def service(images, fps, *options, streams=1, has_faults=False, backend="cpu"):
    with tempfile.TemporaryDirectory() as folder:
        endpoint, sources = f"ipc://{folder}/hands.sock", [f"push:{i}" for i in range(streams)]
        np.save(f"{folder}/frames.npy", images)
        arguments = [f"{folder}/frames.npy", fps, int(has_faults), "serve", *sources, *options]
        command = [*CAMERA, *map(str, arguments), "--bind", endpoint, "--backend", backend]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                yield psutil.Process(process.pid), endpoint
                assert process.poll() is None, "the service crashed"
            finally:
                process.terminate()


def cpu_s(process):
    return sum(process.cpu_times()[:2])


def received(endpoint, process, duration_s):
    """Latencies in ms, frames missed, and the service's CPU ms a result."""
    with Client(endpoint, timeout_s=120) as client:
        warm_s = client.receive().time + 1
        while (last := client.receive()).time < warm_s:
            pass
        latencies_ms, missed, before_s = [], 0, cpu_s(process)
        while not latencies_ms or last.time < warm_s + duration_s:
            last = client.receive()
            latencies_ms.append(1000 * (time.perf_counter() - last.time))
            missed += last.missed
        return latencies_ms, missed, 1000 * (cpu_s(process) - before_s) / len(latencies_ms)


def paced_pipeline_ms(images, fps, count):
    times_ms = []
    with Tracker(backend="cpu", estimate="masks", view="worn") as tracker:
        tracker.prepare(Frame(images[0]))
        for index in range(count):
            started_s = time.perf_counter()
            to_line(tracker, Frame(images[index % len(images)], time_s=started_s))
            times_ms.append(1000 * (time.perf_counter() - started_s))
            time.sleep(max(started_s + 1 / fps - time.perf_counter(), 0))
    return times_ms


def latency():
    images, alone, served = footage(), [], []
    with service(images, 60, *MASKS) as (process, endpoint):  # it idles while nobody subscribes
        for _ in range(6):
            served += received(endpoint, process, 5)[0]
            alone += paced_pipeline_ms(images, 60, 300)
    small = footage((320, 180))
    busy = paced_pipeline_ms(small, 1e6, 2000)
    with service(small, round(10_000 / np.median(busy)), *MASKS) as (process, endpoint):
        flooded, missed, _ = received(endpoint, process, 10)
    times_ms = {
        "The pipeline alone, 720p at 60 fps": alone,
        "Capture to subscriber, the same": served,
        "The pipeline alone, 320x180, flat out": busy,
        f"Capture to subscriber, keeping one frame in {1 + missed / len(flooded):.0f}": flooded,
    }
    rows = [(name, *np.percentile(each, [50, 99])) for name, each in times_ms.items()]
    table(["Latency", "p50 ms", "p99 ms"], rows)


def streams():
    images, rows = footage(), []
    for count in (1, 2, 4, 8, 16):
        with service(images, 30, *MASKS, streams=count) as (process, endpoint):
            latencies_ms, missed, cpu_ms = received(endpoint, process, 10)
            own_mb = round((process.memory_info().rss - images.nbytes) / 1e6)
        percentiles = np.percentile(latencies_ms, [50, 99])
        rows.append((count, len(latencies_ms), missed, *percentiles, cpu_ms, own_mb))
    table(["Streams", "Results", "Dropped", "p50 ms", "p99 ms", "CPU ms each", "MB"], rows)


def subscribers(duration_s=90):
    """Ten of them want images too, and are stopped outright."""
    script = (
        "import sys, time, handwire_client as c\n"
        "all = [c.Subscriber(sys.argv[1], masks=True, frames=True) for _ in range(10)]\n"
        "all[-1].receive(); print(flush=True); time.sleep(999)"
    )
    with (
        service(footage(), 60, "--publish-frames", *MASKS) as (process, endpoint),
        ExitStack() as cleanup,
    ):
        stalled = subprocess.Popen([sys.executable, "-c", script, endpoint], stdout=subprocess.PIPE)
        cleanup.callback(stalled.kill)
        stalled.stdout.readline()
        stalled.send_signal(signal.SIGSTOP)
        readers = [cleanup.enter_context(Subscriber(endpoint)) for _ in range(90)]
        control = cleanup.enter_context(Control(endpoint))
        seen, memory_mb = [[reader.receive(10).body["frame"]] for reader in readers], []
        dropped = control.streams()["0"]["dropped"]
        for index in range(60 * duration_s):
            for reader, frames in zip(readers, seen, strict=True):
                frames.append(reader.receive(10).body["frame"])
            if index % 900 == 450:
                memory_mb.append(round(process.memory_info().rss / 1e6))
        status = control.status()
    published = set().union(*seen)
    missed = sum(
        len({f for f in published if each[0] <= f <= each[-1]}) - len(each) for each in seen
    )
    row = (
        status["subscribers"],
        len(seen[0]),
        missed,
        status["streams"]["0"]["dropped"] - dropped,
        ", ".join(map(str, memory_mb)),
    )
    table(
        [
            "Subscribers",
            "Results each",
            "Missed by the 90",
            "Dropped by the worker",
            "MB every 15 s",
        ],
        [row],
    )


def disturb(endpoint, control):
    with Subscriber(endpoint, masks=True, frames=True) as visitor:
        visitor.receive(10)
    with zmq.Context.instance().socket(zmq.REQ) as junk:
        junk.connect(control_endpoint(endpoint))
        junk.send(b"\xc1junk")
        junk.recv()
    control.swap_model(shipped_path(ColorModel))


def faults():
    options, rows = ("--publish-frames", "--every-frame", *MASKS), []
    with (
        service(footage((320, 180)), 1e4, *options, streams=2, has_faults=True) as (
            process,
            endpoint,
        ),
        Control(endpoint, timeout_s=120) as control,
    ):
        for count in range(SOAK_FRAMES // 1000 + 1):
            with Client(endpoint, masks=True, timeout_s=120) as client:
                for _ in range(1000):
                    client.receive()
            if count % 2:
                disturb(endpoint, control)
            elif count % 50 == 0:
                time.sleep(0.5)
                failed = sum(each["errors"] for each in control.streams().values())
                usage = (
                    round(process.memory_info().rss / 1e6),
                    process.num_threads(),
                    process.num_fds(),
                )
                rows.append((1000 * (count + 1), failed, *usage))
    table(["Frames received", "Exceptions", "MB", "Threads", "Descriptors"], rows)


if __name__ == "__main__":
    for part in (latency, streams, subscribers, faults):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()

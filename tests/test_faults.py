"""The service recovers or exits non-zero. It never hangs."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time

import msgpack
import numpy as np
import pytest
import zmq

from handwire_client import Client, Pusher, Subscriber
from handwire_client.endpoints import control_endpoint, push_endpoint
from helpers import ROOT, await_state, eventually

DARK = np.zeros((36, 64, 3), np.uint8)


def test_subscribers_that_stall_die_or_reconnect_cost_the_others_nothing(
    serve, start, endpoint, control
):
    serve("push:cam", "--publish-frames")
    stalled, doomed = (start("listen", "--connect", endpoint) for _ in range(2))
    never_read, results = Subscriber(endpoint, frames=True, masks=True), []
    with never_read, Client(endpoint, timeout_s=30) as steady, Pusher("cam", endpoint) as pusher:
        eventually(lambda: control.status()["subscribers"] == 4)
        for index in range(400):
            with Subscriber(endpoint, frames=True):
                pusher.push(DARK)
                results.append(steady.receive())
            if index == 100:
                stalled.send_signal(signal.SIGSTOP)
                doomed.kill()
        eventually(lambda: control.status()["subscribers"] == 3)
    assert [result.frame for result in results] == list(range(400))


def ask(address, parts, timeout_ms=30_000):
    with zmq.Context() as context, context.socket(zmq.REQ) as socket:
        socket.linger = 0
        socket.connect(address)
        socket.send_multipart(parts)
        return msgpack.unpackb(socket.recv()) if socket.poll(timeout_ms) else None


def test_bad_requests_and_bad_pushed_frames_are_refused(serve, endpoint, control, tmp_path):
    service = serve("push:cam")
    pack, noise = msgpack.packb, random.Random(0)
    os.mkfifo(tmp_path / "fifo")
    junk = [[noise.randbytes(noise.randrange(40))] for _ in range(30)]
    junk += [
        [b"\x91" * 5000],
        [b"\xdd\xff\xff\xff\xff"],
        [b"x" * 100_000],
        [b"a", b"b"],
        [pack([1])],
    ]
    requests = [{"command": "stop"}, {"command": ["status"]}, {"command": "swap_model"}]
    requests += [
        {"command": "swap_model", "path": path} for path in ("", "\0", str(tmp_path / "fifo"))
    ]
    for parts in junk + [[pack(request)] for request in requests]:
        assert ask(control_endpoint(endpoint), parts)["error"]
    assert ask(control_endpoint(endpoint), [bytes(2 << 20)], 200) is None

    good = {"width": 64, "height": 36}
    changes = [{"width": 63}, {"width": -1}, {"width": 10**9}, {"height": "x"}, {"height": 36.0}]
    changes += [{"time": float("nan")}, {"time": "now"}, {"intrinsics": [1, 2]}]
    frames = [[pack(good | change), DARK.tobytes(), b""] for change in changes]
    frames += [
        [pack(good), b"", b""],
        [pack(good), b"", b"odd"],
        *([*each[:1], b"", b""] for each in junk),
    ]
    for parts in junk + frames:
        assert ask(push_endpoint(endpoint, "cam"), parts)["error"]
    assert ask(push_endpoint(endpoint, "cam"), [pack(good), DARK.tobytes(), b""])["error"] is None
    eventually(lambda: control.streams()["cam"]["frames"] == 1)
    service.terminate()
    assert "Traceback" not in service.communicate()[1]


def test_a_live_worker_outlasts_a_few_exceptions_and_fails_alone_after_many(serve, endpoint):
    faults = (
        "before_each_frame(lambda f: f.size[0] == 64 and (f.index == 1 or f.index > 3) and 1 / 0)"
    )
    service = serve("push:cam", "generated:", "--every-frame", "--wait-for", 2, faults=faults)
    with (
        Subscriber(endpoint, streams=["cam"]) as subscriber,
        Client(endpoint, streams=["generated"]) as other,
    ):
        with Pusher("cam", endpoint) as pusher:
            for _ in range(15):
                pusher.push(DARK)
        messages = [subscriber.receive(30).body for _ in range(5)]
        assert [body.get("frame") for body in messages] == [None, 0, 2, 3, None]
        assert "ZeroDivisionError" in messages[-1]["error"]
        assert [other.receive(30).frame for _ in range(40)] == list(range(40))
    service.terminate()
    assert service.wait(10) == 1


def test_an_exception_on_a_files_frame_ends_the_service(start, endpoint):
    faults = "before_each_frame(lambda frame: frame.index == 2 and throw(MemoryError()))"
    service = start("serve", "generated:", "--bind", endpoint, "--every-frame", faults=faults)
    assert "MemoryError" in service.communicate(timeout=60)[1].splitlines()[-1]
    assert service.returncode == 1


def test_a_hung_worker_ends_the_service(start, endpoint, tmp_path):
    (tmp_path / "s.toml").write_text("hang_s = 8\n[streams.a]\nsource = 'generated:'")
    faults = "before_each_frame(lambda frame: frame.index and time.sleep(999))"
    service = start("serve", "--config", tmp_path / "s.toml", "--bind", endpoint, faults=faults)
    with Subscriber(endpoint) as subscriber:
        assert "the worker of a has hung" in await_state(subscriber, "stopped")["error"]
    assert service.wait(10) == 1


@pytest.mark.cuda
@pytest.mark.parametrize("backend_name", ["auto", "cuda"])
def test_a_cuda_error(start, endpoint, backend_name, stand_in):
    fault = "os.environ.update(CUDA_ON_CPU_FAULT='estimate_poses:1')"
    service = start(
        *("serve", "generated-depth:4", "--bind", endpoint, "--backend", backend_name),
        *("--every-frame", "--wait-for", 1),
        faults=f"before_each_frame(lambda frame: frame.index == 2 and {fault})",
    )
    with Subscriber(endpoint) as subscriber:
        results = [body for kind, body in subscriber if kind == "hands"]
    said = service.communicate()[1]
    assert "back end: cuda" in said
    if backend_name == "auto":
        assert [[hand["id"] for hand in each["hands"]] for each in results] == [[1, 2]] * 4
        assert (service.returncode, "cpu, because cuda failed" in said) == (0, True)
    else:
        assert (service.returncode, len(results)) == (1, 2)
        assert "cuda back end failed" in said.splitlines()[-1]


def test_a_step_of_the_clock_changes_nothing(serve, endpoint, tmp_path):
    """The clock goes back an hour at every reading, for the whole process."""
    (tmp_path / "clock.c").write_text(
        "#include <sys/syscall.h>\n#include <time.h>\n#include <unistd.h>\n"
        "int clock_gettime(clockid_t id, struct timespec* now) { static int back;"
        " int status = syscall(SYS_clock_gettime, id, now);"
        " if (id == CLOCK_REALTIME) now->tv_sec -= 3600 * (back++ % 999); return status; }"
    )
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", "clock.so", "clock.c"], cwd=tmp_path, check=True
    )
    stepping = os.environ | {"LD_PRELOAD": str(tmp_path / "clock.so")}
    check = "import time; assert time.time() - time.time() > 3000"
    subprocess.run([sys.executable, "-c", check], env=stepping, check=True)
    serve("push:cam", "--every-frame", "--wait-for", 1, env=stepping)
    with Client(endpoint, timeout_s=30) as client, Pusher("cam", endpoint) as pusher:
        times_s = [pusher.push(DARK) or client.receive().time for _ in range(10)]
    assert 0 < np.diff(times_s).min() <= np.diff(times_s).max() < 30


@pytest.mark.needs(*["setpriv"] * (not os.getuid()))
def test_nothing_needs_to_be_writable(endpoint, tmp_path):
    for package in ("daemon/handwire", "kernels/handwire_kernels"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / package, tmp_path / package.partition("/")[2], ignore=ignore)
    subprocess.run(["chmod", "-R", "a-w", tmp_path], check=True)
    as_mortal = ["setpriv", "--bounding-set", "-dac_override"] * (not os.getuid())
    environment = {"HOME": tmp_path, "PYTHONPATH": tmp_path, "PATH": os.environ["PATH"]}
    command = ["serve", "generated:2", "--bind", endpoint]
    finished = subprocess.run(
        [*as_mortal, sys.executable, "-m", "handwire", *command, "--every-frame"],
        env=environment,
        capture_output=True,
        text=True,
    )
    subprocess.run(["chmod", "-R", "u+w", tmp_path], check=True)
    assert (finished.returncode, list(tmp_path.rglob("*.nbi"))) == (0, []), finished.stderr
    assert "ended: 2 frames" in finished.stderr


def test_sigterm_at_any_moment(start, endpoint, socket_path):
    for delay_s in (0.02, 0.15, 0.4, 0.8, 1.5):
        service = start("serve", "generated-both:", "push:cam", "--bind", endpoint)
        time.sleep(delay_s)
        service.terminate()
        said = service.communicate(timeout=20)[1]
        # Until Python has set a handler, the signal itself ends the process.
        assert service.returncode in (0, -signal.SIGTERM), said
        assert "Traceback" not in said
        assert not socket_path.exists()


def test_a_failure_under_a_name_that_is_not_utf_8_is_still_announced(serve, endpoint, dataset):
    (dataset / "frames/2.png").write_text("junk")
    service = serve((dataset / "frames").rename(dataset / "caf\udce9"), "--wait-for", 1)
    with Subscriber(endpoint) as subscriber:
        assert "caf?/2.png" in await_state(subscriber, "failed")["error"]
    assert service.wait(10) == 1

import contextlib
import json
import socket
import subprocess
import sys
import time
from fractions import Fraction
from pathlib import Path

TESTS = Path(__file__).parent
ROOT = TESTS.parent
COMMAND = [sys.executable, "-m", "handwire"]
H264 = ("libx264", "yuv420p", {"crf": "12", "bf": "0"})


def run(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=200, **options
    )


def succeed(*arguments, **options):
    finished = run(*arguments, **options)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def refusal(*arguments, **options):
    """The one line that a failing command prints."""
    finished = run(*arguments, **options)
    assert finished.returncode != 0
    [line] = finished.stderr.splitlines()
    return line


def await_log(process, text):
    lines = []
    for line in process.stderr:
        lines.append(line)
        if text in line:
            return line
    raise AssertionError(f"never logged {text!r}: {lines}")


def eventually(probe, timeout_s=30):
    """The first true value that `probe` gives."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := probe()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.02)
    return value


def await_state(subscriber, state, stream=None):
    """The next status message that announces it."""
    deadline_s = time.monotonic() + 60
    while time.monotonic() < deadline_s:
        kind, body = subscriber.receive(60)
        if kind == "status" and body["state"] == state and stream in (None, body["stream"]):
            return body
    raise AssertionError(f"{state} was never announced")


def free_port():
    """With the next one free too, for the control socket."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe, socket.socket() as neighbour:
            port = probe.getsockname()[1]
            with contextlib.suppress(OSError):
                neighbour.bind(("127.0.0.1", port + 1))
                return port


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def write_video(
    path, images, times_ms=None, rotation=0, coding=H264, adjust=None, **container_options
):
    """`adjust` is given the stream before the first frame."""
    import av

    with av.open(str(path), "w", container_options=container_options) as container:
        codec, pixels, options = coding
        stream = container.add_stream(codec, rate=30, options=options)
        context = stream.codec_context
        context.pix_fmt = pixels
        first = images[0]
        is_array = not isinstance(first, av.VideoFrame)
        context.height, context.width = first.shape[:2] if is_array else (first.height, first.width)
        context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        if adjust:
            adjust(stream)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(image, "bgr24") if is_array else image
            frame.pts = times_ms[index] if times_ms else round(index * 1000 / 30)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path

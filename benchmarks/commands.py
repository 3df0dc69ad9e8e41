"""Start-up, cameras, recording, clients and training. Name parts to run only those."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import cv2
import numpy as np
from playwright.sync_api import sync_playwright

from common import FRESH, data_folder, kitchen_video, table, write_h264
from handwire import Frame
from handwire.bench.commands import Process, first_result_s, serving
from handwire.bench.timing import resized
from handwire.datasets.color import read_color_datasets
from handwire.recording.reader import read_recording
from handwire_client import Client, Control, Pusher, Result, protocol
from pipeline_speed import cvar_frames
from soak import MASKS

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT / "tests"))  # for the cameras that the tests stand up


def start_up(folder):
    clip = data_folder() / "kitchen/clips/order_error_p3.mp4"
    rows = [("`--help`", np.median([Process("--help").finish().wall_s for _ in range(9)]))]
    for name, source in (
        ("colour", clip),
        ("depth", "generated-depth:"),
        ("both", "generated-both:"),
    ):
        cold = [os.environ | {"NUMBA_CACHE_DIR": str(folder / f"{name}{i}")} for i in range(3)]
        rows.append(
            (
                f"First result, {name}, cold",
                np.median([first_result_s(source, env=each) for each in cold]),
            )
        )
        rows.append(
            (
                f"First result, {name}, warm",
                np.median([first_result_s(source, env=cold[0]) for _ in range(7)]),
            )
        )
    with serving(clip) as (service, endpoint), Client(endpoint) as client:
        client.receive(60)
        started_s = time.perf_counter()
        service.terminate()
        service.wait()
    table(["Start-up", "Seconds"], [*rows, ("SIGTERM to exit", time.perf_counter() - started_s)])


def cameras(folder):
    from cameras.servers import MjpegCamera, PupilCamera, RtspCamera
    from cameras.webcam import StandInWebcam

    image, rows = next(kitchen_video(1)), []
    for name, camera in {
        "Webcam": StandInWebcam(image, folder),
        "RTSP": RtspCamera(image, folder),
        "HTTP": MjpegCamera(image),
        "Pupil": PupilCamera(image),
    }.items():
        camera.plug()
        with serving(camera.source, env=getattr(camera, "environment", None)) as (
            service,
            endpoint,
        ):
            returns_s = []
            with Client(endpoint, latest=True, timeout_s=60) as client:
                for absence_s in (0.3, 1.0, 2.1, 3.2, 4.3):
                    client.receive()
                    camera.unplug()
                    time.sleep(absence_s)
                    with Client(endpoint, timeout_s=60) as fresh:
                        camera.plug()
                        plugged_s = time.perf_counter()
                        fresh.receive()
                        returns_s.append(time.perf_counter() - plugged_s)
            time.sleep(1)
            before_s = service.cpu_s()
            time.sleep(5)
            rows.append((name, max(returns_s), 20 * (service.cpu_s() - before_s)))
        camera.unplug()
    table(
        [
            "Camera",
            "Seconds from its return to a result, the longest of five",
            "With no subscriber, % of a core",
        ],
        rows,
    )


def recording(folder, seconds=30):
    colors = kitchen_video(3, (640, 480), first=FRESH)
    depths = (resized(frame, (640, 480)) for frame in cvar_frames())
    pairs = [
        Frame(bgr, each.depth_mm, each.intrinsics)
        for bgr, each in zip(colors, depths, strict=False)
    ]
    rows = []
    for options in (None, [], ["--frames"], ["--frames", "--jpeg", 90]):
        path = folder / f"{len(rows)}.mcap"
        flags = "--publish-frames", "--wait-for", 1 + (options is not None), *MASKS
        with (
            serving("push:cam", *flags) as (_, endpoint),
            Client(endpoint, latest=True),
            Pusher("cam", endpoint) as pusher,
            Control(endpoint) as control,
        ):
            recorder = (
                None
                if options is None
                else Process("record", path, "--connect", endpoint, *options)
            )
            for index in range(30 * seconds):
                frame = pairs[index % len(pairs)]
                pusher.push(frame.color, frame.depth_mm, intrinsics=frame.intrinsics)
                if not index:
                    started_s, before_s = time.perf_counter(), recorder and recorder.cpu_s()
                time.sleep(max(started_s + (index + 1) / 30 - time.perf_counter(), 0))
            name = (
                "No recorder"
                if options is None
                else f"`{' '.join(map(str, ['record', *options]))}`"
            )
            row = [name, *map(control.streams()["cam"]["latency_ms"].get, ("p50", "p99"))]
            if recorder:
                row += [
                    100 * (recorder.cpu_s() - before_s) / seconds,
                    round(recorder.status("VmHWM") / 1024),
                ]
                recorder.send_signal(signal.SIGINT)
                recorder.wait()
                kept = sum(1 for _ in read_recording(path, b"frames" if options else b"hands"))
                row += [f"{kept} of {30 * seconds}", path.stat().st_size / seconds / 1e6]
        rows.append(row if recorder else row + [""] * 4)
    table(
        ["Recorder", "Service p50 ms", "p99 ms", "% of a core", "Peak MB", "Kept", "MB a second"],
        rows,
    )


def clients(folder):
    golden = json.loads((ROOT / "docs/golden.json").read_text())["hands"]
    parts = [golden["topic"].encode(), bytes.fromhex(golden["msgpack"])]
    times_s = timeit.repeat(
        lambda: Result.from_body(protocol.decode(parts).body), number=1000, repeat=21
    )
    table(
        ["Python client", "Microseconds"],
        [("Two hands with joints, decoded", 1000 * np.median(times_s))],
    )

    clip, rows = write_h264(folder / "hd.mp4", kitchen_video(45, first=FRESH)), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        for name, source in (
            ("The demo: colour, depth and 3D", "generated-both:"),
            ("720p H.264", clip),
        ):
            with Process(
                "demo", source, "--no-open", "--bind", f"ipc://{folder}/s", stdout=subprocess.PIPE
            ) as demo:
                page = browser.new_page(viewport={"width": 1360, "height": 780})
                page.goto(demo.stdout.readline().decode().split()[-1])
                page.wait_for_selector("#picture[data-frame]")
                readings = []
                for _ in range(9):
                    time.sleep(2)
                    readings.append(
                        [int(page.text_content(each).split()[0]) for each in ("#rate", "#latency")]
                    )
                rows.append((name, *np.median(readings, axis=0)))
                page.close()
                demo.terminate()
    table(["Viewer, drawn in software", "Frames a second", "Latency ms"], rows)


def training(folder):
    for example in read_color_datasets([data_folder() / "egohands"])[:20]:
        for path in (example.frame, example.mask):
            (folder / path.parent.name).mkdir(exist_ok=True)
            (folder / path.parent.name / path.name).symlink_to(path.resolve())
    clip = data_folder() / "kitchen/clips/order_error_p3.mp4"
    commands = {
        "`train color`, 20 frames of 720p": ("train", "color", folder),
        "`calibrate`, a 5 s clip": ("calibrate", clip),
    }
    rows = []
    for name, command in commands.items():
        usage = [Process(*command, "-o", folder / "model.npz").finish() for _ in range(2)][-1]
        rows.append((name, usage.wall_s, usage.cpu_s, round(usage.peak_mb)))
    table(["Command", "Seconds", "CPU seconds", "Peak MB"], rows)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    for part in (start_up, cameras, recording, clients, training):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as name:
                part(Path(name))

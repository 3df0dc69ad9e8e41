"""Start-up time, stopping time, memory over time, and training time."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from common import HD, data_folder, kitchen_pool, kitchen_video, table
from handwire.datasets.color import read_color_datasets
from handwire.models.store import save_model
from handwire_client import Subscriber

HANDWIRE = [sys.executable, "-m", "handwire"]


def serve(endpoint, *arguments):
    command = [*HANDWIRE, "serve", "--bind", endpoint, "--backend", "cpu", *arguments]
    return subprocess.Popen(command, stderr=subprocess.DEVNULL)


def start_and_stop_s(endpoint):
    with Subscriber(endpoint) as subscriber:
        started = time.perf_counter()
        service = serve(endpoint, data_folder() / "kitchen/clips/order_error_p3.mp4")
        subscriber.receive(60)
        first = time.perf_counter()
        service.terminate()
        service.wait()
        return first - started, time.perf_counter() - first


def memory_mb(endpoint, folder):
    """Resident memory every 300 frames, with 50 forests on every pixel of 720p."""
    save_model(kitchen_pool(50)[0], folder / "pool.npz")
    writer = cv2.VideoWriter(str(folder / "hd.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 30, HD)
    for frame in kitchen_video(150):
        writer.write(frame)
    writer.release()
    options = ["-k", "20", "--width", "1280", "--every-frame", "--speed", "0", "--wait-for", "1"]
    service = serve(endpoint, folder / "hd.mp4", "--model", folder / "pool.npz", *options)
    readings = []
    with Subscriber(endpoint, masks=True) as subscriber:
        for kind, body in subscriber:
            if kind == "hands" and body["frame"] % 300 == 100:
                pages = int(Path(f"/proc/{service.pid}/statm").read_text().split()[1])
                readings.append(round(pages * 4096 / 1e6))
    service.wait()
    return readings


def training_s(folder):
    for example in read_color_datasets([data_folder() / "egohands"])[:20]:
        for path in (example.frame, example.mask):
            (folder / path.parent.name).mkdir(exist_ok=True)
            (folder / path.parent.name / path.name).symlink_to(path.resolve())
    started = time.perf_counter()
    command = [*HANDWIRE, "train", "color", folder, "-o", folder / "trained.npz"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, endpoint = Path(name), f"ipc://{name}/hands.sock"
        start_s, stop_s = np.median([start_and_stop_s(endpoint) for _ in range(6)][1:], axis=0)
        rows = [
            ("Start to first result, caches warm, s", start_s),
            ("SIGTERM to exit, s", stop_s),
            ("`train color`, 20 frames of 720p, s", training_s(folder)),
            ("Memory over 3,000 frames, MB", memory_mb(endpoint, folder)),
        ]
    table(["What", "Measured"], rows)


if __name__ == "__main__":
    main()

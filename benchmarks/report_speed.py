"""The time and memory that `handwire report` takes on a long day of results, and on a tenth."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil
import typer

from common import data_folder, table
from handwire.recording.writer import RecordingWriter
from handwire_client import protocol

FPS = 30
CHAPTER_FRAMES = 20 * 60 * FPS
HANDWIRE = [sys.executable, "-m", "handwire"]


def write_lines(path, bodies, frames):
    # Only the time differs from one round to the next, so the rest is encoded once.
    rests = [json.dumps(body, separators=(",", ":"))[1:] for body in bodies]
    with path.with_suffix(".jsonl").open("w") as file:
        for frame in range(frames):
            file.write(f'{{"frame":{frame},"time":{frame / FPS},{rests[frame % len(rests)]}\n')


def write_recording(path, bodies, frames):
    with closing(RecordingWriter(path.with_suffix(".mcap"), has_frames=False)) as writer:
        for frame in range(frames):
            header = {"stream": "camera", "frame": frame, "time": frame / FPS}
            writer.write(protocol.HANDS, bodies[frame % len(bodies)] | header, frame / FPS)


def report_on(folder, out):
    """Return the command's processor seconds and peak megabytes."""
    before, peak = os.times(), 0
    child = psutil.Popen([*HANDWIRE, "report", folder, "--out", out], stdout=subprocess.DEVNULL)
    # The kernel's own peak would include this process, from which the child was forked.
    while child.poll() is None:
        peak = max(peak, child.memory_info().rss)
        time.sleep(0.05)
    assert child.returncode == 0
    return sum(os.times()[2:4]) - sum(before[2:4]), peak >> 20


def main(hours: int = 8):
    """The results are those of one kitchen clip with two hands, over and over."""
    rows = []
    with tempfile.TemporaryDirectory() as name:
        work, clip = Path(name), data_folder() / "kitchen/clips/order_error_p1.mp4"
        subprocess.check_output([*HANDWIRE, "process", clip, "--out", work])
        bodies = list(map(json.loads, (work / f"{clip.stem}.jsonl").read_text().splitlines()))
        for body in bodies:
            del body["frame"], body["time"]
        for kind, write in (("Results of `process`", write_lines), ("Recordings", write_recording)):
            for frames in (CHAPTER_FRAMES // 10, CHAPTER_FRAMES):
                with tempfile.TemporaryDirectory() as day:
                    write(Path(day, "0"), bodies, frames)
                    [first] = Path(day).iterdir()
                    for chapter in range(1, 3 * hours):
                        first.with_stem(str(chapter)).hardlink_to(first)
                    size_gb = 3 * hours * first.stat().st_size / 1e9
                    cost = report_on(day, work / "report")
                    rows.append((kind, hours * frames / CHAPTER_FRAMES, size_gb, *cost))
    table(["Input", "Hours", "GB", "Processor seconds", "Peak MB"], rows)


if __name__ == "__main__":
    typer.run(main)

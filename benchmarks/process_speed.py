"""`process` on 720p H.264, beside decoding alone, the pipeline alone and MediaPipe lite."""

import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from common import FRESH, kitchen_video, on_cores, table, write_h264
from handwire import open_source
from handwire.bench.commands import Process
from pipeline_speed import fresh_video, mediapipe, timed

FRAMES_A_CLIP, ROUNDS = 60, 7


def process(cores, *arguments, copies=1):
    with tempfile.TemporaryDirectory() as out, on_cores(cores):
        runs = [Process("process", *arguments, "--out", f"{out}/{i}") for i in range(copies)]
        return [run.finish() for run in runs][-1]


def decoding_s(path):
    with on_cores(1):
        started_s = time.process_time()
        for _ in open_source(path).frames():
            pass
        return time.process_time() - started_s


def main():
    video, rounds = fresh_video(), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, mediapipe(video) as peer:
        long = write_h264(
            Path(folder, "long.mp4"), kitchen_video(FRAMES_A_CLIP, swing=0, first=FRESH)
        )
        tiny = write_h264(Path(folder, "tiny.mp4"), [video[0].color])
        ms_each = 1000 / open_source(long).frame_count
        for _ in range(ROUNDS):
            start, start_two = process(1, tiny), process(2, tiny)
            decode_ms, one, two = ms_each * decoding_s(long), process(1, long), process(2, long)
            figures = {
                "Decoding alone, ms": decode_ms,
                "The pipeline alone, ms": timed({}, video).cpu_ms,
                "MediaPipe lite, ms": peer(0).cpu_ms,
                "Start-up, s": start.wall_s,
                "One core, ms": ms_each * (one.wall_s - start.wall_s),
                "Two cores, ms": ms_each * (two.wall_s - start_two.wall_s),
                "Two cores, two files, ms": ms_each
                * (process(2, long, long).wall_s - start_two.wall_s)
                / 2,
                "One core, CPU less decoding, ms": ms_each * (one.cpu_s - start.cpu_s) - decode_ms,
                "Two cores, CPU less decoding, ms": ms_each * (two.cpu_s - start_two.cpu_s)
                - decode_ms,
                "Peak memory, MB": two.peak_mb,
            }
            for name, value in figures.items():
                rounds[name].append(value)
        for output in ("--masks", "--csv", "--coco", "--overlay"):
            wall_s = process(2, long, output).wall_s - start_two.wall_s
            rounds[f"Two cores, `{output}`, ms"].append(ms_each * wall_s)
    rows = [(name, np.median(each), min(each), max(each)) for name, each in rounds.items()]
    table(["A frame, less start-up", "Median", "Least", "Most"], rows)


if __name__ == "__main__":
    main()

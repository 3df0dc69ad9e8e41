"""`process` on 720p H.264, beside decoding alone, the pipeline alone and MediaPipe lite.

A job runs as the command runs it, but in this process: start-up is timed apart, and many short
turns keep a machine whose speed drifts from favouring any row.
"""

import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from common import on_cores, table, write_h264
from handwire import open_source
from handwire.batch.job import Job
from handwire.batch.work import Workshop
from handwire.bench.commands import Process
from handwire.settings import StreamSettings
from pipeline_speed import fresh_video, mediapipe, timed

ROUNDS = 15


def ms_each(cores, work, frames):
    """Wall and CPU."""
    with on_cores(cores):
        started = time.perf_counter(), time.process_time()
        work()
        return 1000 * np.subtract((time.perf_counter(), time.process_time()), started) / frames


def main():
    video, rounds = fresh_video(), defaultdict(list)
    workshops = {cores: Workshop(has_spare_cores=cores > 1) for cores in (1, 2)}
    with tempfile.TemporaryDirectory() as folder, mediapipe(video) as peer:
        clip = write_h264(Path(folder, "clip.mp4"), [frame.color for frame in video] * 2)

        def process(cores, *outputs):
            job = Job(
                "clip",
                StreamSettings(source=str(clip)),
                Path(tempfile.mkdtemp(dir=folder)),
                outputs,
            )
            return ms_each(cores, lambda: workshops[cores].do(job), 2 * len(video))

        for cores in workshops:
            process(cores)
        for turn in range(ROUNDS):
            figures = {
                "Decoding alone": ms_each(
                    1, lambda: sum(1 for _ in open_source(clip).frames()), 2 * len(video)
                ),
                "`process`, one core": process(1),
                "The pipeline alone": [timed({}, video).cpu_ms] * 2,
                "`process`, two cores": process(2),
                "MediaPipe lite": [peer(0).cpu_ms] * 2,
            }
            output = ("masks", "csv", "coco", "overlay")[turn % 4]
            for name, value in (figures | {f"Two cores, `--{output}`": process(2, output)}).items():
                rounds[name].append(value)
        table(
            ["Mean ms a frame", "Wall", "CPU"],
            [(name, *np.mean(each, axis=0)) for name, each in rounds.items()],
        )

        usage = defaultdict(list)
        for _ in range(3):
            for cores in workshops:
                with on_cores(cores):
                    run = Process("process", *[clip] * 8, "--out", tempfile.mkdtemp(dir=folder))
                    usage[cores].append(run.finish().wall_s)
    table(
        ["Cores", "The whole command on 8 such files, s"],
        [(n, np.mean(s)) for n, s in usage.items()],
    )


if __name__ == "__main__":
    main()

"""What each interface adds to the tracker's own time, on 720p H.264. Name parts to run only those.

Everything runs in this process on one core, so that the tracker and the decoder can be timed inside
the very run that they are part of. `commands.py` times start-up.
"""

import json
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import cycle, islice
from pathlib import Path
from unittest import mock

import cv2
import numpy as np

import handwire.mediapipe as mp
from common import FRESH, kitchen_video, on_cores, table, write_h264
from handwire import Tracker, open_source
from handwire.batch.job import Job
from handwire.batch.work import JobRunner
from handwire.bench.commands import Process
from handwire.exports import FORMATS, overlay
from handwire.service.config import configure
from handwire.service.serve import serve
from handwire.service.streams import Streams
from handwire.settings import StreamSettings
from handwire.sources.video import VideoFile
from handwire_client import Client

FRAMES = 200
EXPORTED_FRAMES = (1_500, 15_000)


@contextmanager
def metered():
    """Yield the CPU ms a frame of the tracker, the decoder, the overlay's drawing, and the rest."""
    ms = Counter()

    def timed(name, function):
        def call(*arguments):
            started_s = time.thread_time()
            answer = function(*arguments)
            ms[name] += 1000 * (time.thread_time() - started_s) / FRAMES
            return answer

        return call

    def read(source, read=VideoFile.read):
        with closing(read(source)) as frames:
            while frame := timed("decoding", next)(frames, None):
                yield frame

    with (
        mock.patch.object(Tracker, "process_batch", timed("tracker", Tracker.process_batch)),
        mock.patch.object(VideoFile, "read", read),
        mock.patch.object(overlay, "video_frame", timed("drawing", overlay.video_frame)),
    ):
        started_s = time.process_time()
        yield ms
        ms["rest"] += 1000 * (time.process_time() - started_s) / FRAMES - ms.total()


def processed(runner, clip, *outputs):
    out = Path(tempfile.mkdtemp(dir=clip.parent))
    job = Job("clip", StreamSettings(source=str(clip)), out, ("lines", *outputs))
    with metered() as ms:
        assert not runner.do(job).error
    return ms, job.file("lines")


def served(clip, **wanted):
    """Serve flat out. The subscriber's time is left out, but loading the models is not."""

    def subscribe():
        with Client(flags["bind"], timeout_s=120, **wanted) as client:
            assert sum(1 for _ in client) == FRAMES
        return 1000 * time.thread_time() / FRAMES

    flags = {"bind": f"ipc://{clip.parent}/s", "every_frame": True, "wait_for": 1, "speed": 0}
    settings, streams = configure(None, [str(clip)], flags | {"publish_frames": True})
    with ThreadPoolExecutor(1) as other, metered() as ms:
        subscriber = other.submit(subscribe)
        serve(settings, lambda shared: Streams(shared, streams, None))
        subscriber_ms = subscriber.result()
    ms["rest"] -= subscriber_ms
    return ms


def mediapipe_style(clip):
    pictures = [frame.color[..., ::-1].copy() for frame in open_source(clip).frames()]
    vision = mp.tasks.vision
    options = vision.HandLandmarkerOptions(running_mode=vision.RunningMode.VIDEO, num_hands=2)
    with mp.solutions.hands.Hands(model_complexity=0) as hands:
        hands.process(pictures[0])
        with metered() as solution:
            for rgb in pictures:
                hands.process(rgb)
    with vision.HandLandmarker(options) as landmarker:
        landmarker.detect_for_video(mp.Image(mp.ImageFormat.SRGB, pictures[0]), -33)
        with metered() as task:
            for index, rgb in enumerate(pictures):
                landmarker.detect_for_video(mp.Image(mp.ImageFormat.SRGB, rgb), 33 * index)
    return {"`Hands`, with `model_complexity=0`": solution, "`HandLandmarker`": task}


def interfaces(clip):
    with closing(JobRunner(has_spare_cores=False)) as runner:
        processed(runner, clip)
        runs = {"`process`": processed(runner, clip)[0]}
        for output in ("csv", "coco", "masks", "overlay"):
            runs[f"`process --{output}`"] = processed(runner, clip, output)[0]
    runs["`serve`, to a subscriber"] = served(clip)
    runs["The same, with masks and images"] = served(clip, masks=True, frames=True)
    runs |= mediapipe_style(clip)
    rows = [
        (name, ms["tracker"], ms["decoding"] or "", ms["rest"] + ms["drawing"])
        for name, ms in runs.items()
    ]
    table(["CPU ms a frame", "The tracker", "Decoding", "Everything else"], rows)
    drawing_ms = runs["`process --overlay`"]["drawing"]
    print(
        f"\n`--overlay` takes {drawing_ms:.2f} ms a frame to draw and convert; x264 takes the rest."
    )


def exports(clip):
    """A short and a long file of results. Their difference leaves start-up out."""
    with closing(JobRunner(has_spare_cores=False)) as runner:
        lines = list(map(json.loads, processed(runner, clip)[1].read_text().splitlines()))
    paths = [clip.with_name(f"{count}.jsonl") for count in EXPORTED_FRAMES]
    for path, count in zip(paths, EXPORTED_FRAMES, strict=True):
        with path.open("w") as file:
            for index, line in enumerate(islice(cycle(lines), count)):
                print(json.dumps(line | {"frame": index, "time": index / 30}), file=file)
    rows = []
    for name in FORMATS:
        short, long = (
            Process("export", path, "--to", name, "-o", f"{path}.{name}").finish() for path in paths
        )
        ms = 1000 * (long.cpu_s - short.cpu_s) / np.ptp(EXPORTED_FRAMES)
        rows.append((f"`{name}`", ms, round(short.peak_mb), round(long.peak_mb)))
    sizes = [f"Peak MB for {count:,} frames" for count in EXPORTED_FRAMES]
    table(["`export --to`", "CPU ms a frame", *sizes], rows)


def cores(clip):
    rows = []
    for count in (1, 2):
        with on_cores(count):
            runs = [
                Process(
                    "process", *[clip] * files, "--out", tempfile.mkdtemp(dir=clip.parent)
                ).finish()
                for files in (1, 8)
            ]
        rows.append((count, *(run.wall_s for run in runs)))
    table(["Cores", f"Seconds for a file of {FRAMES} frames, with start-up", "For eight"], rows)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as folder:
        video = islice(kitchen_video(40, swing=0, first=FRESH), FRAMES)
        footage = write_h264(Path(folder, "clip.mp4"), video)
        for part in (interfaces, exports, cores):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                with on_cores(None if part is cores else 1):
                    part(footage)

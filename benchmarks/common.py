"""Data, timing and reporting for the benchmarks."""

import os
import time
from contextlib import contextmanager
from pathlib import Path

import av
import cv2
import numpy as np

from handwire.datasets.color import read_color_datasets
from handwire.estimators.forests import trees
from handwire.estimators.forests.illumination import hsv_histogram
from handwire.estimators.masks.model import ColorModel
from handwire.support.parallel import on_all_cores
from handwire.training.masks.color_model import fit_forest

HD = (1280, 720)
FRESH = 90  # the kernels were tuned on the frames of each clip before this one


def data_folder():
    if "HANDWIRE_DATA" not in os.environ:
        raise SystemExit("set HANDWIRE_DATA to the folder of recordings (docs/development.md)")
    return Path(os.environ["HANDWIRE_DATA"])


def kitchen_pool(size):
    """A model of `size` forests, and the scikit-learn forests that it was made from."""
    examples = read_color_datasets([data_folder() / "kitchen"])
    examples = [examples[i] for i in np.linspace(0, len(examples) - 1, size).astype(int)]
    regressors = list(on_all_cores(lambda example: fit_forest([example], 320, 0), examples))
    histograms = np.stack([hsv_histogram(example.load()[0]) for example in examples])
    pool = trees.join([trees.from_sklearn(regressor) for regressor in regressors])
    return ColorModel(pool, histograms), regressors


def kitchen_video(frames_a_clip=30, size=HD, swing=0.25, first=0):
    """Every clip in turn, enlarged, while the light swings up and down every two seconds."""
    index = 0
    for clip in sorted((data_folder() / "kitchen/clips").iterdir()):
        video = cv2.VideoCapture(str(clip))
        for _ in range(first):
            video.grab()
        for _ in range(frames_a_clip):
            frame = cv2.resize(video.read()[1], size, interpolation=cv2.INTER_CUBIC)
            yield cv2.convertScaleAbs(frame, alpha=1 + swing * np.sin(index * np.pi / 30))
            index += 1


def write_h264(path, frames):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "fast"}, width=HD[0], height=HD[1])
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "bgr24")))
        container.mux(stream.encode())
    return path


@contextmanager
def on_cores(count):
    """This thread, and whatever it starts."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def times_ms(work, items, clock=time.perf_counter):
    """After one call to warm up."""
    work(items[0])
    times = []
    for item in items:
        start = clock()
        work(item)
        times.append(clock() - start)
    return 1000 * np.array(times)


def table(header, rows):
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)

"""`memory_camera.py FRAMES.npy FPS FAULTS serve ...` makes each source a camera that is free.

It stamps each frame with `perf_counter`. With FAULTS at 1 it also drops out, changes size, sends
damaged frames and makes the worker raise.
"""

import itertools
import sys
import time

import numpy as np

from handwire import Frame, HandwireError, Tracker, cli
from handwire.settings import StreamSettings
from handwire.sources.address import locate
from handwire.sources.base import LiveSource

IMAGES, FPS, HAS_FAULTS = np.load(sys.argv[1]), float(sys.argv[2]), sys.argv[3] == "1"


class MemoryCamera(LiveSource):
    def arrivals(self):
        started_s = time.perf_counter() + np.random.uniform(0, 1 / FPS)  # cameras are not in step
        for index in itertools.count():
            time.sleep(max(started_s + index / FPS - time.perf_counter(), 0))
            image = IMAGES[index % len(IMAGES)]
            if HAS_FAULTS and index == 5000:
                raise HandwireError("unplugged")
            if HAS_FAULTS and index % 2000 > 1500:
                image = image[: len(image) // 2]
            frame = Frame(image, time_s=time.perf_counter())
            yield (lambda: None) if HAS_FAULTS and index % 499 == 7 else lambda frame=frame: frame


def process_or_raise(tracker, frame, process=Tracker.process):
    if frame.index % 997 == 5:
        raise RuntimeError("injected")
    return process(tracker, frame)


StreamSettings.open = lambda settings, endpoint: MemoryCamera(locate(settings.source))
if HAS_FAULTS:
    Tracker.process = process_or_raise
del sys.argv[1:4]
cli.main()

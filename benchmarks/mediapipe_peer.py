"""Times MediaPipe Hands on a .npy of BGR clips. It runs in its own environment (NumPy 1)."""

import json
import sys
import time

import numpy as np
from mediapipe.python.solutions.hands import Hands

times_s, cpu_s = [], 0.0
for clip in np.load(sys.argv[1], mmap_mode="r"):
    with Hands(model_complexity=int(sys.argv[2])) as hands:
        for index, bgr in enumerate(clip):
            rgb = np.ascontiguousarray(bgr[..., ::-1])
            started_s, cpu_started_s = time.perf_counter(), time.process_time()
            hands.process(rgb)
            if index:  # the first warms it up
                times_s.append(time.perf_counter() - started_s)
                cpu_s += time.process_time() - cpu_started_s
print(json.dumps([times_s, cpu_s]))

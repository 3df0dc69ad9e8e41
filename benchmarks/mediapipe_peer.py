"""Times MediaPipe Hands lite on a .npy of BGR clips. It runs in its own environment (NumPy 1)."""

import sys
import time

import numpy as np
from mediapipe.python.solutions.hands import Hands

elapsed_s, frames = 0.0, 0
for clip in np.load(sys.argv[1], mmap_mode="r"):
    with Hands(model_complexity=0) as hands:
        for index, bgr in enumerate(clip):
            rgb = np.ascontiguousarray(bgr[..., ::-1])
            start = time.perf_counter()
            hands.process(rgb)
            if index:  # the first warms it up
                elapsed_s += time.perf_counter() - start
                frames += 1
print(1000 * elapsed_s / frames)

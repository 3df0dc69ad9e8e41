"""Runs MediaPipe Hands on frames sent to it by pickle. It has its own environment (NumPy 1)."""

import pickle
import sys
import time

import numpy as np
from mediapipe.python.solutions.hands import Hands

solutions = {}
while sys.stdin.buffer.peek(1):
    pixels, shape, is_still, is_first = pickle.load(sys.stdin.buffer)
    if is_still not in solutions:
        solutions[is_still] = Hands(is_still, model_complexity=int(sys.argv[1]))
    elif is_first and not is_still:
        solutions[is_still].reset()
    rgb = np.frombuffer(pixels, np.uint8).reshape(shape)
    started_s = time.process_time()
    found = solutions[is_still].process(rgb)
    cpu_s = time.process_time() - started_s
    hands = [
        (
            [(point.x * shape[1] - 0.5, point.y * shape[0] - 0.5) for point in image.landmark],
            [(point.x, point.y, point.z) for point in world.landmark],
            # It takes the picture to be mirrored.
            "left" if side.classification[0].label == "Right" else "right",
        )
        for image, world, side in zip(
            found.multi_hand_landmarks or [],
            found.multi_hand_world_landmarks or [],
            found.multi_handedness or [],
            strict=True,
        )
    ]
    pickle.dump((hands, cpu_s), sys.stdout.buffer)
    sys.stdout.flush()

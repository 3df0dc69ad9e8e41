"""Generated pictures with no hand in them, full of things that a detector could take for one."""

import cv2
import numpy as np

from handwire.training.joints.examples import Example
from handwire_kernels.arrays import U8

SIDE = 320
SKIN_BGR = np.array([0.6, 0.75, 1.0])


def clutter(count: int) -> list[Example]:
    labels = np.zeros((0, 21, 3)), np.zeros((0, 21, 3)), np.zeros(0), np.zeros(0)
    return [
        Example(_picture(np.random.default_rng(seed)), *labels, is_complete=True)
        for seed in range(count)
    ]


def _picture(random: np.random.Generator) -> U8:
    """Draw overlapping boxes, discs and rows of bars, large ones first, in household colours."""
    shades = random.uniform(30, 250, (8, 1))
    palette = shades * SKIN_BGR ** random.normal(0.6, 0.7, (8, 1)) * random.normal(1, 0.05, (8, 3))
    bgr = np.full((SIDE, SIDE, 3), palette[0].clip(0, 255), np.uint8)
    for size in np.sort(SIDE * random.uniform(0.12, 0.85, random.integers(25, 110)) ** 2)[::-1]:
        colour = (random.choice(palette) * random.uniform(0.75, 1.15)).clip(0, 255)
        centre, sides = random.uniform(0, SIDE, 2), size * random.uniform(0.15, 1, 2)
        angle = random.uniform(0, 180) if random.random() < 0.5 else random.normal(0, 4)
        step = np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))])
        copies, is_round = random.choice([1, 1, 1, 3, 4, 7]), random.random() < 0.4
        sides[0] /= copies
        for copy in range(copies):
            for shrink, light in ((1.0, 0.7), (0.92, 0.88), (0.75, 1.0)):
                box = (tuple(centre + 1.2 * copy * sides[0] * step), tuple(shrink * sides), angle)
                paint = (light * colour).tolist()
                if is_round:
                    cv2.ellipse(bgr, box, paint, -1)
                else:
                    cv2.fillConvexPoly(bgr, cv2.boxPoints(box).astype(np.int32), paint)
    shading = cv2.resize(random.uniform(0.7, 1.15, (6, 6)), (SIDE, SIDE))[..., None]
    soft = cv2.GaussianBlur(bgr, (0, 0), random.uniform(0.6, 1.6))
    return np.asarray((soft * shading).clip(0, 255), np.uint8)

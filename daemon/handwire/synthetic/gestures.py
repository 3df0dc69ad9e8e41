"""Random joint angles that look like what hands do."""

import numpy as np

from handwire.synthetic.hand import LOWER_LIMITS, UPPER_LIMITS, Shape, articulate
from handwire_kernels.arrays import F64

THUMB_TRIES = 12
THUMB_TIP = 4


def random_angles(shape: Shape, random: np.random.Generator) -> F64:
    """Return (n, 5, 4) joint angles in degrees."""
    count = len(shape.girth)

    def uniform(low: float, high: float, *dimensions: int) -> F64:
        return random.uniform(low, high, (count, *dimensions))

    # Curl runs from 0, straight, to 1, in a fist.
    together = uniform(0, 1, 1) ** 1.5 + uniform(-0.1, 0.15, 1) * np.arange(4)
    signs = np.where(
        uniform(0, 1, 4) < (0.3, 0.5, 0.6, 0.55), uniform(0.75, 1, 1), uniform(0, 0.15, 1)
    )
    one_bent = uniform(0, 0.2, 1) + uniform(0.3, 0.8, 1) * np.eye(4)[random.integers(0, 4, count)]
    closed = (1 - 0.4 * uniform(0, 1, 1) ** 2).repeat(4, axis=1)
    pointing = np.c_[uniform(0, 0.7, 1) ** 2, closed[:, 1:]]
    flat, free = uniform(0, 0.15, 4), uniform(0, 1, 4)
    habits = np.stack([flat, together, signs, one_bent, pointing, closed, free])
    habit = random.choice(len(habits), count, p=[0.14, 0.21, 0.17, 0.17, 0.15, 0.06, 0.1])
    curl = habits[habit, np.arange(count)] + random.normal(0, 0.05, (count, 4))
    curl[:, 2] += uniform(0, 0.3) * (curl[:, [1, 3]].mean(axis=1) - curl[:, 2])  # shared tendons
    curl = np.clip(curl, 0, 1)

    # A finger can bend mostly at the knuckle, or mostly beyond it, as in a claw.
    claw = (random.normal(0, 0.3, (count, 1)) + random.normal(0, 0.12, (count, 4))) * curl**0.5
    angles = np.empty((count, 5, 4))
    fan = uniform(0, 1, 1) * (20, 4, -8, -24) + (-4, -1, 2, 3) + random.normal(0, 3, (count, 4))
    angles[:, 1:, 0] = (fan + random.normal(0, 3, (count, 1))) * (1 - 0.8 * curl)
    angles[:, 1:, 1] = 85 * (curl - np.maximum(claw, -0.3)) + random.normal(0, 7, (count, 1))
    angles[:, 1:, 2] = 105 * (curl + 0.7 * claw) + random.normal(2, 4, (count, 4))
    angles[:, 1:, 3] = angles[:, 1:, 2] * uniform(0.35, 0.8, 1) + random.normal(0, 5, (count, 4))
    angles[:, 0] = _thumbs(shape, angles, curl, random)
    return np.asarray(np.clip(angles, LOWER_LIMITS, UPPER_LIMITS))


def _thumbs(shape: Shape, angles: F64, curl: F64, random: np.random.Generator) -> F64:
    """Free, or resting on the tip or the middle of a bent finger."""
    count = len(angles)
    rows = np.arange(count)
    tries = random.uniform(LOWER_LIMITS[0], UPPER_LIMITS[0], (THUMB_TRIES, count, 4))
    tries[..., 2:] *= random.uniform(0.3, 1, (THUMB_TRIES, count, 1))
    is_relaxed = random.random(count) < 0.65
    tries[0, is_relaxed] = random.normal((40, 20, 6, 4), (13, 11, 11, 16), (count, 4))[is_relaxed]
    finger = np.argmax(curl + random.uniform(0, 0.4, (count, 4)) * (1.5, 1, 0.7, 0.5), axis=1)
    touched = 8 + 4 * finger - (curl[rows, finger] > 0.75)
    gaps = []
    for thumb in tries:
        joints = articulate(shape, np.concatenate([thumb[:, None], angles[:, 1:]], axis=1))
        gaps.append(
            np.abs(np.linalg.norm(joints[:, THUMB_TIP] - joints[rows, touched], axis=1) - 14)
        )
    touches = (curl.max(axis=1) > 0.3) & (random.random(count) < 0.5)
    return np.asarray(tries[np.where(touches, np.argmin(gaps, axis=0), 0), rows])

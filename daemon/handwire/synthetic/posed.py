"""One generated right hand that faces the camera, and goes through poses at known times."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from handwire.synthetic.hand import Shape, articulate, flesh, forearm, orientation, placed
from handwire.synthetic.scene import ELBOW_MM, OPEN_DEG, DemoScene
from handwire_kernels.arrays import F64

# Degrees for each digit, as `articulate` takes them.
THUMB_OUT, THUMB_IN, CURLED = [60, 10, 0, 0], [5, 42, 30, 30], [0, 80, 100, 60]
RELAXED = [[35, 25, 15, 15], *[[0, 35, 45, 25]] * 4]
PINCHING = [[35, 45, 15, 15], [8, 50, 45, 20], *OPEN_DEG[2:]]
GESTURES = {
    "open_palm": [THUMB_OUT, *OPEN_DEG[1:]],
    "victory": [THUMB_IN, *OPEN_DEG[1:3], CURLED, CURLED],
    "point": [THUMB_IN, OPEN_DEG[1], CURLED, CURLED, CURLED],
    "fist": [[15, 35, 40, 50], *[CURLED] * 4],
}


class Key(NamedTuple):
    """How the hand is at one time. It moves evenly from one key to the next."""

    time_s: float
    angles_deg: ArrayLike
    wrist_mm: tuple[float, float, float] = (30, 90, 450)


class PosedScene(DemoScene):
    def __init__(self, keys: Sequence[Key]) -> None:
        super().__init__()
        self._times_s = [key.time_s for key in keys]
        self._values = np.array([[*np.ravel(key.angles_deg), *key.wrist_mm] for key in keys])

    def hands(self, time_s: float) -> tuple[F64, F64]:
        values = np.array([[np.interp(time_s, self._times_s, each) for each in self._values.T]])
        shape, wrist_mm = Shape.average(1), values[:, 20:]
        joints = articulate(shape, values[:, :20].reshape(1, 5, 4))
        capsules = np.concatenate([flesh(shape, joints), forearm(shape, ELBOW_MM)], axis=1)
        rotation = orientation(np.array([[0.1 * time_s, -1, 0.1]]), np.array([[0.2, 0, -1.0]]))
        return placed(joints, rotation, wrist_mm), placed(capsules, rotation, wrist_mm)

"""The demo: a wearer's two hands moving over a desk, with exact truth."""

from dataclasses import dataclass

import cv2
import numpy as np

from handwire.synthetic.hand import Shape, articulate, flesh, forearm, orientation, placed
from handwire.synthetic.render import draw_capsules, shade
from handwire_kernels.arrays import F64, U8, U16

WIDTH, HEIGHT = 640, 360
CAMERA = (380.0, 380.0, 319.5, 179.5)
SKIN_BGR = (118, 146, 204)
OPEN_DEG = np.array([[48, 15, 5, 5], [14, 5, 8, 4], [1, 5, 8, 4], [-10, 5, 8, 4], [-24, 5, 8, 4]])
CLOSED_DEG = np.array(
    [[28, 42, 20, 25], [3, 45, 50, 30], [0, 45, 60, 35], [-3, 45, 60, 35], [-8, 45, 55, 35]]
)
DESK_MM = 1 / np.linspace([1 / 900], [1 / 620], HEIGHT)  # for each row
ELBOW_MM = np.array([-25.0, -255.0, 25.0])


class DemoScene:
    def __init__(self) -> None:
        self._desk = _desk()

    def hands(self, time_s: float) -> tuple[F64, F64]:
        """Return joints and capsules in the camera's millimetres: the left hand, then the right."""
        phase = time_s + np.array([1.3, 0.0])
        closing = (0.5 - 0.5 * np.cos(1.7 * phase))[:, None, None]
        shape = Shape.average(2)
        joints = articulate(shape, OPEN_DEG + closing * (CLOSED_DEG - OPEN_DEG))
        capsules = np.concatenate([flesh(shape, joints), forearm(shape, ELBOW_MM)], axis=1)
        sway = np.sin(phase[:, None] * (0.9, 0.7, 0.5))
        rotation = orientation((-0.25, -1, 0.45) + 0.12 * sway, (-0.3, 0.4, 1) + 0.25 * sway)
        wrist_mm = (155, 75, 430) + sway * (28, 25, 30)
        joints, capsules = placed(joints, rotation, wrist_mm), placed(capsules, rotation, wrist_mm)
        joints[0, ..., 0] *= -1
        capsules[0, ..., 0] *= -1
        return joints, capsules

    def render(
        self, time_s: float, skin_bgr: tuple[int, int, int] = SKIN_BGR
    ) -> tuple[U8, U16, U8]:
        """Return a BGR frame, its depth in mm, and its labels."""
        depth_mm = np.repeat(DESK_MM.astype(np.float32), WIDTH, axis=1)
        labels = np.zeros((HEIGHT, WIDTH), np.uint8)
        for label, capsules in enumerate(self.hands(time_s)[1], start=1):
            draw_capsules(capsules, label, CAMERA, depth_mm, labels)
        bgr = self._desk.copy()
        shade(depth_mm, labels, np.array([skin_bgr] * 3, float), CAMERA[0], bgr)
        return bgr, np.rint(depth_mm).astype(np.uint16), labels

    def color(self, time_s: float, skin_bgr: tuple[int, int, int] = SKIN_BGR) -> tuple[U8, U8]:
        bgr, _, labels = self.render(time_s, skin_bgr)
        return bgr, labels


@dataclass(frozen=True)
class GeneratedExample:
    time_s: float
    skin_bgr: tuple[int, int, int] = SKIN_BGR

    @property
    def name(self) -> str:
        return f"generated at {self.time_s:g} s"

    def load(self) -> tuple[U8, U8]:
        return DemoScene().color(self.time_s, self.skin_bgr)


def _desk() -> U8:
    desk = np.full((HEIGHT, WIDTH, 3), (92, 80, 66), np.uint8)
    cv2.rectangle(desk, (170, 60), (470, 270), (70, 104, 48), cv2.FILLED)
    for x in range(170, 471, 30):
        cv2.line(desk, (x, 60), (x, 270), (104, 140, 84))
    for y in range(60, 271, 30):
        cv2.line(desk, (170, y), (470, y), (104, 140, 84))
    cv2.circle(desk, (560, 80), 38, (226, 222, 216), cv2.FILLED, cv2.LINE_AA)
    cv2.circle(desk, (560, 80), 30, (34, 36, 40), cv2.FILLED, cv2.LINE_AA)
    cv2.putText(desk, "generated scene", (12, 26), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (235, 235, 235))
    grain = np.random.default_rng(0).normal(0, 2.5, desk.shape)
    return np.asarray(np.clip(desk + grain, 0, 255), np.uint8)

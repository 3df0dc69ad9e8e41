"""The procedural hand in any pose and from any side, which the footage is short of."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from handwire.estimators.joints.lifting import POINT_DEPTH_GAIN
from handwire.support.camera import to_pixels
from handwire.synthetic.arms import lit
from handwire.synthetic.gestures import random_angles
from handwire.synthetic.hand import Shape, articulate, flesh, forearm, placed
from handwire.synthetic.render import FAR_MM, draw_capsules, shade
from handwire.training.joints.examples import Example
from handwire_kernels.arrays import U8

SIDE = 288
DOUBT = 0.04  # its joints are exact, but not quite where the teachers put a real hand's


def rendered_hands(count: int, backgrounds: Sequence[U8], seed: int = 0) -> list[Example]:
    """Return pictures of one right hand each, in front of pictures that have none."""
    random = np.random.default_rng(seed)
    return [
        _example(backgrounds[int(random.integers(len(backgrounds)))], random) for _ in range(count)
    ]


def _example(background: U8, random: np.random.Generator) -> Example:
    shape = Shape.varied(random.uniform(0.85, 1.05, 1), random)
    pose = articulate(shape, random_angles(shape, random))
    rotation = Rotation.from_quat(random.normal(size=4)).as_matrix()[None]
    distance_mm = random.uniform(350, 800)
    wrist = (0, 0, distance_mm) - (pose @ rotation[0].T).mean(axis=1)
    arm = forearm(shape, random.normal((0, -220, 0), (35, 1, 60)))
    capsules = placed(np.concatenate([flesh(shape, pose), arm], axis=1), rotation, wrist)[0]
    joints = placed(pose, rotation, wrist)[0]

    pixel_mm = random.uniform(1.1, 1.7)
    camera = (distance_mm / pixel_mm, distance_mm / pixel_mm, SIDE / 2, SIDE / 2)
    depth_mm, cover = np.full((SIDE, SIDE), FAR_MM, np.float32), np.zeros((SIDE, SIDE), np.uint8)
    draw_capsules(capsules, 1, camera, depth_mm, cover)
    bgr = np.asarray(cv2.resize(background, (SIDE, SIDE)), np.uint8)
    skin = lit(depth_mm, cover > 0, pixel_mm, random)
    cv2.copyTo(skin, cover, bgr)
    if random.random() < 0.35:  # flat light, in which only the outline tells the palm from the back
        shade(
            depth_mm,
            cover,
            np.tile(skin[cover > 0].max(axis=0), (2, 1)).astype(float),
            camera[0],
            bgr,
        )
    depths = (joints[:, 2] - joints[0, 2]) / pixel_mm / POINT_DEPTH_GAIN
    return Example(
        np.asarray(cv2.GaussianBlur(bgr, (0, 0), random.uniform(0.5, 1.1)), np.uint8),
        np.column_stack([to_pixels(joints, camera), depths])[None],
        (joints - joints[5::4].mean(axis=0))[None] / 1000,
        np.zeros(1),
        np.full(1, DOUBT),
        is_complete=True,
    )

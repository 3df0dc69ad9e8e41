"""Colour renders of a wearer's right arm, anywhere that it can reach, and of a bare leg."""

import cv2
import numpy as np

from handwire.synthetic.gestures import random_angles
from handwire.synthetic.hand import Shape, articulate, flesh, forearm, orientation, placed
from handwire.synthetic.render import FAR_MM, draw_capsules
from handwire_kernels.arrays import F32, F64, U8, Bool

PALE_BGR, DARK_BGR = np.array([160, 178, 222]), np.array([38, 52, 84])


def rendered_arm(
    seed: int, variant: int, size: tuple[int, int]
) -> tuple[U8, Bool, F64, F64, float]:
    """Return the picture, its cover, and in pixels the wrist, the elbow and the hand's length.

    Variants of one seed share skin and light.
    """
    looks, random = np.random.default_rng(seed), np.random.default_rng([seed, variant + 1])
    focal = size[0] * looks.uniform(0.42, 0.9)
    camera = (focal, focal, size[0] / 2, size[1] / 2)
    distance = looks.uniform(330, 620)
    target = np.array([random.normal(0.57, 0.15), random.uniform(0.3, 1.05)]) * size
    wrist = np.append((target - camera[2:]) / focal, 1) * distance
    heading = random.normal(-0.45, 0.4) - 1.5 * max(0.5 - target[0] / size[0], 0)
    forwards = np.array([np.sin(heading), -np.cos(heading), random.uniform(0.1, 0.7)])
    forwards /= np.linalg.norm(forwards)

    shape = Shape.varied(looks.uniform(0.85, 1.1, 1), looks)
    joints = articulate(shape, random_angles(shape, random))
    rotation = orientation(
        forwards + random.normal(0, 0.22, (1, 3)), random.normal((-0.6, 0, 0.5), 0.6, (1, 3))
    )
    arm = forearm(shape, -260 * forwards @ rotation[0])
    capsules = placed(np.concatenate([flesh(shape, joints), arm], axis=1), rotation, wrist[None])[0]
    elbow = capsules[-1, 1]
    capsules = np.concatenate([capsules, [[elbow, elbow + np.array([40, 260, -20, 6])]]])

    depth_mm, labels = np.full(size[::-1], FAR_MM, np.float32), np.zeros(size[::-1], np.uint8)
    draw_capsules(capsules, 1, camera, depth_mm, labels)
    cover = labels > 0
    bgr = lit(depth_mm, cover, distance / focal, looks)
    return bgr, cover, target, elbow[:2] / elbow[2] * focal + camera[2:], 185 * focal / distance


def rendered_leg(
    seed: int, size: tuple[int, int], ankle: tuple[int, int], foot_pixels: float
) -> tuple[U8, Bool]:
    """Return the picture and cover of a right foot and its leg, as their owner sees them."""
    random = np.random.default_rng(seed)
    distance, foot_mm = 1400.0, 190.0  # from the ankle to the toes
    focal = foot_pixels * distance / foot_mm
    breadth, toes = random.uniform(0.85, 1.2), []
    for toe in range(5):
        x, y = breadth * (-30 + 17 * toe + 4 * (toe > 0)), -158 + 2.2 * toe**2
        radius = 8.5 if toe else 13
        ball = [x, y, 45, radius + 6]
        toes += [[ball, [1.1 * x, y - 38 + 2 * toe, 55, radius]], [[0.4 * x, -10, 15, 28], ball]]
    foot = np.array(toes)
    angle = random.normal(0.1, 0.3)
    foot[..., :2] = foot[..., :2] @ [
        [np.cos(angle), np.sin(angle)],
        [-np.sin(angle), np.cos(angle)],
    ]
    shin = random.uniform(110, 260)
    knee = [random.normal(0, 15), shin, -350, random.uniform(45, 60)]
    leg = [[[0, 0, 0, 33], knee], [knee, [0, 520, -620, random.uniform(65, 85)]]]
    capsules = np.concatenate([foot, leg]) + np.array([0, 0, distance, 0])
    depth_mm, labels = np.full(size[::-1], FAR_MM, np.float32), np.zeros(size[::-1], np.uint8)
    draw_capsules(capsules, 1, (focal, focal, float(ankle[0]), float(ankle[1])), depth_mm, labels)
    cover = labels > 0
    return lit(depth_mm, cover, distance / focal, random), cover


def lit(depth_mm: F32, cover: Bool, pixel_mm: float, random: np.random.Generator) -> U8:
    """Return a BGR picture of a depth render, as skin of a random tone in random light."""

    def smoothed(values: F32, sigma_mm: float) -> F32:
        """Blur over the arm only, and a little beyond it."""
        window = (int(3 * sigma_mm / pixel_mm) | 1,) * 2
        weights = cv2.blur(cover.astype(np.float32), window)
        return np.asarray(cv2.blur(values * cover, window) / np.maximum(weights, 1e-3))

    surface = smoothed(depth_mm, random.uniform(1.5, 3))
    down, across = np.clip(np.gradient(surface, pixel_mm), -4, 4)
    light = random.normal((0, -0.3, 1), 0.45)
    facing = (across * light[0] + down * light[1] + abs(light[2])) / np.sqrt(
        across**2 + down**2 + 1
    )
    facing = np.clip(facing / np.linalg.norm(light), 0, 1)
    crease = np.clip(1 - (depth_mm - smoothed(depth_mm, 9)) / 22, 0.45, 1)
    ambient = random.uniform(0.3, 0.7)
    shade = (ambient + (1 - ambient) * facing) * crease

    skin = PALE_BGR + (DARK_BGR - PALE_BGR) * random.random() ** 1.3
    height, width = cover.shape
    mottle = sum(
        cv2.resize(
            random.normal(0, 0.035, (height // grain, width // grain, 1)) * (1, 1, 0.6),
            (width, height),
        )
        for grain in (6, 30)
    )
    # Light scattered under the skin makes its shadows red.
    bgr = skin * random.normal(1, 0.03, 3) * shade[..., None] ** (1.15, 1.1, 0.9) * (1 + mottle)
    return np.asarray(
        np.clip(bgr + random.uniform(0, 28) * facing[..., None] ** 12, 0, 255), np.uint8
    )

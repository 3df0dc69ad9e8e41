"""What depth cameras do to a perfect render."""

from functools import cache

import cv2
import numpy as np

from handwire.synthetic.render import FAR_MM
from handwire_kernels.arrays import F32, U8, U16
from handwire_kernels.jit import jit

FIELD_SIDE = 1024
EDGE_MM = 25.0
STEREO_RANGE_MM = 3000.0


def sense(
    depth_mm: F32, labels: U8, distance_mm: float, focal: float, random: np.random.Generator
) -> U16:
    """Return a random camera's reading, with sharp edges. The hands are `distance_mm` away."""
    pixel_mm = distance_mm / focal
    fine, medium, coarse = _noise(depth_mm, random)
    style = random.random(10)
    if style[0] < 0.3 and pixel_mm < 2.6:  # some cameras fatten what is near
        depth_mm = np.asarray(cv2.erode(depth_mm, np.ones((2, 2), np.uint8)), np.float32)
    if style[8] < 0.4 and pixel_mm < 3.5:  # filtering, and flesh, fill narrow gaps and creases
        gap = np.ones((3, 3), np.uint8)
        depth_mm = np.asarray(cv2.morphologyEx(depth_mm, cv2.MORPH_OPEN, gap), np.float32)
    return _read(
        depth_mm,
        labels,
        fine,
        medium,
        coarse,
        noise_mm=0.3 + 3 * style[1] ** 2,
        ripple_mm=2.5 * style[2] ** 2,
        ragged=min(0.6 * style[3], 1.2 / pixel_mm),
        edge_loss=style[4] * 5 - 3 - 0.3 * pixel_mm,
        smear=max(0.0, 2 * style[5] - 0.5),
        blur=round(min(9 * style[9] / pixel_mm, 3)),
        background_loss=style[6] ** 2 * 4.5 - 4,
        range_mm=FAR_MM - 1 if style[7] < 0.6 else 700 + 4000 * (style[7] - 0.6),
    )


def sense_by_stereo(
    depth_mm: F32, labels: U8, distance_mm: float, focal: float, random: np.random.Generator
) -> U16:
    """Return a random stereo camera's reading.

    It matches patches, so fingers melt into each other and into a desk. It has holes where skin
    shows no pattern, and where only one of its two eyes sees.
    """
    pixel_mm = distance_mm / focal
    fine, medium, coarse = _noise(depth_mm, random)
    style = random.random(9)
    patch_mm = (2 + 5.5 * style[0]) * min(max(distance_mm / 650, 0.6), 1.3)
    gap = np.ones((max(round(2.2 * patch_mm * style[1] / pixel_mm), 1) | 1,) * 2, np.uint8)
    filled = cv2.morphologyEx(np.minimum(depth_mm, STEREO_RANGE_MM), cv2.MORPH_OPEN, gap)
    if random.random() * pixel_mm < 1.3:  # a patch at an edge takes the nearer surface's depth
        filled = cv2.erode(filled, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    # Two small passes blur as widely as a large one, in less time.
    smooth, sigma = filled, 0.75 * patch_mm / pixel_mm
    for _ in range(2):
        smooth = cv2.bilateralFilter(smooth, -1, 12 + 40 * style[2], sigma)
    reading = _read(
        np.asarray(smooth + coarse * float(3 * style[3] * distance_mm / 650), np.float32),
        labels,
        fine,
        medium,
        coarse,
        noise_mm=0.3 + 0.5 * style[4],
        ripple_mm=0.3 + 1.7 * style[4],
        ragged=min(0.9 * style[5], 1.8 / pixel_mm),
        edge_loss=style[6] * 2.5 - 1.5,
        smear=0.7 * style[2],
        blur=0,
        background_loss=-3.0,
        range_mm=STEREO_RANGE_MM - 300,
    )
    # A dark sleeve or a watch reads worse than skin.
    blotches = 0.75 * medium[::-1, ::-1] + 0.65 * coarse[::-1, ::-1]
    floors = np.array([4, 4.5 - 2.7 * style[7], 4.5 - 2.7 * style[7], 4 - 3.5 * style[8] ** 2])
    reading[blotches > floors.astype(np.float32)[labels]] = 0
    either_way = slice(None, None, int(random.choice([-1, 1])))
    _cast_shadows(depth_mm[:, either_way], focal * random.uniform(10, 60), reading[:, either_way])
    return reading


@jit
def _cast_shadows(depth_mm: F32, disparity_mm: float, reading: U16) -> None:
    """Blank what the second eye cannot see. `disparity_mm` is the baseline times the focal."""
    for row in range(depth_mm.shape[0]):
        reached = -np.inf
        for column in range(depth_mm.shape[1]):
            seen_at = column + disparity_mm / depth_mm[row, column]
            if seen_at < reached - 0.5:
                reading[row, column] = 0
            reached = max(reached, seen_at)


def _noise(image: F32, random: np.random.Generator) -> list[F32]:
    """Return a random window of each noise field, of the image's size."""
    height, width = image.shape
    corners = random.integers(0, FIELD_SIDE - max(height, width), (3, 2))
    return [
        field[top : top + height, left : left + width]
        for field, (top, left) in zip(_noise_fields(), corners, strict=True)
    ]


@cache
def _noise_fields() -> list[F32]:
    """Return three fields of unit noise, with fine, medium and coarse grain."""
    random = np.random.default_rng(0)
    fields = []
    for grain in (0.3, 2.0, 7.0):
        white = random.standard_normal((FIELD_SIDE, FIELD_SIDE), np.float32)
        field = np.asarray(cv2.GaussianBlur(white, (0, 0), grain), np.float32)
        fields.append(field / field.std())
    return fields


@jit
def _read(
    depth_mm: F32,
    labels: U8,
    fine: F32,
    medium: F32,
    coarse: F32,
    noise_mm: float,
    ripple_mm: float,
    ragged: float,
    edge_loss: float,
    smear: float,
    blur: int,
    background_loss: float,
    range_mm: float,
) -> U16:
    height, width = depth_mm.shape
    reading = np.zeros((height, width), np.uint16)
    for row in range(height):
        for column in range(width):
            y = min(max(int(row + 0.5 + ragged * medium[row, width - 1 - column]), 1), height - 2)
            x = min(
                max(int(column + 0.5 + ragged * medium[height - 1 - row, column]), 1), width - 2
            )
            depth = depth_mm[y, x]
            grain, ripple = fine[row, column], medium[row, column]
            if depth >= FAR_MM:
                continue
            if not labels[y, x] and (
                coarse[row, column] + 0.3 * ripple + 0.15 * grain < background_loss
                or depth + 40 * coarse[row, column] + 15 * grain > range_mm
            ):
                continue
            behind = max(
                depth_mm[y - 1, x], depth_mm[y + 1, x], depth_mm[y, x - 1], depth_mm[y, x + 1]
            )
            is_edge = behind > depth + EDGE_MM
            if labels[y, x] and blur <= min(x, y, width - 1 - x, height - 1 - y):
                # Skin rounds off the creases between capsules, and optics do so again.
                around = (
                    depth_mm[y - blur, x],
                    depth_mm[y + blur, x],
                    depth_mm[y, x - blur],
                    depth_mm[y, x + blur],
                )
                pull = 0.0
                for other in around:
                    pull += other - depth if abs(other - depth) < EDGE_MM else 0.0
                depth += pull / 5
            if is_edge:
                if 0.6 * grain + 0.8 * ripple < edge_loss:
                    continue
                depth += (
                    smear * abs(ripple + grain) * 0.25 * min(behind - depth, 60.0)
                )  # mixed pixels
            reading[row, column] = depth + noise_mm * grain + ripple_mm * ripple + 0.5
    return reading

"""Pictures of results, for people to look at."""

from collections.abc import Sequence

import cv2
import numpy as np

from handwire.datasets.masks import UNSIDED
from handwire.exports.drawing import SIDE_BGR, WHITE
from handwire_kernels.arrays import U8

LABEL_BGR = {1: SIDE_BGR["left"], 2: SIDE_BGR["right"], UNSIDED: (115, 158, 0)}
TILE_SIZE = (480, 300)
WORST_FRAMES = 9


def overlay(bgr: U8, predicted: U8, labels: U8 | None = None) -> U8:
    """Draw the prediction as a tint, and the truth as outlines."""
    picture = bgr.copy()
    for value, color in LABEL_BGR.items():
        picture[predicted == value] = (bgr[predicted == value] + np.array(color)) // 2
        if labels is not None:
            outlines, _ = cv2.findContours(
                (labels == value).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
            )
            cv2.drawContours(picture, outlines, -1, color, max(1, bgr.shape[1] // 320))
    return picture


def contact_sheet(pictures: Sequence[tuple[U8, str]], columns: int = 3) -> U8:
    """Lay pictures out in a grid, with their captions."""
    width, height = TILE_SIZE
    columns = min(columns, len(pictures))
    sheet = np.zeros((-(-len(pictures) // columns) * height, columns * width, 3), np.uint8)
    for index, (picture, caption) in enumerate(pictures):
        scale = min(width / picture.shape[1], (height - 24) / picture.shape[0])
        size = (max(1, int(picture.shape[1] * scale)), max(1, int(picture.shape[0] * scale)))
        top, left = index // columns * height + 24, index % columns * width
        tile = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
        sheet[top : top + size[1], left : left + size[0]] = tile
        cv2.putText(sheet, caption[:56], (left + 4, top - 7), cv2.FONT_HERSHEY_SIMPLEX, 0.45, WHITE)
    return sheet

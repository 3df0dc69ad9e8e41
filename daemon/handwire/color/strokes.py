"""From a few rough strokes to a whole mask."""

from pathlib import Path

import cv2
import numpy as np

from handwire.color.segmenter import shrink
from handwire.errors import about, require
from handwire.images import open_image
from handwire.result import MASK_VALUES
from handwire_kernels.arrays import U8, Array

BACKGROUND = 3  # among strokes, where 0 is unmarked, 1 left and 2 right
STROKE_OF_CHANNEL = np.array(
    [MASK_VALUES["left"], BACKGROUND, MASK_VALUES["right"]], np.uint8
)  # BGR
VIVID = 90  # by which a stroke's channel exceeds the other two
CHANGED = 40  # by which it differs from the frame, which may show beneath
WORKING_WIDTH = 320
BRUSH_SHARE = 0.04  # of the width: this near a hand's stroke is probably hand too


def read_strokes(path: Path, bgr: U8) -> U8:
    """Blue is left, red right and green background, over the frame, black, white or nothing."""
    image = open_image(path)
    with about(path):
        require(
            image.size == bgr.shape[1::-1],
            f"the strokes are {image.width}x{image.height} "
            f"but the frame is {bgr.shape[1]}x{bgr.shape[0]}",
        )
        rgba = np.asarray(image.convert("RGBA")).astype(np.int16)
        painted = rgba[..., 2::-1]
        if painted.max() <= BACKGROUND:  # the strokes' numbers themselves
            strokes = painted[..., 0].astype(np.uint8)
        else:
            ranked = np.sort(painted, axis=2)
            is_stroke = (ranked[..., 2] - ranked[..., 1] >= VIVID) & (rgba[..., 3] > 127)
            is_stroke &= np.abs(painted - bgr).max(axis=2) >= CHANGED
            strokes = STROKE_OF_CHANNEL[painted.argmax(axis=2)] * is_stroke
        require(
            np.isin(strokes, list(MASK_VALUES.values())).any() and (strokes == BACKGROUND).any(),
            "paint a hand (blue for the left, red for the right) and some background (green)",
        )
    return strokes


def fill_strokes(bgr: U8, strokes: U8, guess: U8) -> U8:
    """Labels for the whole frame, by GrabCut. `guess` is where a model thinks that hands are."""
    small = shrink(bgr, WORKING_WIDTH)
    size = small.shape[1::-1]

    def shrunk(mask: Array) -> U8:
        """Thin strokes survive."""
        return np.asarray(
            cv2.resize(mask * np.uint8(255), size, interpolation=cv2.INTER_AREA) > 0, np.uint8
        )

    marked = {value: shrunk(strokes == value) for value in MASK_VALUES.values()}
    distances = np.stack(
        [cv2.distanceTransform(1 - each, cv2.DIST_L2, 3) for each in marked.values()]
    )
    is_marked = distances.min(axis=0) == 0
    state = np.full(size[::-1], cv2.GC_PR_BGD, np.uint8)
    state[(distances.min(axis=0) < BRUSH_SHARE * size[0]) | (shrunk(guess > 0) > 0)] = cv2.GC_PR_FGD
    state[shrunk(strokes == BACKGROUND) > 0] = cv2.GC_BGD
    state[is_marked] = cv2.GC_FGD
    require((state & 1 == 0).sum() > 5, "the hand strokes leave no background")
    cv2.setRNGSeed(0)
    cv2.grabCut(
        small, state, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), 3, cv2.GC_INIT_WITH_MASK
    )

    _, pieces = cv2.connectedComponents(state & 1)
    labels = np.isin(pieces, pieces[is_marked]) * (1 + distances.argmin(axis=0))
    whole = cv2.resize(
        labels.astype(np.uint8), bgr.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT
    )
    return np.asarray(whole, np.uint8)

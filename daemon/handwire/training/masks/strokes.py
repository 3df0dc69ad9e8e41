"""From a few rough strokes to a whole mask."""

from pathlib import Path

import cv2
import numpy as np

from handwire.errors import about, require
from handwire.estimators.forests.segmenter import shrink
from handwire.result import MASK_VALUES
from handwire.support.images import open_image
from handwire_kernels.arrays import F32, U8, Array, Bool

BACKGROUND = 3  # among strokes, where 0 is unmarked, 1 left and 2 right
STROKE_OF_CHANNEL = np.array(
    [MASK_VALUES["left"], BACKGROUND, MASK_VALUES["right"]], np.uint8
)  # BGR
VIVID = 90  # by which a stroke's channel exceeds the other two
CHANGED = 40  # by which it differs from the frame, which may show beneath
WORKING_WIDTH = 320
# Distances at the working width, in pixels.
SLIP = 5  # a stroke that strays this far over an edge is a slip, not a correction
BRUSH = 5  # this near a stroke is probably the same thing
MAX_CORRECTION = 45  # from the stroke that asks for it
MIN_SHARE_OF_STROKES = 0.2  # on one hand, for its second side to be meant


def read_strokes(path: Path, bgr: U8) -> U8:
    """Read strokes of blue (left), red (right) and green (background).

    They may be painted over the frame, over black or white, or on a transparent layer.
    """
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
    """Return labels for the whole frame: a model's `guess`, corrected where strokes contradict it.

    GrabCut redraws only the surroundings of such strokes. It knows colour alone, so where the
    model agrees with the strokes, the model's outlines are far better.
    """
    small = shrink(bgr, WORKING_WIDTH)

    def shrunk(mask: Array) -> Bool:
        """Shrink the strokes without losing thin ones."""
        return (
            cv2.resize(mask * np.uint8(255), small.shape[1::-1], interpolation=cv2.INTER_AREA) > 0
        )

    def enlarged(mask: Bool) -> Bool:
        return cv2.resize(mask * np.uint8(255), bgr.shape[1::-1]) > 127

    on_hand, on_background = shrunk(strokes % BACKGROUND > 0), shrunk(strokes == BACKGROUND)
    guessed = shrunk(guess > 0)
    missed = _surroundings(on_hand, _distance_to(guessed))
    mistaken = _surroundings(on_background, _distance_to(~guessed))
    is_hand = guess > 0
    if missed.any() or mistaken.any():
        state = np.where(guessed, cv2.GC_PR_FGD, cv2.GC_PR_BGD).astype(np.uint8)
        state[mistaken & (_distance_to(on_background) < BRUSH)] = cv2.GC_PR_BGD
        state[missed & (_distance_to(on_hand) < BRUSH)] = cv2.GC_PR_FGD
        state[on_background | ~(guessed | missed)] = cv2.GC_BGD
        state[on_hand] = cv2.GC_FGD
        cut = _grab_cut(small, state)
        _, pieces = cv2.connectedComponents(cut.view(np.uint8))
        is_hand |= enlarged(missed & np.isin(pieces, pieces[on_hand]))
        is_hand &= ~enlarged(mistaken & ~cut)
    return _with_sides(is_hand, strokes, guess)


def _distance_to(mask: Bool) -> F32:
    return np.asarray(cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3), np.float32)


def _surroundings(stroked: Bool, error: F32) -> Bool:
    """Return the area to redraw around strokes. It grows with how far off the guess is there."""
    area = np.zeros(stroked.shape, np.uint8)
    for y, x in np.argwhere(stroked & (error > SLIP)).tolist():
        cv2.circle(area, (x, y), round(min(2 * float(error[y, x]), MAX_CORRECTION)), (1,), -1)
    return area > 0


def _grab_cut(bgr: U8, state: U8) -> Bool:
    require((state & 1 == 0).sum() > 5, "the hand strokes leave no background")
    cv2.setRNGSeed(0)
    colors = np.zeros((1, 65)), np.zeros((1, 65))
    cv2.grabCut(bgr, state, (0, 0, 0, 0), *colors, 3, cv2.GC_INIT_WITH_MASK)
    return state & 1 > 0


def _with_sides(is_hand: Bool, strokes: U8, guess: U8) -> U8:
    """Label the hand pixels. A guessed hand takes the side painted on it, or keeps its own."""
    sides = list(MASK_VALUES.values())
    nearest = 1 + np.argmin([_distance_to(strokes == side) for side in sides], axis=0)
    labels = nearest.astype(np.uint8)
    for guessed_side in sides:
        hand = guess == guessed_side
        painted = np.bincount(strokes[hand], minlength=BACKGROUND)[sides]
        if not painted.any() and not (strokes == guessed_side).any():
            labels[hand] = guessed_side
        elif not painted.any():  # that side is painted elsewhere, so this is not a hand of it
            labels[hand] = 0 if all((strokes == side).any() for side in sides) else 3 - guessed_side
        elif painted.min() < MIN_SHARE_OF_STROKES * painted.sum():
            labels[hand] = sides[painted.argmax()]
    return np.asarray(labels * is_hand, np.uint8)

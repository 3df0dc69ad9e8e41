"""What correct strokes do to calibration, on each kitchen clip with the model of its fold."""

import re

import cv2
import numpy as np
import typer

from color_accuracy import by_video, counts, f1, fold_models
from common import data_folder, table
from handwire import Frame, open_source
from handwire.training.masks.calibration import ModelLabelled, calibrate, spread_over
from handwire.training.masks.strokes import BACKGROUND

BRUSH = 7  # pixels
GLOVES_BGR = [(200, 110, 40), (35, 35, 35), (235, 235, 235), (40, 210, 230)]


def correct_strokes(labels, random):
    """One stroke down the middle of each arm, and three straight ones on the background."""
    strokes = np.zeros_like(labels)
    for value in (1, 2):
        depth = cv2.distanceTransform((labels == value).view(np.uint8), cv2.DIST_L2, 3)
        points = np.argwhere(depth > max(BRUSH, depth.max() / 4))[:, ::-1]
        if len(points) > 50:
            along = points @ np.linalg.eigh(np.cov(points.T))[1][:, 1]
            slices = np.array_split(points[along.argsort()], 8)
            spine = np.array([part[depth[part[:, 1], part[:, 0]].argmax()] for part in slices])
            line = cv2.polylines(np.zeros_like(labels), [spine.astype(np.int32)], False, 1, BRUSH)
            strokes[(line > 0) & (labels == value)] = value
    near_hands = cv2.dilate((labels > 0).view(np.uint8), np.ones((21, 21), np.uint8))
    while np.count_nonzero(strokes == BACKGROUND) < 3 * BRUSH * 130:
        start = random.uniform(0, 1, 2) * labels.shape[::-1]
        turn = random.uniform(0, 2 * np.pi)
        ends = np.int32([start, start + 150 * np.array([np.cos(turn), np.sin(turn)])])
        line = cv2.polylines(np.zeros_like(labels), [ends], False, 1, BRUSH)
        if not (line & near_hands).any():
            strokes[line > 0] = BACKGROUND
    return strokes


def gloved(example, color):
    bgr, labels = example.load()
    grey = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    shading = (grey / max(np.median(grey[labels > 0]), 1))[..., None] ** 0.6
    glove = np.clip(shading * color, 0, 255).astype(np.uint8)
    return ModelLabelled(example.name, np.where(labels[..., None] > 0, glove, bgr), labels)


def main(gloves: bool = False, early: bool = False, only: str = ""):
    """Learns from frames 0 to 60, and scores the later ones (or, for development, 30 and 60)."""
    bases, rows, totals = fold_models(), [], []
    for index, (clip, examples) in enumerate(by_video("kitchen", len("_000000")).items()):
        if clip not in bases or not re.search(only, clip):
            continue
        if gloves:
            examples = [gloved(each, GLOVES_BGR[index % len(GLOVES_BGR)]) for each in examples]
            frames = [Frame(each.load()[0], index=i) for i, each in enumerate(examples[:3])]
        else:
            frames = spread_over(
                open_source(data_folder() / f"kitchen/clips/{clip}.mp4").frames(), 2
            )
        bgr, labels = examples[0].load()
        strokes = correct_strokes(labels, np.random.default_rng(index))
        painted = calibrate(frames[1:], bases[clip], (bgr, strokes))
        scored = examples[1:3] if early else examples[3:]
        totals.append([counts(model, scored) for model in (bases[clip], painted)])
        before, after = (f1([each]) for each in totals[-1])
        rows.append((clip, before, after, after - before))
    before, after = map(f1, zip(*totals, strict=True))
    table(
        ["Left/right F1", "Before", "After", "Change"],
        [*rows, ("All", before, after, after - before)],
    )


if __name__ == "__main__":
    typer.run(main)

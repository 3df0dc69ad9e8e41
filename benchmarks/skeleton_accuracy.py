"""3D hands at work: colour and depth on `grasp/`, a still hand's steps, and bones' lengths."""

from dataclasses import replace
from itertools import islice

import numpy as np
import typer

from common import data_folder, table
from handwire import Tracker, open_source
from handwire.estimators.anatomy import BONES

CVAR_CAMERA = (224.5, 230.5, 160, 120)
app = typer.Typer(add_completion=False)


@app.command()
def grasp():
    """One right hand lifts a block. The errors are those of the visible joints."""
    rows = []
    for name, dropped in [("Both", {}), ("Depth", {"color": None}), ("Colour", {"depth_mm": None})]:
        errors_mm, sides, frames, skeletons = [], [], 0, 0
        for view in sorted((data_folder() / "grasp").iterdir()):
            labels = np.load(view / "labels.npz")
            camera = labels["K"][[0, 1, 0, 1], [0, 1, 2, 2]].tolist()
            with Tracker(backend="cpu") as tracker:
                for frame in open_source(view, fps=15, intrinsics=camera).frames():
                    hands = tracker.process(replace(frame, **dropped)).hands
                    hands = [hand for hand in hands if hand.joints is not None]
                    truth, visible = (
                        labels["xyz_mm"][frame.index],
                        (labels["visible"][frame.index] > 0)
                        & np.isfinite(labels["xyz_mm"][frame.index, :, 0]),
                    )
                    misses = [
                        np.linalg.norm(1000 * h.joints - truth, axis=1)[visible] for h in hands
                    ]
                    frames, skeletons = frames + 1, skeletons + bool(hands)
                    sides.append(any(hand.side == "left" for hand in hands))
                    if misses and visible.any():
                        errors_mm.append(min(misses, key=np.median))
        found = sum(np.median(each) < 100 for each in errors_mm) / len(errors_mm)
        median_mm = np.median(np.concatenate(errors_mm))
        rows.append((name, median_mm, skeletons / frames, found, np.mean(sides)))
    table(["grasp", "Median mm", "A skeleton", "Of those, within 100 mm", "A left hand"], rows)


@app.command()
def still(poses: int = 16, frames: int = 60):
    """Frames of CVAR's P4, each repeated with 2 mm of fresh noise."""
    random, steps_mm = np.random.default_rng(0), []
    source = open_source(data_folder() / "cvar/P4", intrinsics=CVAR_CAMERA)
    with Tracker(backend="cpu", intrinsics=CVAR_CAMERA) as tracker:
        for frame in islice(source.frames(), 0, None, source.frame_count // poses):
            tracker.reset()
            noisy = (
                frame.depth_mm + random.normal(0, 2, frame.depth_mm.shape) for _ in range(frames)
            )
            results = [tracker.process(np.uint16(each.round().clip(0))) for each in noisy]
            joints = np.array([result.hands[0].joints for result in results if result.hands])
            steps_mm.append(1000 * np.linalg.norm(np.diff(joints, axis=0), axis=2).max())
    table(["Poses", "Largest step, mm"], [(len(steps_mm), max(steps_mm))])


@app.command()
def bones():
    """Each bone's standard deviation over its mean, along tracks of 30 frames or more."""
    clips = {"cvar/P4": {"fps": 30, "intrinsics": CVAR_CAMERA}, "egodex/insert_remove_2.mp4": {}}
    rows = []
    for name, options in clips.items():
        tracks = {}
        with Tracker(backend="cpu") as tracker:
            for frame in open_source(data_folder() / name, **options).frames():
                for hand in tracker.process(frame).hands:
                    if hand.joints is not None:
                        lengths = np.linalg.norm(np.diff(hand.joints[BONES], axis=1), axis=2)
                        tracks.setdefault(hand.id, []).append(lengths.ravel())
        spreads = [np.std(t, axis=0) / np.mean(t, axis=0) for t in tracks.values() if len(t) >= 30]
        rows.append((name, 100 * np.mean(spreads), 100 * np.max(spreads)))
    table(["Spread of bones' lengths, %", "Mean", "Worst bone"], rows)


if __name__ == "__main__":
    app()

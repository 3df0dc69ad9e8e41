"""3D hands at work: colour and depth on `grasp/`, overlapping hands, stillness, bones and poses."""

from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import typer

from common import data_folder, table
from handwire import Frame, Tracker, open_source
from handwire.datasets.pose import CVAR_CAMERA
from handwire.estimators.anatomy import BONES
from handwire.estimators.grounding import FLESH_M
from handwire.support.camera import moved, to_camera
from handwire.synthetic.rooms import overlapping_pairs

app = typer.Typer(add_completion=False)
FOUND_WITHIN_MM = 100
IMAGES = {"Colour and depth": {}, "Depth": {"color": None}, "Colour": {"depth_mm": None}}


def grasp_views():
    """Yield each view's frames and labels, with NaN for a joint that is not visible."""
    for view in sorted((data_folder() / "grasp").iterdir()):
        labels = dict(np.load(view / "labels.npz"))
        labels["xyz_mm"][labels["visible"] == 0] = np.nan
        camera = labels["K"][[0, 1, 0, 1], [0, 1, 2, 2]].tolist()
        yield list(open_source(view, fps=15, intrinsics=camera).frames()), labels


def cvar_frames(name):
    return open_source(data_folder() / "cvar" / name, fps=30, intrinsics=CVAR_CAMERA).frames()


def egodex_clips():
    for video in sorted((data_folder() / "egodex").glob("*.mp4")):
        labels = np.load(video.with_suffix(".npz"))
        camera = labels["K"][[0, 1, 0, 1], [0, 1, 2, 2]].tolist()
        yield open_source(video, intrinsics=camera), labels


def tracked(tracker, frames):
    """Yield each frame's hands that have joints."""
    tracker.reset()
    for frame in frames:
        yield [hand for hand in tracker.process(frame).hands if hand.joints is not None]


@app.command()
def grasp(model: str | None = None):
    """One right hand lifts a block. The errors are those of the visible joints."""
    views, rows = list(grasp_views()), []

    def medians(misses_mm):
        lengths = np.linalg.norm(misses_mm, axis=2), np.linalg.norm(misses_mm[..., :2], axis=2)
        return [float(np.nanmedian(each)) for each in (*lengths, misses_mm[..., 2])]

    for name, dropped in IMAGES.items():
        misses_mm, expected_mm, lefts, extras = [], [], [], 0
        with Tracker(
            model if "color" in dropped or not dropped else None, backend="cpu"
        ) as tracker:
            for frames, labels in views:
                results = tracked(tracker, (replace(frame, **dropped) for frame in frames))
                for hands, truth in zip(results, labels["xyz_mm"], strict=True):
                    lefts.append(any(hand.side == "left" for hand in hands))
                    extras += len(hands[1:])
                    if hands:
                        hand = min(hands, key=lambda h: np.nansum((1000 * h.joints - truth) ** 2))
                        misses_mm.append(1000 * hand.joints - truth)
                        expected_mm.append(1000 * (hand.error or np.nan))
        errors_mm = np.nanmean(np.linalg.norm(misses_mm, axis=2), axis=1)
        found = 100 * np.sum(errors_mm < FOUND_WITHIN_MM) / len(lefts)
        calibration = np.nansum(expected_mm) / (np.sum(errors_mm[np.isfinite(expected_mm)]) or 1)
        scores = found, 100 * np.mean(lefts), extras, calibration if calibration > 0 else ""
        rows.append((name, *medians(np.array(misses_mm)), *scores))

    misses_mm = []
    for frames, labels in views:
        for frame, pixels, truth in zip(frames, labels["uv"], labels["xyz_mm"], strict=True):
            columns, lines = np.nan_to_num(pixels).round().astype(int).clip(0, (639, 479)).T
            surface = frame.depth_mm[lines, columns]
            depths = np.where(surface, surface + 1000 * FLESH_M, np.nan)
            misses_mm.append(to_camera(np.c_[pixels, depths], frame.intrinsics) - truth)
    rows.append(
        ("The labels' own pixels, 9 mm under the skin", *medians(np.array(misses_mm)), *[""] * 4)
    )
    header = ["Median error, mm", "Across the picture", "Behind the label", "Found, %"]
    table(["`grasp`", *header, "A left hand, %", "Extra hands", "`error` over the real"], rows)


@app.command()
def overlap(pairs: int = 200, model: str | None = None):
    """A generated left and right hand, one partly before the other. Found is within 50 mm."""
    random, camera, size = np.random.default_rng(2024), (300.0, 300.0, 200.0, 160.0), (400, 320)
    outcomes = []

    def scored(hands, room):
        truths = np.array([hand.joints_mm for hand in room.hands])
        errors = [np.linalg.norm(1000 * h.joints.mean(0) - truths.mean(1), axis=1) for h in hands]
        matches = {int(e.argmin()): h for h, e in zip(hands, errors, strict=True) if e.min() < 50}
        sides = [(hand.side == "left") == room.hands[n].is_left for n, hand in matches.items()]
        return len(matches) == 2, len(matches) == 2 and all(sides), not matches

    def approach(room):
        """The second hand slides in from 200 mm farther off, at 0.6 m/s."""
        first, second = room.hands
        centre, seed = second.joints_mm.mean(axis=0), random.integers(1 << 30)
        away = (centre - first.joints_mm.mean(axis=0)) * (1, 1, 0)
        for index, gap_mm in enumerate(range(200, -1, -20)):
            slid = second.centred_at(centre + gap_mm * away / np.linalg.norm(away))
            seen = replace(room, hands=[first, slid])
            depth_mm = seen.render(camera, size, np.random.default_rng(seed))[0]
            yield Frame(None, depth_mm, camera, index, index / 30)

    with Tracker(model, backend="cpu") as tracker:
        for room in islice(overlapping_pairs(camera, size, random), pairs):
            frames = list(approach(room))
            runs = tracked(tracker, frames[-1:]), tracked(tracker, frames)
            outcomes.append([scored(list(run)[-1], room) for run in runs])
    shares = (100 * np.mean(outcomes, axis=0)).tolist()
    rows = [("One frame alone", *shares[0]), ("Followed as they meet", *shares[1])]
    table([f"`overlap`, % of {pairs} pairs", "Both found", "And both sides right", "Neither"], rows)


@app.command()
def still(frames: int = 60, model: str | None = None):
    """Real depth frames, each repeated with 2 mm of fresh noise, and then slid at 0.15 m/s."""
    random, rows = np.random.default_rng(0), []
    sets = {name: list(cvar_frames(name))[::25] for name in ("P4", "P6", "P7")}
    sets["`grasp/`"] = [frame for frames, _ in grasp_views() for frame in frames[10::9]]

    def shown(frame, shifts):
        for index, shift in enumerate(shifts):
            noise = 2 * random.standard_normal(frame.depth_mm.shape, np.float32) + 0.5
            depth_mm = np.where(frame.depth_mm, frame.depth_mm + noise, 0).astype(np.uint16)
            yield Frame(
                None, np.roll(depth_mm, -shift, axis=1), frame.intrinsics, index, index / 30
            )

    def path_of(tracker, frames):
        """Return the joints of the track that is seen most, with NaN where it is missing."""
        results = list(tracked(tracker, frames))
        usual = Counter(hand.id for hands in results for hand in hands).most_common(1)
        first = usual[0][0] if usual else None
        joints = [next((h.joints for h in hands if h.id == first), None) for hands in results]
        return np.array([np.full((21, 3), np.nan) if each is None else each for each in joints])

    with (
        Tracker(model, backend="cpu") as tracker,
        Tracker(model, backend="cpu", smooth=False) as raw,
    ):
        for name, poses in sets.items():
            steps_mm, lags, gaps = [], [], 0
            for frame in poses:
                path = path_of(tracker, shown(frame, [0] * frames))
                if np.isnan(path).all():
                    continue
                steps_mm.append(1000 * np.nanmax(np.linalg.norm(np.diff(path, axis=0), axis=2)))
                gaps += np.isnan(path[:, 0, 0]).sum()
                step = 0.15 / 30 * frame.intrinsics[0] / np.nanmean(path[..., 2])
                slid = list(shown(frame, [round(step * max(n, 0)) for n in range(-10, 16)]))
                trail = (path_of(tracker, slid) - path_of(raw, slid))[15:, :, 0]
                lags.append(trail.mean() / (0.15 / 30))
            rows.append(
                (
                    name,
                    len(steps_mm),
                    np.nanmax(steps_mm),
                    sum(step > 5 for step in steps_mm),
                    gaps,
                    np.nanmedian(lags),
                )
            )
    table(
        [
            "`still`",
            "Poses",
            "Largest step, mm",
            "Poses over 5 mm",
            "Frames lost",
            "Median lag, frames",
        ],
        rows,
    )


@app.command()
def bones():
    """Each bone's standard deviation over its mean, along tracks of 30 frames or more."""
    sets = {
        "CVAR, depth": [cvar_frames(name) for name in ("P4", "P6", "P7")],
        "`grasp/`, colour and depth": [frames for frames, _ in grasp_views()],
        "`egodex/`, colour": [source.frames() for source, _ in egodex_clips()],
    }
    rows = []
    with Tracker(backend="cpu", estimate="joints") as tracker:
        for name, clips in sets.items():
            tracks = {}
            for clip, frames in enumerate(clips):
                for hands in tracked(tracker, frames):
                    for hand in hands:
                        lengths = np.linalg.norm(np.diff(hand.joints[BONES], axis=1), axis=2)
                        tracks.setdefault((clip, hand.id), []).append(lengths.ravel())
            spreads = [np.std(t, 0) / np.mean(t, 0) for t in tracks.values() if len(t) >= 30]
            rows.append((name, len(spreads), 100 * np.mean(spreads), 100 * np.max(spreads)))
    table(["`bones`: spread of a length, %", "Tracks", "Mean", "Worst bone"], rows)


@app.command()
def world():
    """How far each step of the world joints is from the labels' step, on `egodex/`."""
    ways = {"Not smoothed": (False, False), "Smoothed in the camera's space": (True, False)}
    ways["Smoothed in the world"] = (True, True)
    rows = []
    for name, (smooth, gives_poses) in ways.items():
        misses_mm = []
        with Tracker(backend="cpu", estimate="joints", smooth=smooth) as tracker:
            for source, labels in egodex_clips():
                poses, truths = labels["camera_to_world"], labels["xyz_mm"] / 1000
                frames = (
                    replace(frame, camera_to_world=poses[frame.index] if gives_poses else None)
                    for frame in source.frames()
                )
                last = {}
                for hands, pose, truth in zip(tracked(tracker, frames), poses, truths, strict=True):
                    offsets = {
                        hand.id: moved(hand.joints, pose)
                        - moved(truth[int(hand.side == "right")], pose)
                        for hand in hands
                    }
                    for id in offsets.keys() & last.keys():
                        misses_mm.append(1000 * np.linalg.norm(offsets[id] - last[id], axis=1))
                    last = offsets
        rows.append((name, np.median(misses_mm), np.mean(misses_mm)))
    table(["`world`: error of a step, mm", "Median", "Mean"], rows)


if __name__ == "__main__":
    app()

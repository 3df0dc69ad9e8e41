"""Reports on pose models."""

from typing import Any

import cv2
import numpy as np

from handwire.datasets.pose import PoseDataset
from handwire.estimators.depth.skeleton import Skeleton
from handwire.evaluation.pictures import LABEL_BGR, WORST_FRAMES, contact_sheet
from handwire.evaluation.pose_scores import CURVE_MM, PoseScores
from handwire.exports.drawing import shaded
from handwire.support.camera import to_pixels
from handwire_kernels.arrays import U8

CROP_MM = 150  # around the labelled hand
CROP_PIXELS = 400


def score_table(scores: dict[str, Any]) -> str:
    lines = [f"frames            {scores['frames']}", f"hands missed      {scores['missed']}"]
    if scores["side_right"] is not None:
        lines.append(f"extra hands       {scores['extra_hands']}")
        lines.append(f"side right        {scores['side_right']:.1%}")
    lines.append(f"worst joint <= 40 mm in {scores['within_40_mm']:.1%} of frames")
    if scores["mean_error_mm"] is not None:
        errors = scores["joint_errors_mm"]
        lines += [f"mean error        {scores['mean_error_mm']:.2f} mm on {len(errors)} joints", ""]
        lines += [f"{name:<18}{error:.1f}" for name, error in errors.items()]
    return "\n".join(lines)


def curve_picture(scores: PoseScores) -> U8:
    """Return the paper's figure 5."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 4), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.plot(CURVE_MM, 100 * scores.within(CURVE_MM))
    axes.set(
        xlim=(0, CURVE_MM[-1]),
        ylim=(0, 100),
        xlabel="D (mm)",
        ylabel="Frames with all joints within D (%)",
    )
    axes.grid(alpha=0.3)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()  # type: ignore[no-untyped-call]
    return np.asarray(canvas.buffer_rgba())[..., 2::-1].copy()  # type: ignore[no-untyped-call]


def worst_frames(dataset: PoseDataset, scores: PoseScores) -> U8:
    """Draw the worst frames, missed hands first. Labels are blue and results are orange."""
    errors = np.nan_to_num(scores.errors_mm.mean(axis=1), nan=np.inf, posinf=np.inf)
    bones = Skeleton.learn(scores.joint_names, scores.truth_mm.astype(np.float32)).bones
    pictures = []
    for index in np.argsort(-errors)[:WORST_FRAMES].tolist():
        example, centre = dataset.examples[index], scores.truth_mm[index].mean(axis=0)
        zoom = CROP_PIXELS * centre[2] / (2 * CROP_MM * example.camera[0])
        shift = CROP_PIXELS / 2 - zoom * to_pixels(centre, example.camera)
        depth_mm = example.frame().images["depth_mm"]
        crop = cv2.warpAffine(
            depth_mm, np.c_[zoom * np.eye(2), shift], (CROP_PIXELS,) * 2, flags=cv2.INTER_NEAREST
        )
        picture = np.repeat(shaded(np.asarray(crop, np.uint16))[..., None] // 4 * 3, 3, axis=2)
        for pose, color in (
            (scores.truth_mm[index], LABEL_BGR[1]),
            (scores.found_mm[index], LABEL_BGR[2]),
        ):
            if np.isfinite(pose).all():
                points = np.clip(
                    zoom * to_pixels(pose, example.camera) + shift, -9999, 9999
                ).astype(np.int32)
                cv2.polylines(picture, list(points[bones]), False, color, 2, cv2.LINE_AA)
        verdict = f"{errors[index]:.0f} mm" if np.isfinite(errors[index]) else "missed"
        pictures.append((picture, f"{verdict}  {example.name}"))
    return contact_sheet(pictures)

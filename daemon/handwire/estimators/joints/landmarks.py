"""Runs a landmark network on crops, and returns its answers in the frame's coordinates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from handwire.estimators.joints.crops import Crop
from handwire_kernels.arrays import F32, F64, U8
from handwire_kernels.cpu.crops import cut_out

# Takes (n, height, width, 3) RGB, and returns (n, rows, columns, channels) arrays.
RunNetwork = Callable[[U8], Sequence[F32]]


@dataclass(frozen=True)
class Landmarks:
    points: F64  # (21, 3) source pixels; the third is the depth behind the wrist
    shape_m: F64  # (21, 3) around the hand's middle, as seen along the ray through it
    presence: float  # log odds that the crop holds a hand
    leftness: float  # log odds


def read_landmarks(network: RunNetwork, pixels: int, bgr: U8, crop: Crop) -> Landmarks:
    """Return what a network sees in one crop, cut on the CPU, as in training."""
    return in_frame(network(cut_out(bgr, crop.warp(pixels, to_rgb=True))[None]), crop)


def in_frame(outputs: Sequence[F32], crop: Crop) -> Landmarks:
    """Convert a network's answers for a crop to the frame's coordinates."""
    points, shape_m, scores = (output.ravel() for output in outputs[:3])
    return Landmarks(
        crop.to_source(points.reshape(21, 3).astype(float)),
        shape_m.reshape(21, 3) @ crop.axes,
        float(scores[0]),
        float(-scores[1] if crop.mirrored else scores[1]),
    )


def average(views: Sequence[Landmarks], weights: Sequence[float] | F64 | None = None) -> Landmarks:
    """Combine several views of one hand."""
    return Landmarks(
        np.average([view.points for view in views], 0, weights),
        np.average([view.shape_m for view in views], 0, weights),
        float(np.average([view.presence for view in views], 0, weights)),
        float(np.average([view.leftness for view in views], 0, weights)),
    )

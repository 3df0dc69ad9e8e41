"""The arrays that the colour kernels read. Kernels trust them: the caller validates."""

from dataclasses import dataclass

import numpy as np

from handwire_kernels.arrays import F32, I32, U16, U32, Array

# Probabilities and weights are fixed point, so that every kernel gives the same bytes.
CERTAIN = 255 << 8
WEIGHT_SUM = 1 << 16
FUSED_SHIFT = 24  # from probability x weight down to 0..255

# A frame's light is the joint histogram of a grid of its pixels, in OpenCV's 8-bit HSV.
HUE_BINS = 6
SATURATION_BINS = 4
VALUE_BINS = 4
HISTOGRAM_BINS = HUE_BINS * SATURATION_BINS * VALUE_BINS
LIGHT_SAMPLES_ACROSS = 80
LIGHT_SAMPLES_DOWN = 45

# The paper's arrays J, S, C, L and R, interleaved so that a visit is one 8-byte load.
NODE = np.dtype(
    [
        ("channel", "u1"),  # 0 L, 1 a, 2 b
        ("threshold", "u1"),  # equality goes left
        ("value", "<u2"),  # 0..CERTAIN
        ("left", "<u2"),  # counted from the tree's root; 0 marks a leaf
        ("right", "<u2"),
    ]
)


@dataclass(frozen=True)
class Forests:
    """Regression forests on 8-bit Lab, stored flat."""

    nodes: Array  # (nodes,) NODE
    tree_starts: I32  # (trees + 1,) into nodes: the paper's F
    forest_starts: I32  # (forests + 1,) into tree_starts

    def __len__(self) -> int:
        return len(self.forest_starts) - 1


@dataclass(frozen=True)
class ColorTables:
    """The same forests, tabulated.

    A column is a forest's answer for all 256 lightnesses of one chroma. Chromas that no
    threshold separates share it: forest f finds it at `column_of[f, 0, a] + column_of[f, 1, b]`.
    """

    lab_of_bgr: U32  # (2**24,) indexed by b | g << 8 | r << 16; holds L | a << 8 | b << 16
    column_of: I32  # (forests, 2, 256)
    columns: U16  # (columns, 256) 0..CERTAIN


@dataclass(frozen=True)
class ForestPool:
    """Forests, of which each frame takes those trained in the light most like its own."""

    tables: ColorTables
    histograms: F32  # (forests, HISTOGRAM_BINS)
    weights: U32  # one for each forest taken, nearest first; they sum to WEIGHT_SUM

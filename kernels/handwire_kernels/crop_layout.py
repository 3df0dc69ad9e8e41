"""How a square picture for a network is cut from a frame."""

from typing import NamedTuple

from handwire_kernels.arrays import F64

# What lies beyond the frame. The numbers are OpenCV's.
BLACK_BORDER = 0
REPEATED_BORDER = 1


class Warp(NamedTuple):
    """Each sample is bilinear, and each pixel is the rounded mean of its rounded samples."""

    matrix: F64  # (2, 3): from a sample's column and row to the frame's
    pixels: int  # along a side of the picture
    samples: int = 1  # along a side of a pixel: 1 or 2
    border: int = REPEATED_BORDER
    to_rgb: bool = False  # the first and third channels change places

"""What enters the pipeline."""

from dataclasses import dataclass

import numpy as np

from handwire.errors import require
from handwire_kernels.arrays import Array

MAX_SIDE_PIXELS = 8192


@dataclass(frozen=True)
class Frame:
    image: Array  # (h, w, 3) uint8 BGR
    index: int = 0  # in its source
    time_s: float = 0.0
    still: bool = False  # unrelated to the frame before it

    def __post_init__(self) -> None:
        image = self.image
        require(isinstance(image, np.ndarray), f"an image is an array, not {type(image).__name__}")
        if not (image.dtype == np.uint8 and image.ndim == 3 and image.shape[2] == 3):
            require(False, f"an image is (h, w, 3) uint8 BGR, not {image.shape} {image.dtype}")
        check_size(*self.size)

    @property
    def size(self) -> tuple[int, int]:
        """Width, height."""
        return self.image.shape[1], self.image.shape[0]


def check_size(width: int, height: int) -> None:
    require(
        min(width, height) >= 1 and max(width, height) <= MAX_SIDE_PIXELS,
        f"the image is {width}x{height}; each side must be 1 to {MAX_SIDE_PIXELS} pixels",
    )

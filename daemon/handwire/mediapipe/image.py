"""The image that the Tasks API takes."""

from enum import IntEnum
from pathlib import Path
from typing import Self

import numpy as np

from handwire.support.images import open_image, upright_bgr
from handwire_kernels.arrays import U8


class ImageFormat(IntEnum):
    SRGB = 1
    SRGBA = 2


class Image:
    def __init__(self, image_format: ImageFormat, data: U8) -> None:
        self.image_format, self._pixels = ImageFormat(image_format), np.array(data, order="C")
        self.height, self.width = data.shape[:2]
        self.channels = 3 if image_format == ImageFormat.SRGB else 4
        if data.dtype != np.uint8 or data.shape[2:] != (self.channels,):
            raise ValueError(f"{self.image_format.name} is (h, w, {self.channels}) uint8")
        self._pixels.flags.writeable = False

    @classmethod
    def create_from_file(cls, file_name: str) -> Self:
        return cls(ImageFormat.SRGB, upright_bgr(open_image(Path(file_name)))[..., ::-1])

    def is_empty(self) -> bool:
        return not self._pixels.size

    def numpy_view(self) -> U8:
        return self._pixels

"""Reads the masks that labelling tools save."""

import numpy as np
from PIL import Image, ImageOps

from handwire.errors import require
from handwire.support.images import turned_like
from handwire_kernels.arrays import U8, Array

LAST_LABEL = 4  # 1 left, 2 right, 3 and 4 another person's hands
UNSIDED = 255  # a hand in a binary mask
MAX_GREY_SHARE = 0.5  # of the marked pixels; soft edges and JPEG noise stay below it


def labels_for(photo: Image.Image, mask: Image.Image, size: tuple[int, int]) -> U8:
    """`size` is that of the upright photo."""
    upright = ImageOps.exif_transpose(mask)
    if upright.size != size:
        require(
            mask.size == photo.size,
            f"the mask is {upright.width}x{upright.height} but its frame is {size[0]}x{size[1]}",
        )
        upright = turned_like(mask, photo)
    values = mask_values(upright)
    highest = int(values.max())
    if highest <= LAST_LABEL:
        require(
            mask.format != "JPEG" or not highest,
            "JPEG does not keep left and right labels exact; save the mask as PNG",
        )
        return values.astype(np.uint8)
    level = values / (255 if highest <= 255 else 65535)
    greys = np.count_nonzero((level > 0.2) & (level < 0.8))
    require(
        level.max() > 0.5
        and greys <= MAX_GREY_SHARE * np.count_nonzero(level > 0.2)
        and (mask.format == "JPEG" or _has_soft_edges_only(values)),
        "a mask holds 0 background, 1 left and 2 right, or black and white; "
        f"this one holds {', '.join(map(str, np.unique(values)[:6]))}",
    )
    return (level > 0.5) * np.uint8(UNSIDED)


def _has_soft_edges_only(values: Array) -> bool:
    """Tell whether there is no flat area of grey, such as a second class would make."""
    flat = (values[1:-1, 1:-1] == values[:-2, :-2]) & (values[1:-1, 1:-1] == values[2:, 2:])
    flat &= (values[1:-1, 1:-1] == values[:-2, 2:]) & (values[1:-1, 1:-1] == values[2:, :-2])
    found = values[1:-1, 1:-1][flat]
    return bool(np.mean((found > 0) & (found < values.max())) < 1e-3) if found.size else True


def mask_values(mask: Image.Image) -> Array:
    if mask.mode == "P":
        indices = np.asarray(mask)
        shown = np.asarray(mask.convert("RGB"))
        # A grey palette is a compressed grey image; a coloured one names labels by index.
        is_grey = (shown == shown[..., :1]).all()
        return shown[..., 0] if is_grey else indices
    if mask.mode == "1":
        return np.asarray(mask.convert("L"))
    if len(mask.getbands()) == 1:
        return np.asarray(mask)
    pixels = np.asarray(mask.convert("RGBA"))
    spread = np.ptp(pixels[..., :3], axis=2)[pixels[..., 3] > 0]
    require(
        spread.max(initial=0) <= (32 if mask.format == "JPEG" else 0),
        "the mask is in colours, which do not say which hand is which; use 1 left and 2 right",
    )
    return np.where(pixels[..., 3] > 127, pixels[..., 1], 0)

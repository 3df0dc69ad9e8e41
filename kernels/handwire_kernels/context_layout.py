"""The arrays that the context kernels read. Kernels trust them: the caller validates.

The context stage is a small convolutional network. It sees the whole frame, shrunk, and answers
for each *cell* of a grid half as fine. An answer includes how the logit of "hand" varies with
colour within the cell, which places edges at the frame's own resolution.
"""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from handwire_kernels.arrays import F32, U64, Array

INPUT_WIDTH = 256
INPUT_HEIGHT = 144
INPUT_CHANNELS = 4  # blue, green, red, and the colour forests' hint, each from -1 to 1
SAMPLES = 3  # an input pixel is the mean of this many by this many of the frame's
CELLS_ACROSS = 128
CELLS_DOWN = 72
LANES = 16  # a layer's channels are a multiple of it
TILE = 8  # and its width of this
CONVOLUTION_THREADS = 128  # in a block on a GPU
BORDER = 3  # zeros around each map, so that no tap needs a bounds check

# The last layer's channels.
HAND = 0  # logit
SLOPES = 1  # three: its change with blue, green and red, on their scale of -1 to 1
LEFT = 4  # logit, against right
NOT_FOREARM = 5  # logit
ANSWERS = 6
LOGITS = 3  # the answers that leave the kernel: HAND, LEFT and NOT_FOREARM
WORD_BITS = 64
SURE = 3  # where four neighbouring cells agree by this logit, the pixels between are not tested
CONVOLUTION = np.dtype(
    [
        ("source", "<i4"),  # map 0 is the input, and map i + 1 is the output of layer i
        ("channels", "<i4"),
        ("side", "<i4"),  # 1 or 3
        ("stride", "<i4"),
        ("dilation", "<i4"),
        ("added", "<i4"),  # a map of the output's size or half that, enlarged; 0 for none
        ("rectified", "<i4"),
    ]
)
# A layer as the kernels take it. A map is the place of its first pixel, and the length of a row.
STEP = np.dtype(
    [
        (name, "<i4")
        for names in (
            "height width inputs channels side stride dilation rectified halved weights",
            "source source_row target target_row added added_row",
        )
        for name in names.split()
    ]
)


@dataclass(frozen=True)
class ContextNetwork:
    layers: Array  # CONVOLUTION
    weights: F32  # for each layer (channels / LANES, side, side, inputs, LANES), then its biases


@dataclass(frozen=True)
class ContextMaps:
    """What the context stage makes of one frame."""

    logits: F32  # (LOGITS, CELLS_DOWN, CELLS_ACROSS)
    hand_bits: U64  # (h, words_in(w)): a bit a pixel, from the lowest; spare bits are 0


def words_in(width: int) -> int:
    return -(-width // WORD_BITS)


def map_shapes(layers: Array) -> list[tuple[int, int, int]]:
    """Height, width and channels, without the border."""
    shapes = [(INPUT_HEIGHT, INPUT_WIDTH, INPUT_CHANNELS)]
    for source, channels, _, stride, *_ in layers.tolist():
        height, width, _ = shapes[source]
        shapes.append((height // stride, width // stride, channels))
    return shapes


def weight_starts(layers: Array) -> list[int]:
    """One for each layer, then the total."""
    shapes = map_shapes(layers)
    counts = (
        (side * side * shapes[source][2] + 1) * channels
        for source, channels, side, *_ in layers.tolist()
    )
    return [0, *accumulate(counts)]


def plan(layers: Array) -> tuple[Array, int]:
    """The steps, and the floats that all maps take together."""
    shapes, maps, floats = map_shapes(layers), [], 0
    for height, width, channels in shapes:
        row = (width + 2 * BORDER) * channels
        maps.append((floats + BORDER * (row + channels), row))
        floats += -(-row * (height + 2 * BORDER) // LANES) * LANES
    steps = []
    for index, (layer, weights) in enumerate(
        zip(layers.tolist(), weight_starts(layers), strict=False), start=1
    ):
        source, channels, side, stride, dilation, added, rectified = layer
        shape = (*shapes[index][:2], shapes[source][2], channels)
        halved = shapes[added] != shapes[index]
        places = (*maps[source], *maps[index], *(maps[added] if added else (0, 0)))
        steps.append((*shape, side, stride, dilation, rectified, halved, weights, *places))
    return np.array(steps, STEP), floats

"""Proves that a context network keeps the kernels inside their buffers."""

import numpy as np

from handwire.errors import require
from handwire_kernels.context_layout import (
    BORDER,
    CELLS_ACROSS,
    CELLS_DOWN,
    LANES,
    TILE,
    ContextNetwork,
    map_shapes,
    weight_starts,
)

MAX_LAYERS = 64
MAX_CHANNELS = 256
MAX_WEIGHT = 1e4


def check(network: ContextNetwork) -> None:
    layers = network.layers
    require(1 <= len(layers) <= MAX_LAYERS, f"a context network has 1 to {MAX_LAYERS} layers")
    for index, (source, channels, side, stride, dilation, added, _) in enumerate(layers.tolist()):
        require(
            0 <= source <= index
            and 0 <= added <= index
            and channels in range(LANES, MAX_CHANNELS + 1, LANES)
            and side in (1, 3)
            and stride in (1, 2)
            and 1 <= dilation <= BORDER,
            f"layer {index} of the context network is impossible",
        )
    shapes = map_shapes(layers)
    for index, ((height, width, channels), added) in enumerate(
        zip(shapes[1:], layers["added"], strict=True)
    ):
        fitting = [(height, width, channels), (height / 2, width / 2, channels)]
        require(
            height and width and not width % TILE and (not added or shapes[added] in fitting),
            f"layer {index} of the context network does not fit its neighbours",
        )
    require(
        shapes[-1][:2] == (CELLS_DOWN, CELLS_ACROSS), "the context network ends at the wrong size"
    )
    require(
        len(network.weights) == weight_starts(layers)[-1],
        "the context network has the wrong number of weights",
    )
    require(
        np.abs(network.weights).max() <= MAX_WEIGHT,
        "the context network's weights are out of range",
    )

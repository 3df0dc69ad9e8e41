"""The mask network as model files of format 1 hold it, and the limits that it must keep."""

from dataclasses import replace

import numpy as np

from handwire.errors import HandwireError, require
from handwire_kernels.arrays import F32, I64, Array
from handwire_kernels.mask_layout import (
    CELLS_ACROSS,
    CELLS_DOWN,
    INPUT_CHANNELS,
    INPUT_HEIGHT,
    INPUT_WIDTH,
)
from handwire_kernels.network_layout import CONVOLUTION, LINEAR, RELU, Layer, Network, NetworkError

# Calibration's kernels rely on these limits to stay inside their arrays.
LANES = 16  # a layer's channels are a multiple of it
TILE = 8  # and its width of this
MAX_DILATION = 3
MAX_LAYERS = 64
MAX_CHANNELS = 256

# Every layer is a convolution, padded equally all round. It may add a map of its size, or half.
STORED_LAYER = np.dtype(
    [
        (name, "<i4")
        for name in ("source", "channels", "side", "stride", "dilation", "added", "rectified")
    ]
)


def mask_layers(table: Array) -> tuple[Layer, ...]:
    """Return the layers that a table of STORED_LAYER describes."""
    require(1 <= len(table) <= MAX_LAYERS, f"a mask network has 1 to {MAX_LAYERS} layers")
    layers, scales = [], [1]
    for index, (source, channels, side, stride, dilation, added, relu) in enumerate(table.tolist()):
        require(
            0 <= source <= index
            and 0 <= added <= index
            and channels in range(LANES, MAX_CHANNELS + 1, LANES)
            and (not added or channels == table["channels"][added - 1])
            and side in (1, 3)
            and stride in (1, 2)
            and 1 <= dilation <= MAX_DILATION,
            f"layer {index} of the mask network is impossible",
        )
        scales.append(scales[source] * stride)
        pad, is_half = side // 2 * dilation, added and scales[added] != scales[-1]
        window = (side, stride, dilation, pad, pad, pad, pad)
        activation = RELU if relu else LINEAR
        layers.append(Layer(CONVOLUTION, source, channels, *window, added, +is_half, activation))
    return tuple(layers)


def mask_network(table: Array, weights: F32) -> Network:
    """Return the checked network that has these layers, and weights in `Network`'s own order."""
    layers = mask_layers(table)
    try:
        network = Network(layers, weights, (len(layers),), INPUT_CHANNELS, (-1.0, 1.0)).check()
        shapes = network.map_shapes(INPUT_HEIGHT, INPUT_WIDTH)
    except NetworkError as error:
        raise HandwireError(str(error)) from error
    require(
        shapes[-1][:2] == (CELLS_DOWN, CELLS_ACROSS) and not any(w % TILE for _, w, _ in shapes),
        "a map of the mask network has the wrong size",
    )
    return network


def from_stored(table: Array, weights: F32) -> Network:
    network = mask_network(table, weights)
    ordered = np.empty_like(weights)
    ordered[_stored_order(network)] = weights
    return replace(network, weights=ordered)


def to_stored(network: Network) -> tuple[Array, F32]:
    """Return the table of layers, and the weights in the order of files and of calibration."""
    rows = [(*layer[1:6], layer.added, layer.activation) for layer in network.layers]
    table = np.array(rows, STORED_LAYER)
    require(mask_layers(table) == network.layers, "a mask network has only plain convolutions")
    return table, network.weights[_stored_order(network)]


def _stored_order(network: Network) -> I64:
    """Each layer's filters are stored as (channels / LANES, side, side, inputs, LANES)."""
    places = replace(network, weights=np.arange(len(network.weights)))  # type: ignore[arg-type]
    order = []
    for filters, biases, _ in places.layer_weights():
        order += [filters.reshape(-1, LANES, *filters.shape[1:]).transpose(0, 3, 4, 2, 1), biases]
    return np.concatenate([each.ravel() for each in order]).astype(np.int64)

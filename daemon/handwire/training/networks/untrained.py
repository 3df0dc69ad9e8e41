"""Random starting weights for a network of full convolutions."""

from collections.abc import Sequence

import numpy as np

from handwire_kernels.network_layout import Layer, Network


def untrained(
    layers: Sequence[Layer], input_channels: int = 3, input_range: tuple[float, float] = (0.0, 1.0)
) -> Network:
    """Return a network whose maps all have about the same size (He et al., 2015)."""
    random = np.random.default_rng(0)
    parts, widths = [], [input_channels, *(layer.channels for layer in layers)]
    for layer in layers:
        inputs = widths[layer.source] * layer.side**2
        spread = ((0.7 if layer.added else 2) / inputs) ** 0.5
        filters = random.normal(0, spread, (layer.channels, inputs))
        middle = 0 if layer.source else np.mean(input_range)
        parts += [filters.ravel(), -middle * filters.sum(axis=1)]
    weights = np.concatenate(parts).astype(np.float32)
    return Network(tuple(layers), weights, (len(layers),), input_channels, input_range).check()

"""Takes a network's first layers apart from the rest, or replaces them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from handwire_kernels.network_layout import Layer, Network


def first_layers(network: Network, count: int) -> Network:
    size = sum(part.size for parts in network.layer_weights()[:count] for part in parts)
    return replace(
        network, layers=network.layers[:count], weights=network.weights[:size], outputs=(count,)
    )


def with_stem(network: Network, count: int, stem: Network) -> Network:
    """Replace the first `count` layers. No later layer may read any of them but the last."""
    shift = len(stem.layers) - count
    rest: Sequence[Layer] = [
        layer._replace(source=layer.source + shift, added=layer.added and layer.added + shift)
        for layer in network.layers[count:]
    ]
    kept = network.weights[len(first_layers(network, count).weights) :]
    return replace(
        network,
        layers=(*stem.layers, *rest),
        weights=np.concatenate([stem.weights, kept]),
        outputs=tuple(output + shift for output in network.outputs),
    ).check()

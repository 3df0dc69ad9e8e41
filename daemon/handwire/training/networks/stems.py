"""Makes a network smaller: drops the channels that matter least, or replaces its first layers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from handwire.training.networks.forward import forward, scaled, weights_of
from handwire_kernels.arrays import F64, U8, Array
from handwire_kernels.network_layout import CONVOLUTION, DEPTHWISE, Layer, Network

GROUP = 16  # channels go in groups of this many, which fill a processor's vectors
# A depthwise product takes about this many times as long as one of a full convolution.
DEPTHWISE_COST = 2.5


@dataclass
class _Block:
    """A widening convolution, a depthwise one, and the convolutions that read the result."""

    narrowed: list[int]  # the layers whose channels are dropped
    readers: list[int]
    cost: float  # of one channel, in products
    mean: F64  # of what the readers read
    inverse: F64  # of its covariance, with zeros for the channels that are gone
    filters: F64  # of all the readers, (outputs, channels)
    sensitivity: F64  # (outputs, outputs): how much an error there changes the network's answer
    kept: Array

    def without_group(self) -> tuple[float, "_Block"]:
        """Return the harm that it does, and the block. This is Optimal Brain Surgeon."""
        inverse, filters, kept = self.inverse.copy(), self.filters.copy(), self.kept.copy()
        harm = 0.0
        for _ in range(GROUP):
            sizes = (filters * (self.sensitivity @ filters)).sum(axis=0)
            harms = np.where(kept, sizes / np.maximum(inverse.diagonal(), 1e-30), np.inf)
            worst = harms.argmin()
            harm, kept[worst] = harm + harms[worst], False
            # The channels that stay make up for it as well as they can.
            shares = inverse[worst] / inverse[worst, worst]
            filters -= np.outer(filters[:, worst], shares)
            inverse -= np.outer(inverse[:, worst], shares)
        harm = harm if kept.sum() >= GROUP else np.inf
        return harm / self.cost, replace(self, inverse=inverse, filters=filters, kept=kept)


def pruned(network: Network, pictures: U8, share: float, importance: Sequence[float]) -> Network:
    """Drop channels from the inverted residual blocks, until they cost `share` of what they did.

    Those go first that change the outputs least on these pictures, each times its `importance`.
    """
    blocks = _measured_blocks(network, pictures, importance)
    offers = [block.without_group() for block in blocks]
    allowed = share * sum(block.cost * len(block.kept) for block in blocks)
    while sum(block.cost * block.kept.sum() for block in blocks) > allowed:
        best = int(np.argmin([harm for harm, _ in offers]))
        blocks[best] = offers[best][1]
        offers[best] = blocks[best].without_group()

    layers, weights = list(network.layers), [list(parts) for parts in network.layer_weights()]
    for block in blocks:
        for index in block.narrowed:
            layers[index] = layers[index]._replace(channels=int(block.kept.sum()))
            weights[index] = [part[block.kept] if part.size else part for part in weights[index]]
        ends = np.cumsum([layers[reader].channels for reader in block.readers])[:-1]
        for reader, filters in zip(block.readers, np.split(block.filters, ends), strict=True):
            old, biases, slopes = weights[reader]
            biases = biases + (old[..., 0, 0] - filters) @ block.mean
            weights[reader] = [filters[:, block.kept].astype(np.float32), biases, slopes]
    flat = np.concatenate([part.ravel() for parts in weights for part in parts])
    return replace(network, layers=tuple(layers), weights=flat.astype(np.float32)).check()


def _measured_blocks(network: Network, pictures: U8, importance: Sequence[float]) -> list[_Block]:
    layers, weights = network.layers, weights_of(network)
    shapes = network.map_shapes(*pictures.shape[1:3])
    found = {}
    for index, layer in enumerate(layers[2:], start=2):
        before = layers[layer.source - 1]
        if layer.kind == DEPTHWISE and before.kind == CONVOLUTION and before.side == 1:
            last = index + 1 + (layers[index + 1].kind != CONVOLUTION)  # past a global mean
            found[layer.source - 1] = index, [i for i, at in enumerate(layers) if at.source == last]

    moments = dict.fromkeys(found, 0)
    sensitivities = dict.fromkeys(found, 0)
    for batch in torch.from_numpy(pictures).split(32):
        maps = forward(network, weights, scaled(network, batch, torch.float32).requires_grad_())
        weighed = zip(network.outputs, importance, strict=True)
        answer = torch.cat([weight * maps[output] for output, weight in weighed], 1)
        outputs = [maps[reader + 1] for _, readers in found.values() for reader in readers]
        probe = torch.randn(answer.shape, generator=torch.Generator().manual_seed(int(batch.sum())))
        gradients = iter(torch.autograd.grad(answer, outputs, probe, materialize_grads=True))
        for widening, (_, readers) in found.items():
            values = maps[layers[readers[0]].source].detach().transpose(0, 1).flatten(1)
            values = torch.cat([values, torch.ones_like(values[:1])])
            moments[widening] += (values @ values.T).double()
            slopes = torch.cat([next(gradients) for _ in readers], 1).transpose(0, 1).flatten(1)
            sensitivities[widening] += (slopes @ slopes.T).double()

    blocks = []
    for widening, (depthwise, readers) in found.items():
        sums = np.asarray(moments[widening])
        mean = sums[-1, :-1] / sums[-1, -1]
        covariance = sums[:-1, :-1] / sums[-1, -1] - np.outer(mean, mean)
        covariance += 1e-3 * covariance.diagonal().mean() * np.eye(len(mean))
        cost = sum(
            (DEPTHWISE_COST if index == depthwise else 1)
            * np.prod(shapes[index + 1][:2])
            * weights[index][0].numel()
            for index in (widening, depthwise, *readers)
        )
        filters = np.concatenate([weights[reader][0].flatten(1) for reader in readers], dtype=float)
        statistics = mean, np.linalg.inv(covariance), filters, np.asarray(sensitivities[widening])
        narrowed = [widening, *range(depthwise, layers[readers[0]].source)]
        blocks.append(
            _Block(narrowed, readers, cost / len(mean), *statistics, np.ones(len(mean), bool))
        )
    return blocks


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

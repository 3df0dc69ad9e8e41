"""Trains one of the kernels' dense networks.

scikit-learn's own cannot: these need robust and masked losses, and inputs that depend on the
network's last answers.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from handwire.training.adam import MOMENTUM_KEPT, VARIANCE_KEPT, adam_step
from handwire_kernels.arrays import F32, Array
from handwire_kernels.pose_layout import DenseNetwork

BATCH = 1024
RATE = 4e-3
WARM_RATE, WARM_STEPS = 1.2e-3, 800  # for a short run that starts from a trained network
WARM_UP = 0.02  # of all steps
DECAY = 0.05
STEPS_A_BASIS = 150
STEPS_A_COVARIANCE = 10


class _Layer:
    """Adam in the eigenbasis of the layer's inputs, as nearby probes are highly correlated."""

    def __init__(self, inputs: int, outputs: int, gain: float, random: np.random.Generator) -> None:
        self.weights = random.normal(0, gain / inputs**0.5, (inputs + 1, outputs)).astype(
            np.float32
        )
        self.weights[-1] = 0  # the biases
        self.inputs = np.ones((BATCH, inputs + 1), np.float32)
        self._covariance = np.zeros((inputs + 1, inputs + 1), np.float32)
        self._basis = np.eye(inputs + 1, dtype=np.float32)
        self._momentum = np.zeros_like(self.weights)
        self._variance = np.zeros_like(self.weights)

    def update(self, output_gradient: F32, step: int, rate: float) -> None:
        if step % STEPS_A_COVARIANCE == 0:
            self._covariance *= 0.9
            self._covariance += self.inputs.T @ self.inputs
        if step % STEPS_A_BASIS == 0 or step in (20, 60):
            basis = np.linalg.eigh(self._covariance)[1]
            change = basis.T @ self._basis
            self._momentum = change @ self._momentum
            self._variance = np.square(change) @ self._variance
            self._basis = basis
        gradient = self._basis.T @ (self.inputs.T @ output_gradient)
        scale = rate * (1 - VARIANCE_KEPT ** (step + 1)) ** 0.5 / (1 - MOMENTUM_KEPT ** (step + 1))
        adam_step(gradient.ravel(), self._momentum.ravel(), self._variance.ravel(), scale)
        self.weights *= 1 - rate * DECAY
        self.weights -= self._basis @ gradient


class Learner:
    """Fill `inputs`, call `predict`, then `learn`; `steps` times in all."""

    def __init__(self, sizes: Sequence[int], units: Array, steps: int, random: np.random.Generator):
        """`units` is each output's typical size."""
        self._sizes = list(sizes)
        self._layers = [
            _Layer(inputs, outputs, 1.0 if index < len(sizes) - 2 else 0.05, random)
            for index, (inputs, outputs) in enumerate(pairwise(sizes))
        ]
        self._units = np.asarray(units, np.float32)
        self._steps, self._step, self._rate = steps, 0, RATE
        self.inputs = self._layers[0].inputs[:, :-1]

    def start_from(self, layers: Sequence[F32]) -> None:
        """Take these weights, laid out as `dense_layers` gives them."""
        for layer, weights in zip(self._layers, layers, strict=True):
            layer.weights[:] = weights / (self._units if layer is self._layers[-1] else 1)
        # A long run has the time to settle again after larger steps.
        self._rate = min(WARM_RATE * max(self._steps / WARM_STEPS, 1) ** 0.4, RATE)

    def predict(self) -> F32:
        for layer, following in pairwise(self._layers):
            np.maximum(layer.inputs @ layer.weights, 0, out=following.inputs[:, :-1])
        return np.asarray(self._layers[-1].inputs @ self._layers[-1].weights * self._units)

    def learn(self, loss_gradient: Array) -> None:
        done = (self._step + 0.5) / self._steps
        rate = self._rate * min(done / WARM_UP, 1 - done)
        gradient = np.asarray(loss_gradient * self._units, np.float32)
        for layer in reversed(self._layers):
            earlier = gradient
            if layer is not self._layers[0]:
                earlier = gradient @ layer.weights[:-1].T
                earlier *= layer.inputs[:, :-1] > 0
            layer.update(gradient, self._step, rate)
            gradient = earlier
        self._step += 1

    def network(self) -> DenseNetwork:
        """Return the trained network, with its weights rounded to 8 bits."""
        weights, scales, biases = [], [], []
        for layer in self._layers:
            exact = layer.weights * (self._units if layer is self._layers[-1] else 1)
            scale = np.maximum(np.abs(exact[:-1]).max(axis=0), 1e-12) / 127
            rounded = np.rint(exact[:-1] / scale)
            weights.append(rounded.astype(np.int8).ravel())
            scales.append(scale)
            biases.append(
                layer.inputs.mean(axis=0) @ np.vstack([exact[:-1] - rounded * scale, exact[-1]])
            )
        return DenseNetwork(
            np.array(self._sizes, np.int32),
            np.concatenate(weights),
            np.concatenate(scales).astype(np.float32),
            np.concatenate(biases).astype(np.float32),
        )


def dense_layers(network: DenseNetwork) -> list[F32]:
    """Return each layer's weights as (inputs + 1, outputs), with the biases in the last row."""
    inputs, outputs = network.sizes[:-1], network.sizes[1:]
    weights = np.split(network.weights, np.cumsum(inputs * outputs)[:-1])
    scales, biases = (
        np.split(each, np.cumsum(outputs)[:-1]) for each in (network.scales, network.biases)
    )
    return [
        np.vstack([layer.reshape(-1, len(scale)) * scale, bias])
        for layer, scale, bias in zip(weights, scales, biases, strict=True)
    ]


def distance_gradient(residuals: Array, softness: float) -> Array:
    """Return the gradient of the length along the last axis, rounded off near zero."""
    squared = np.einsum("...i,...i->...", residuals, residuals)
    return np.asarray(residuals / np.sqrt(squared + softness**2)[..., None])


def sigmoid(logits: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * logits))

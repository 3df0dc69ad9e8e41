"""Small dense networks. Twin of `run_network` in `cuda/depth.cu`."""

import numpy as np

from handwire_kernels.arrays import F32, I8, I32
from handwire_kernels.pose_layout import LAYERS, MAX_NEURONS, DenseNetwork
from handwire_kernels.subroutine import subroutine

NetworkArrays = tuple[I32, I8, F32, F32]


def arrays_of(network: DenseNetwork) -> NetworkArrays:
    return network.sizes, network.weights, network.scales, network.biases


@subroutine
def scratch() -> tuple[F32, F32, I32]:
    """Return room for the activations, and two arrays that only `run_network` uses."""
    size = MAX_NEURONS + 4
    return np.empty(size, np.float32), np.empty(size, np.float32), np.empty(size, np.int32)


@subroutine
def run_network(network: NetworkArrays, values: F32, sums: F32, rows: I32) -> None:
    """Replace the inputs in `values` by the outputs."""
    sizes, weights, scales, biases = network
    u64, f32 = np.uint64, np.float32  # unsigned indices skip Numba's wrap-around test
    first_weight, first_neuron = 0, 0
    for layer in range(LAYERS):
        inputs, outputs = sizes[layer], sizes[layer + 1]
        active = 0
        for i in range(inputs):  # about half are zero: drop them without a branch
            value = values[u64(i)]
            values[u64(active)] = value
            rows[u64(active)] = first_weight + i * outputs
            active += value != 0
        for i in range(active, active + 4):
            values[u64(i)], rows[u64(i)] = 0, 0
        for j in range(outputs):
            sums[u64(j)] = 0
        for i in range(0, active, 4):
            a, b, c, d = values[i], values[i + 1], values[i + 2], values[i + 3]
            ra, rb, rc, rd = u64(rows[i]), u64(rows[i + 1]), u64(rows[i + 2]), u64(rows[i + 3])
            for j in range(outputs):
                at = u64(j)
                total = sums[at] + a * f32(weights[ra + at]) + b * f32(weights[rb + at])
                sums[at] = total + c * f32(weights[rc + at]) + d * f32(weights[rd + at])
        floor = f32(0 if layer < LAYERS - 1 else -np.inf)
        for j in range(outputs):
            neuron = u64(first_neuron + j)
            values[u64(j)] = max(sums[u64(j)] * scales[neuron] + biases[neuron], floor)
        first_weight += inputs * outputs
        first_neuron += outputs

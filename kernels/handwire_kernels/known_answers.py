"""A small fixed problem for each family of kernels, and a checksum of its right answer.

A GPU can accept every launch and still compute nothing, or nonsense. The problems are exact in
floating point, or summed in a fixed order, and the tests hold the CPU to the same checksums.
"""

import zlib
from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import RandomState  # unlike `Generator`, its numbers are the same in every NumPy

from handwire_kernels import network_layout as net
from handwire_kernels import pose_layout as pose
from handwire_kernels.arrays import Array
from handwire_kernels.backend import Backend
from handwire_kernels.color_layout import CERTAIN, HISTOGRAM_BINS, ColorTables, ForestPool
from handwire_kernels.crop_layout import BLACK_BORDER, Warp
from handwire_kernels.network_layout import Layer, Network


def wrong_families(backend: Backend) -> list[str]:
    """Return the names of the families whose answers on this back end are wrong."""
    return [name for name, (solve, right) in FAMILIES.items() if checksum(backend, solve) != right]


def checksum(backend: Backend, solve: Callable[[Backend, RandomState], Sequence[Array]]) -> int:
    answers = np.concatenate([each.ravel() for each in solve(backend, RandomState(0))])
    return zlib.crc32((answers + 0.0).astype("<f4").tobytes())  # adding 0 turns -0 into 0


def _forests_and_frame(random: RandomState) -> tuple[ForestPool, Array]:
    """The frame has no red, so that a small table of colours covers it."""
    tables = ColorTables(
        random.randint(1 << 24, size=1 << 16).astype(np.uint32),
        random.randint(4, size=(3, 2, 256)).astype(np.int32),
        random.randint(CERTAIN, size=(8, 256)).astype(np.uint16),
    )
    lights = np.outer([0.9, 0.1, 0.5], np.ones(HISTOGRAM_BINS)).astype(np.float32)
    frame = random.randint((256, 256, 1), size=(24, 40, 3)).astype(np.uint8)
    return ForestPool(tables, lights, np.array([3 << 14, 1 << 14], np.uint32)), frame


def _whole_numbers(random: RandomState, count: int) -> Array:
    return random.randint(-2, 3, count).astype(np.float32)


def _color(backend: Backend, random: RandomState) -> Sequence[Array]:
    pool, frame = _forests_and_frame(random)
    return [backend.color_kernel(pool.tables).fuse(frame, np.array([2, 0], np.int32), pool.weights)]


def _network(backend: Backend, random: RandomState) -> Sequence[Array]:
    layers = (
        Layer(net.CONVOLUTION, 0, 6, 3, 2, 1, 0, 0, 1, 1, activation=net.PRELU),
        Layer(net.MAX_POOL, 1, 6, 2, 2, activation=net.RELU),
        Layer(net.DEPTHWISE, 1, 6, 3, 1, 1, 1, 1, 1, 1, added=2, enlarges_added=1),
        Layer(net.ENLARGE, 2, 6, activation=net.RELU6),
        Layer(net.GLOBAL_MEAN, 1, 6),
    )
    network = Network(layers, _whole_numbers(random, 234), (3, 4, 5), 3, (0, 255)).check()
    return backend.network(network).run(random.randint(4, size=(2, 8, 8, 3)).astype(np.uint8))


def _crops(backend: Backend, random: RandomState) -> Sequence[Array]:
    """Samples fall half way between pixels that are multiples of four, so none is rounded."""
    copy = Network((Layer(net.MAX_POOL, 0, 3),), np.empty(0, np.float32), (1,), 3, (0, 255))
    frame = 4 * random.randint(64, size=(9, 11, 3)).astype(np.uint8)
    matrix = np.array([[1, -0.5, 2], [0.5, 1.5, -3]])
    warps = [Warp(matrix, 6, 2, to_rgb=True), Warp(matrix, 6, border=BLACK_BORDER)]
    return [outputs[0] for outputs in backend.network(copy.check()).run_crops(frame, warps)]


def _masks(backend: Backend, random: RandomState) -> Sequence[Array]:
    pool, frame = _forests_and_frame(random)
    layers, weights = (Layer(net.CONVOLUTION, 0, 6, 2, 2),), _whole_numbers(random, 102)
    network = Network(layers, np.ldexp(weights, -8), (1,), 4, (-128, 127)).check()
    [maps] = backend.mask_kernel(network, pool).segment([frame])
    return [maps.logits, maps.hand_bits.view(np.uint8)]


def _depth(backend: Backend, random: RandomState) -> Sequence[Array]:
    def dense(inputs: int, outputs: int) -> pose.DenseNetwork:
        sizes, scales = np.array([inputs, 8, 8, outputs], np.int32), np.full(16 + outputs, 0.25)
        weights = _whole_numbers(random, 8 * (inputs + 8 + outputs)).astype(np.int8)
        biases = _whole_numbers(random, len(scales))
        return pose.DenseNetwork(sizes, weights, scales.astype(np.float32), biases)

    def regressor(outputs: int) -> pose.PoseRegressor:
        probes = np.array([(0, 5, -3), (1, -9, 2)], np.int32)
        return pose.PoseRegressor(probes, 100.0, 1, dense(len(probes) + 3, outputs))

    leaves = [((shift, -40, 16), pose.LEAF, 0, (0,) * 4, 1, 0) for shift in (80, -80)]
    nodes = np.array([((0, 0, 0), pose.SPLIT, 0, (9, 0, -9, 4), 0, 1), *leaves], pose.SIP_NODE)
    forest = pose.SipForest(nodes, np.zeros(1, np.int32), joints=1)
    views = np.array([((x, 0, 500), (1, 0, 0), (0, 1, 0), 500, 0) for x in (-30, 40)], pose.VIEW)
    kernel = backend.depth_kernel()
    kernel.load(random.randint(450, 550, (1, 48, 64)).astype(np.uint16), (60.0, 60.0, 32.0, 24.0))
    poses = kernel.estimate(views, pose.PoseArrays(forest, (regressor(3),), regressor(2)))
    inspected = kernel.inspect(views, pose.GridNetwork(4, 20.0, dense(16, 3)))
    return [kernel.seeds(), inspected, poses.voted, poses.refined, poses.verdicts]


FAMILIES = {
    "colour forest": (_color, 0x24775A4B),
    "network": (_network, 0xDFBE8C39),
    "crop": (_crops, 0xD00C9FB3),
    "mask": (_masks, 0x3EDFBEED),
    "depth": (_depth, 0xDBC9F00D),
}

"""Launches `color_walk.cu`: the paper's GPU-DT and GPU-RF, the baselines for our kernel."""

import numpy as np

from handwire_kernels.arrays import I32, U8, U32
from handwire_kernels.color_layout import FUSED_SHIFT, NODE, Forests
from handwire_kernels.cuda.device import Buffer, Device, Function, blocks_for

SOURCE = "color_walk.cu"
THREADS = 1024
BLOCKS_PER_MULTIPROCESSOR = 2  # few blocks, as each one copies the nodes to shared memory


class _WalkKernel:
    def __init__(self, device: Device, forests: Forests, lab_of_bgr: U32, function: Function):
        function.allow_all_shared_memory()
        self._function = function
        self._device = device
        self._forests = forests
        self._nodes = device.upload(forests.nodes)
        self._lab_of_bgr = device.upload(lab_of_bgr)
        self._bgr = Buffer(device, np.uint8)
        self.stream = device.stream()

    def _upload(self, bgr: U8) -> int:
        self._bgr.send(self.stream, bgr)
        return bgr.size // 3

    def _trees_of(self, forest: int) -> range:
        return range(*self._forests.forest_starts[forest : forest + 2])

    def _walk(self, pixels: int, trees: range, *arguments: int) -> None:
        first, end = (int(self._forests.tree_starts[tree]) for tree in (trees.start, trees.stop))
        staged = end - first if (end - first) * NODE.itemsize <= self._device.shared_bytes else 0
        resident_blocks = BLOCKS_PER_MULTIPROCESSOR * self._device.multiprocessors
        self._function.launch(
            self.stream,
            min(blocks_for(pixels, THREADS), resident_blocks),
            THREADS,
            self._bgr.address(),
            pixels,
            self._lab_of_bgr,
            self._nodes + first * NODE.itemsize,
            staged,
            *arguments,
            shared_bytes=staged * NODE.itemsize,
        )


class TreeKernel(_WalkKernel):
    """GPU-DT: the card walks each tree, and the host averages and fuses."""

    def __init__(self, device: Device, forests: Forests, lab_of_bgr: U32) -> None:
        function = device.function(SOURCE, "walk_tree", "PiPPiP")
        super().__init__(device, forests, lab_of_bgr, function)
        self._values = Buffer(device, np.uint16)

    def fuse(self, bgr: U8, forests: I32, weights: U32) -> U8:
        pixels = self._upload(bgr)
        values = self._values.reserve(pixels)
        sums = np.full(pixels, 1 << (FUSED_SHIFT - 1), np.uint32)
        for forest, weight in zip(forests, weights, strict=True):
            trees = self._trees_of(forest)
            total = np.full(pixels, len(trees) // 2, np.uint32)
            for tree in trees:
                self._walk(pixels, range(tree, tree + 1), self._values.address())
                self._values.download(self.stream, 0, pixels)
                self.stream.synchronize()
                total += values
            sums += total // len(trees) * weight
        return (sums >> FUSED_SHIFT).astype(np.uint8).reshape(bgr.shape[:2])


class ForestKernel(_WalkKernel):
    """GPU-RF: the card also averages."""

    def __init__(self, device: Device, forests: Forests, lab_of_bgr: U32) -> None:
        function = device.function(SOURCE, "walk_forest", "PiPPiPiIiPP")
        super().__init__(device, forests, lab_of_bgr, function)
        self._tree_starts = device.upload(forests.tree_starts)
        self._sums = Buffer(device, np.uint32)
        self._probability = Buffer(device, np.uint8)

    def fuse(self, bgr: U8, forests: I32, weights: U32) -> U8:
        pixels = self._upload(bgr)
        self._sums.reserve(pixels)
        probability = self._probability.reserve(pixels)
        self.launch(pixels, forests, weights)
        self._probability.download(self.stream, 0, pixels)
        self.stream.synchronize()
        return probability.reshape(bgr.shape[:2])

    def launch(self, pixels: int, forests: I32, weights: U32) -> None:
        """Classify pixels that are on the card already."""
        for rank, (forest, weight) in enumerate(zip(forests, weights, strict=True)):
            trees = self._trees_of(forest)
            self._walk(
                pixels,
                trees,
                self._tree_starts + trees.start * self._forests.tree_starts.itemsize,
                len(trees),
                int(weight),
                rank == 0,
                self._sums.address(),
                self._probability.address(),
            )

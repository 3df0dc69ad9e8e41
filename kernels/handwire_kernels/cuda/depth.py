"""Launches `depth.cu`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from handwire_kernels.arrays import F32, U16, Array, Bool
from handwire_kernels.cuda.device import Buffer, Device, Function, blocks_for
from handwire_kernels.pose_layout import (
    VIEW,
    Camera,
    DenseNetwork,
    GridNetwork,
    PoseArrays,
    Poses,
    joint_sets,
    seed_stride,
)

SOURCE = "depth.cu"
FRAMES = "Piiffff"  # the arguments that describe the batch
POSE_REGRESSOR = np.dtype(
    [("network", "u8", 4), ("probes", "u8"), ("counts", "i4", 2), ("reach_mm", "f4")], align=True
)
SEED_THREADS = 256
MAX_THREADS = 384


class DepthKernels:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._mark = device.function(SOURCE, "mark_seeds", "PiiiiiP")
        self._inspect = device.function(SOURCE, "inspect_views", FRAMES + "PPifP")
        self._estimate = device.function(SOURCE, "estimate_poses", FRAMES + "PPPPiiPiPP")
        self._stream = device.stream()
        self._depth = Buffer(device, np.uint16)
        self._seeds = Buffer(device, np.bool_)
        self._views = Buffer(device, VIEW)
        self._starts = Buffer(device, np.float32)
        self._answers = Buffer(device, np.float32)
        self._resident: dict[int, tuple[object, tuple[int, ...]]] = {}

    def load(self, depth_mm: U16, camera: Camera) -> None:
        self._stream.synchronize()  # the last upload may still be reading the pinned buffer
        self._depth.send(self._stream, depth_mm)
        self._frames, self._camera = depth_mm, camera  # held, as the upload may read it in place

    def seeds(self) -> Bool:
        frames, height, width = self._frames.shape
        stride = seed_stride(self._camera)
        shape = (frames, height // stride, width // stride)
        cells = shape[0] * shape[1] * shape[2]
        seeds = self._seeds.reserve(cells)
        if cells:
            self._mark.launch(
                self._stream,
                blocks_for(cells, SEED_THREADS),
                SEED_THREADS,
                *(self._depth.address(), width, height, cells, round(self._camera[0]), stride),
                self._seeds.address(),
            )
            self._seeds.download(self._stream, 0, cells)
            self._stream.synchronize()
        return np.array(seeds).reshape(shape)

    def inspect(self, views: Array, reader: GridNetwork) -> F32:
        arguments = self._on_card(reader, self._upload_reader)
        sizes = reader.network.sizes
        threads = min(32 * blocks_for(int(sizes[1]), 32), MAX_THREADS)
        return self._run(
            self._inspect, threads, views, int(sizes[-1]), *arguments, reader.side, reader.step_mm
        )

    def estimate(self, views: Array, model: PoseArrays, starts: F32 | None = None) -> Poses:
        arguments = self._on_card(model, self._upload_model)
        joints = model.forest.joints
        if starts is not None and len(views):
            self._starts.send(self._stream, starts)
        address = 0 if starts is None else self._starts.address()
        rows = self._run(self._estimate, MAX_THREADS, views, 6 * joints + 2, *arguments, address)
        voted, refined = rows[:, :-2].reshape(-1, 2, joints, 3).swapaxes(0, 1)
        return Poses(voted, refined, rows[:, -2:])

    def _run(
        self, function: Function, threads: int, views: Array, outputs: int, *arguments: float
    ) -> F32:
        answers = self._answers.reserve(len(views) * outputs)
        if len(views):
            self._views.send(self._stream, views)
            frames = (
                self._depth.address(),
                self._frames.shape[2],
                self._frames.shape[1],
                *self._camera,
            )
            function.launch(
                self._stream,
                len(views),
                threads,
                *frames,
                self._views.address(),
                *arguments,
                self._answers.address(),
            )
            self._answers.download(self._stream, 0, len(answers))
            self._stream.synchronize()
        return np.array(answers).reshape(-1, outputs)

    def _on_card(self, part: object, upload: Callable[[Any], tuple[int, ...]]) -> tuple[int, ...]:
        if id(part) not in self._resident:
            self._resident[id(part)] = (part, upload(part))  # held, so that its id stays its own
        return self._resident[id(part)][1]

    def _upload_network(self, network: DenseNetwork) -> list[int]:
        parts = (network.sizes, network.weights, network.scales, network.biases)
        return [self._device.upload(part) for part in parts]

    def _upload_reader(self, reader: GridNetwork) -> tuple[int, ...]:
        return (self._device.upload(np.array(self._upload_network(reader.network), np.uint64)),)

    def _upload_model(self, model: PoseArrays) -> tuple[int, ...]:
        upload, forest = self._device.upload, model.forest
        stages = [
            (
                self._upload_network(stage.network),
                upload(stage.probes),
                (len(stage.probes), stage.repeats),
                stage.reach_mm,
            )
            for stage in (*model.stages, model.judge)
        ]
        return (
            *map(upload, (forest.nodes, joint_sets(forest.nodes), forest.roots)),
            len(forest.roots),
            forest.joints,
            upload(np.array(stages, POSE_REGRESSOR)),
            len(model.stages),
        )

"""The depth kernels, bound to a batch of frames."""

import numpy as np

from handwire_kernels.arrays import F32, I8, U16, Array, Bool
from handwire_kernels.cpu import pose
from handwire_kernels.cpu import views as sampling
from handwire_kernels.cpu.dense import arrays_of
from handwire_kernels.pose_layout import (
    PATCH_SIDE,
    PATCH_STEP_MM,
    Camera,
    GridNetwork,
    PoseArrays,
    Poses,
    seed_stride,
)


class DepthKernels:
    def load(self, depth_mm: U16, camera: Camera) -> None:
        self.depth_mm = np.ascontiguousarray(depth_mm)
        self._camera = np.array(camera, np.float32)
        self._focal, self.stride = round(camera[0]), seed_stride(camera)

    def seeds(self) -> Bool:
        return sampling.mark_seeds(self.depth_mm, self._focal, self.stride)

    def sample(self, views: Array, side: int = PATCH_SIDE, step_mm: float = PATCH_STEP_MM) -> I8:
        frames, height, width = self.depth_mm.shape
        pixels = self.depth_mm.reshape(frames, height * width)
        return sampling.sample_views(pixels, width, self._camera, views, side, float(step_mm))

    def inspect(self, views: Array, reader: GridNetwork) -> F32:
        grids = self.sample(views, reader.side, reader.step_mm)
        return sampling.inspect_grids(grids, arrays_of(reader.network))

    def estimate(self, views: Array, model: PoseArrays, starts: F32 | None = None) -> Poses:
        return pose.estimate(self.sample(views), views["distance"].copy(), model, starts)

"""The optimiser that adapts the mask network and trains the depth networks."""

import numpy as np

from handwire_kernels.arrays import F32
from handwire_kernels.jit import jit

MOMENTUM_KEPT, VARIANCE_KEPT = 0.9, 0.99  # at each step


@jit
def adam_step(gradient: F32, momentum: F32, variance: F32, scale: float) -> None:
    """Replace the gradient by the step to subtract. `scale` is the rate, corrected for bias."""
    f32 = np.float32
    for i in range(len(gradient)):
        value = gradient[i] + f32(1e-12)  # dead neurons would otherwise sink to slow denormals
        momentum[i] += f32(1 - MOMENTUM_KEPT) * (value - momentum[i])
        variance[i] += f32(1 - VARIANCE_KEPT) * (value * value - variance[i])
        gradient[i] = f32(scale) * momentum[i] / (np.sqrt(variance[i]) + f32(1e-3))

"""The arrays that the depth kernels read. Kernels trust them: the caller validates.

Kernels see depth through *views*. A view is a virtual camera aimed at a place, turned and zoomed
so that a hand there is upright and of average size, and mirrored if it is a left hand. Lengths
within a view are *hand mm*: millimetres of that average hand.

Floats are 32-bit and summed in a fixed order, so that every back end gives the same bits.
"""

from dataclasses import dataclass

import numpy as np

from handwire_kernels.arrays import F32, I8, I32, Array
from handwire_kernels.jit import jit

VIEW = np.dtype(
    [
        ("centre", "<f4", 3),  # camera mm
        ("right", "<f4", 3),  # one hand mm, in camera mm
        ("down", "<f4", 3),
        ("distance", "<f4"),  # of the centre, in hand mm
        ("frame", "<i4"),  # in the batch
    ]
)
FAR = 127  # a sample is hand mm behind the centre, within +-FAR; no reading is FAR
PATCH_SIDE = 80
PATCH_STEP_MM = 3

# Seeds are the places worth a look: evenly spread in space, and bulging towards the camera.
NEAREST_MM = 120
FARTHEST_MM = 1400
SEED_SPACING_MM = 30
RING_MM = 110
BULGE_MM = 12
MIN_BULGES = 3  # of six diameters of the ring

MAX_JOINTS = 64
MAX_NEURONS = 1024  # a layer, inputs included
LAYERS = 3
POSE_INPUT_MM = 64  # joint positions enter a network divided by this

SPLIT = 0
DIVISION = 1
LEAF = 2
SIP_STEPS_PER_MM = 8
SIP_NODE = np.dtype(
    [
        ("shift", "<i2", 3),  # moves the SIP on arrival, in 1/SIP_STEPS_PER_MM hand mm
        ("kind", "u1"),
        ("joint", "u1"),  # leaf
        ("probes", "i1", 4),  # split: the paper's V1 and V2, in patch pixels from the SIP
        ("value", "<i4"),  # split: the threshold; leaf: the weight of its vote
        ("left", "<i4"),  # the right child follows it
    ]
)

Camera = tuple[float, float, float, float]  # fx, fy, cx, cy


@dataclass(frozen=True)
class DenseNetwork:
    """Dense layers with ReLU between them. A neuron is `sum(input * weight) * scale + bias`."""

    sizes: I32  # (LAYERS + 1,)
    weights: I8  # each layer's (inputs, outputs), flat
    scales: F32  # a neuron
    biases: F32  # a neuron


@dataclass(frozen=True)
class GridNetwork:
    """Reads a square grid of a view's samples, each as `(FAR - sample) / FAR`."""

    side: int
    step_mm: float
    network: DenseNetwork


@dataclass(frozen=True)
class PoseRegressor:
    """Reads pose-indexed features, then the pose itself, and answers with a step for each joint.

    A feature is the patch's depth at an offset from a joint, less the joint's own depth, within
    +-reach_mm, as `(reach_mm - difference) / reach_mm`. Empty space is thus 0, and costs nothing.
    """

    probes: I32  # (n, 3): joint (one past the last is the view's centre), dx, dy in patch pixels
    reach_mm: float
    repeats: int
    network: DenseNetwork


@dataclass(frozen=True)
class SipForest:
    nodes: Array  # SIP_NODE
    roots: I32
    joints: int


@dataclass(frozen=True)
class PoseArrays:
    forest: SipForest
    stages: tuple[PoseRegressor, ...]
    judge: PoseRegressor  # gives the log of the error in hand mm, and the logit of the right side


@dataclass(frozen=True)
class Poses:
    """One row a view, in hand mm."""

    voted: F32  # (n, joints, 3) by the SIP forest
    refined: F32  # (n, joints, 3) by the cascade
    verdicts: F32  # (n, 2) by the judge


def seed_stride(camera: Camera) -> int:
    """Return the number of pixels between the cells that may be seeds."""
    return max(1, round(0.6 * camera[0] * SEED_SPACING_MM / FARTHEST_MM))


@jit
def joint_sets(nodes: Array) -> Array:
    """Return a bit for each joint that a node leads to. Children must follow their parents."""
    sets = np.zeros(len(nodes), np.uint64)
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[index]
        if node["kind"] == LEAF:
            sets[index] = np.uint64(1) << np.uint64(node["joint"])
        else:
            sets[index] = sets[node["left"]] | sets[node["left"] + 1]
    return sets

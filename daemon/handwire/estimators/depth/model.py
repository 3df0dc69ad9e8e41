"""A pose model: the detector, the SIP forest, the cascade and the skeleton. Checked on load."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from handwire.errors import require
from handwire.estimators.arrays import Archive, text_array
from handwire.estimators.depth.detection import OUTPUTS, Detector
from handwire.estimators.depth.skeleton import Skeleton
from handwire_kernels.pose_layout import (
    DIVISION,
    LAYERS,
    LEAF,
    MAX_JOINTS,
    MAX_NEURONS,
    SIP_NODE,
    DenseNetwork,
    GridNetwork,
    PoseArrays,
    PoseRegressor,
    SipForest,
    joint_sets,
)

MAX_TREES = 64
MAX_TREE_DEPTH = 500
MAX_VOTE = 1 << 16
MAX_STAGES = 8
MAX_REPEATS = 8
MAX_MAGNITUDE = 1000  # of any length, scale or bias: with it no sum can overflow


@dataclass(frozen=True)
class PoseModel:
    KIND: ClassVar[str] = "pose"

    detector: Detector
    arrays: PoseArrays
    skeleton: Skeleton
    guide: tuple[PoseRegressor, ...] = ()  # stages that start from colour's pose
    least_error_mm: float = 0.0  # the error that the judge never saw in its training

    def to_arrays(self) -> dict[str, ArrayLike]:
        arrays: dict[str, ArrayLike] = {
            "joint_names": text_array("\n".join(self.skeleton.names)),
            "bones": self.skeleton.bones,
            "bone_shares": self.skeleton.shares,
            "sip_nodes": self.arrays.forest.nodes,
            "sip_roots": self.arrays.forest.roots,
            "stages": len(self.arrays.stages),
            "guides": len(self.guide),
            "least_error_mm": self.least_error_mm,
        }
        stages = {f"stage{index}": stage for index, stage in enumerate(self.arrays.stages)}
        stages |= {f"guide{index}": stage for index, stage in enumerate(self.guide)}
        for name, part in {**vars(self.detector), **stages, "judge": self.arrays.judge}.items():
            fields = {**vars(part), **vars(part.network)}
            arrays |= {f"{name}.{key}": value for key, value in fields.items() if key != "network"}
        return arrays

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        names = tuple(archive.text("joint_names").split("\n"))
        joints = len(names)
        require(2 <= joints <= MAX_JOINTS, f"a skeleton has 2 to {MAX_JOINTS} joints")
        bones = archive.array("bones", np.int32, joints - 1, 2)
        shares = archive.array("bone_shares", np.float32, joints - 1, 2)
        require(bones.min() >= 0 and bones.max() < joints, "a bone ends at no joint")
        require(shares.min() >= 0 and shares.max() <= 1, "a bone's length is out of range")
        least_error_mm = archive.number("least_error_mm") if "least_error_mm" in archive else 0.0
        require(0 <= least_error_mm <= MAX_MAGNITUDE, "least_error_mm is out of range")
        stages, judge = _stages(archive, "stage", joints), _stage(archive, "judge", joints, 2)
        return cls(
            Detector(*(_grid_network(archive, name) for name in ("scout", "aligner", "verifier"))),
            PoseArrays(_forest(archive, joints), stages, judge),
            Skeleton(names, bones, shares),
            _stages(archive, "guide", joints) if "guides" in archive else (),
            least_error_mm,
        )


def _stages(archive: Archive, name: str, joints: int) -> tuple[PoseRegressor, ...]:
    count = archive.integer(f"{name}s")
    require(0 <= count <= MAX_STAGES, f"a cascade has at most {MAX_STAGES} stages")
    return tuple(_stage(archive, f"{name}{index}", joints, 3 * joints) for index in range(count))


def _network(archive: Archive, name: str, inputs: int, outputs: int) -> DenseNetwork:
    sizes = archive.array(f"{name}.sizes", np.int32, LAYERS + 1)
    require(
        sizes.min() >= 1
        and sizes.max() <= MAX_NEURONS
        and (sizes[0], sizes[-1]) == (inputs, outputs),
        f"the layers of {name} have impossible sizes",
    )
    weights = archive.array(f"{name}.weights", np.int8, int(sizes[:-1] @ sizes[1:]))
    scales = archive.array(f"{name}.scales", np.float32, int(sizes[1:].sum()))
    biases = archive.array(f"{name}.biases", np.float32, len(scales))
    require(
        np.abs(scales).max() <= 1 and np.abs(biases).max() <= MAX_MAGNITUDE,
        f"the weights of {name} are out of range",
    )
    return DenseNetwork(sizes, weights, scales, biases)


def _length_mm(archive: Archive, name: str) -> float:
    length_mm = archive.number(name)
    require(1 <= length_mm <= MAX_MAGNITUDE, f"{name} is out of range")
    return length_mm


def _grid_network(archive: Archive, name: str) -> GridNetwork:
    side = archive.integer(f"{name}.side")
    require(side >= 1, f"the grid of {name} is empty")
    network = _network(archive, name, side * side, OUTPUTS)
    return GridNetwork(side, _length_mm(archive, f"{name}.step_mm"), network)


def _stage(archive: Archive, name: str, joints: int, outputs: int) -> PoseRegressor:
    probes = archive.array(f"{name}.probes", np.int32, None, 3)
    require(
        (
            (probes >= (0, -MAX_MAGNITUDE, -MAX_MAGNITUDE))
            & (probes <= (joints, MAX_MAGNITUDE, MAX_MAGNITUDE))
        ).all(),
        f"a probe of {name} is out of range",
    )
    repeats = archive.integer(f"{name}.repeats")
    require(1 <= repeats <= MAX_REPEATS, f"a stage runs 1 to {MAX_REPEATS} times")
    network = _network(archive, name, len(probes) + 3 * joints, outputs)
    return PoseRegressor(probes, _length_mm(archive, f"{name}.reach_mm"), repeats, network)


def _forest(archive: Archive, joints: int) -> SipForest:
    """Prove that every walk ends soon, and meets each joint exactly once."""
    nodes = archive.array("sip_nodes", SIP_NODE, None)
    roots = archive.array("sip_roots", np.int32, None)
    require(1 <= len(roots) <= MAX_TREES, f"a forest has 1 to {MAX_TREES} trees")
    require(roots.min() >= 0 and roots.max() < len(nodes), "a tree's root is not a node")
    require(nodes["kind"].max() <= LEAF, "a node is of no known kind")
    is_leaf = nodes["kind"] == LEAF
    leaves, inner = nodes[is_leaf], np.flatnonzero(~is_leaf)
    left = nodes["left"][inner].astype(np.int64)
    require(
        ((left > inner) & (left + 1 < len(nodes))).all(),
        "a node points backwards or outside the forest",
    )
    require(
        ((leaves["joint"] < joints) & (leaves["value"] >= 1) & (leaves["value"] <= MAX_VOTE)).all(),
        "a leaf has an impossible joint or weight",
    )
    parents = np.bincount(np.concatenate([roots, left, left + 1]), minlength=len(nodes))
    require((parents == 1).all(), "a node has no parent, or more than one")
    level = roots
    for _ in range(MAX_TREE_DEPTH):
        firsts = nodes["left"][level[~is_leaf[level]]]
        level = np.concatenate([firsts, firsts + 1])
        if not len(level):
            break
    require(not len(level), f"a tree is deeper than {MAX_TREE_DEPTH}")

    sets = joint_sets(nodes)
    first, second = sets[left], sets[left + 1]
    agree = np.where(nodes["kind"][inner] == DIVISION, (first & second) == 0, first == second)
    require(
        agree.all() and (sets[roots] == (1 << joints) - 1).all(), "a tree misses or repeats a joint"
    )
    return SipForest(nodes, roots, joints)

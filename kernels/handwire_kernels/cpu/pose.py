"""The SIP forest and the cascade. Twin of `vote` and `run_stage` in `cuda/depth.cu`."""

import numpy as np

from handwire_kernels.arrays import F32, I8, I32, Array
from handwire_kernels.cpu.dense import NetworkArrays, arrays_of, run_network, scratch
from handwire_kernels.jit import jit
from handwire_kernels.pose_layout import (
    DIVISION,
    FAR,
    LEAF,
    MAX_JOINTS,
    PATCH_SIDE,
    PATCH_STEP_MM,
    POSE_INPUT_MM,
    SIP_STEPS_PER_MM,
    PoseArrays,
    PoseRegressor,
    Poses,
)
from handwire_kernels.subroutine import subroutine

f32, u64 = np.float32, np.uint64


def estimate(patches: I8, distances: F32, model: PoseArrays, starts: F32 | None = None) -> Poses:
    forest = model.forest
    voted = vote(patches, forest.nodes, forest.roots, forest.joints) if starts is None else starts
    refined = voted
    for stage in model.stages:
        refined = refine(patches, distances, refined, stage)
    return Poses(voted, refined, answer(patches, distances, refined, model.judge))


def refine(patches: I8, distances: F32, poses: F32, stage: PoseRegressor) -> F32:
    for _ in range(stage.repeats):
        poses = poses + answer(patches, distances, poses, stage).reshape(poses.shape)
    return poses


def answer(patches: I8, distances: F32, poses: F32, stage: PoseRegressor) -> F32:
    network = arrays_of(stage.network)
    return _answer(patches, distances, poses, stage.probes, stage.reach_mm, network)


@subroutine
def patch_at(patch: I8, x: int, y: int) -> int:
    inside = (u64(x) < u64(PATCH_SIDE)) & (u64(y) < u64(PATCH_SIDE))
    sample: int = patch[u64(y * PATCH_SIDE + x if inside else 0)]
    return sample if inside else FAR


@jit
def sip_pixel(position: int) -> int:
    return position // (SIP_STEPS_PER_MM * PATCH_STEP_MM) + PATCH_SIDE // 2


@subroutine
def sip_feature(patch: I8, x: int, y: int, probes: I8) -> int:
    """Return equation 2's feature. The patch is already scaled by the depth of its centre."""
    return patch_at(patch, x + probes[0], y + probes[1]) - patch_at(
        patch, x + probes[2], y + probes[3]
    )


@jit
def vote(patches: I8, nodes: Array, roots: I32, joints: int) -> F32:
    poses = np.empty((len(patches), joints, 3), np.float32)
    waiting = np.empty((MAX_JOINTS, 4), np.int64)  # a node and the SIP that it starts from
    for index in range(len(patches)):
        patch = patches[index]
        sums = np.zeros((joints, 4), np.int64)
        for root in roots:
            at, x, y, z, depth = np.int64(root), 0, 0, 0, 0
            while True:
                node = nodes[at]
                x, y, z = x + node["shift"][0], y + node["shift"][1], z + node["shift"][2]
                at = node["left"]
                if node["kind"] == DIVISION:
                    for field, value in enumerate((at + 1, x, y, z)):
                        waiting[depth, field] = value
                    depth += 1
                elif node["kind"] == LEAF:
                    for field, value in enumerate((x, y, z, np.int64(1))):
                        sums[node["joint"], field] += value * node["value"]
                    if not depth:
                        break
                    depth -= 1
                    at, x, y, z = waiting[depth]
                else:
                    feature = sip_feature(patch, sip_pixel(x), sip_pixel(y), node["probes"])
                    at += feature >= node["value"]
        for joint in range(joints):
            for axis in range(3):
                poses[index, joint, axis] = f32(sums[joint, axis]) / f32(
                    sums[joint, 3] * SIP_STEPS_PER_MM
                )
    return poses


@subroutine
def joint_pixel(position: np.float32, depth: np.float32, distance: np.float32) -> np.int32:
    """Return where a joint shows in the patch, with perspective, at most a little beyond it."""
    zoom = distance / max(distance + depth, f32(1)) * f32(1 / PATCH_STEP_MM)
    pixel = position * zoom + f32(PATCH_SIDE)
    return np.int32(min(pixel, f32(2 * PATCH_SIDE)) if pixel > 0 else f32(0)) - PATCH_SIDE // 2


@subroutine
def stage_inputs(
    patch: I8, distance: np.float32, pose: F32, probes: I32, reach_mm: float, inputs: F32
) -> None:
    joints, reach = len(pose), f32(reach_mm)
    anchors, depths = np.empty((joints + 1, 2), np.int32), np.empty(joints + 1, np.float32)
    anchors[joints, 0] = anchors[joints, 1] = PATCH_SIDE // 2
    depths[joints] = 0
    for joint in range(joints):
        depths[joint] = pose[joint, 2]
        for axis in range(2):
            anchors[joint, axis] = joint_pixel(pose[joint, axis], depths[joint], distance)
        for axis in range(3):
            inputs[len(probes) + 3 * joint + axis] = pose[joint, axis] * f32(1 / POSE_INPUT_MM)
    unit = f32(1) / reach
    for i in range(len(probes)):
        anchor = u64(probes[i, 0])
        sample = patch_at(
            patch, anchors[anchor, 0] + probes[i, 1], anchors[anchor, 1] + probes[i, 2]
        )
        nearness = min(max(reach - (f32(sample) - depths[anchor]), f32(0)), reach + reach)
        inputs[i] = nearness * unit if sample < FAR else f32(0)


@jit
def _answer(
    patches: I8, distances: F32, poses: F32, probes: I32, reach_mm: float, network: NetworkArrays
) -> F32:
    values, sums, rows = scratch()
    answers = np.empty((len(patches), network[0][-1]), np.float32)
    for index in range(len(patches)):
        stage_inputs(patches[index], distances[index], poses[index], probes, reach_mm, values)
        run_network(network, values, sums, rows)
        for j in range(answers.shape[1]):
            answers[index, j] = values[j]
    return answers

"""How far apart the joints of each training hand are, and their division into two groups."""

import math

import numpy as np

from handwire_kernels.arrays import F32, F64, I8, I32, U8, Bool
from handwire_kernels.cpu.pose import joint_pixel, patch_at
from handwire_kernels.jit import jit

UNIT_MM = 2  # of the stored distances
GAP_MM = 25  # a line this far in front of the surface crosses empty space
SAMPLES_A_LINE = 6


@jit
def joint_distances(pixels: I8, distances: F32, joints: F32, bones: I32, geodesic: bool) -> U8:
    """Return (n, joints, joints) distances: the paper's geodesic delta, or else straight ones.

    A geodesic is the shortest path along bones and along lines that do not leave the hand.
    """
    count = joints.shape[1]
    result = np.empty((len(joints), count, count), np.uint8)
    is_bone = np.zeros((count, count), np.bool_)
    for first, second in bones:
        is_bone[first, second] = is_bone[second, first] = True
    lengths = np.zeros((count, count), np.float32)
    for n in range(len(joints)):
        pose = joints[n]
        for i in range(count):
            for j in range(i):
                length = math.sqrt(
                    (pose[i, 0] - pose[j, 0]) ** 2
                    + (pose[i, 1] - pose[j, 1]) ** 2
                    + (pose[i, 2] - pose[j, 2]) ** 2
                )
                if (
                    geodesic
                    and not is_bone[i, j]
                    and _leaves_hand(pixels[n], distances[n], pose[i], pose[j])
                ):
                    length = np.inf
                lengths[i, j] = lengths[j, i] = length
        for via in range(count if geodesic else 0):  # Floyd and Warshall
            for i in range(count):
                for j in range(count):
                    lengths[i, j] = min(lengths[i, j], lengths[i, via] + lengths[via, j])
        for i in range(count):
            for j in range(count):
                result[n, i, j] = min(lengths[i, j] / UNIT_MM + 0.5, 255)
    return result


@jit
def _leaves_hand(patch: I8, distance: np.float32, start: F32, end: F32) -> bool:
    for step in range(1, SAMPLES_A_LINE + 1):
        share = np.float32(step / (SAMPLES_A_LINE + 1))
        z = start[2] + share * (end[2] - start[2])
        x = joint_pixel(start[0] + share * (end[0] - start[0]), z, distance)
        y = joint_pixel(start[1] + share * (end[1] - start[1]), z, distance)
        if patch_at(patch, np.int64(x), np.int64(y)) > z + GAP_MM:  # type: ignore[arg-type]
            return True
    return False


@jit
def divide(distances: U8, samples: I32, joints: I32) -> Bool:
    """Tell which of `joints` go with the first of the two best medoids (equations 4 and 5)."""
    count = len(joints)
    summed: F64 = np.zeros((count, count))
    for sample in samples:
        for i in range(count):
            for j in range(count):
                summed[i, j] += distances[sample, joints[i], joints[j]]
    least, medoids = np.inf, (0, 1)
    for first in range(count):  # few enough joints to try every pair
        for second in range(first + 1, count):
            distortion = 0.0
            for i in range(count):
                distortion += min(summed[first, i], summed[second, i])
            if distortion < least:
                least, medoids = distortion, (first, second)
    with_first: Bool = summed[medoids[0]] <= summed[medoids[1]]
    with_first[medoids[1]] = False  # even if the two coincide
    return with_first

"""Tabulates forests. A colour forest is a function of three bytes whose leaves are boxes."""

from functools import cache

import cv2
import numpy as np

from handwire_kernels.arrays import I32, U16, U32, Array
from handwire_kernels.color_layout import ColorTables, Forests
from handwire_kernels.jit import jit

COLUMN_BYTES = 512


def tabulate(forests: Forests) -> ColorTables:
    ranks = _threshold_ranks(forests)
    shapes = ranks[:, 1:, -1] + 1  # (forests, 2): distinct a, distinct b
    starts = np.concatenate([[0], np.cumsum(shapes.prod(axis=1))])
    columns = np.empty((starts[-1], 256), np.uint16)
    corners = np.empty((shapes + 1).prod(axis=1).max() * 257, np.uint32)
    for index in range(len(forests)):
        first_tree, end_tree = forests.forest_starts[index : index + 2]
        _paint(
            forests.nodes,
            forests.tree_starts[first_tree : end_tree + 1],
            ranks[index],
            corners,
            columns[starts[index] : starts[index + 1]].reshape(*shapes[index], 256),
        )
    column_of = ranks[:, 1:].copy()
    column_of[:, 0] = column_of[:, 0] * shapes[:, 1:] + starts[:-1, None]
    return ColorTables(lab_of_bgr(), column_of, columns)


def table_bytes(forests: Forests) -> int:
    return int((_threshold_ranks(forests)[:, 1:, -1] + 1).prod(axis=1).sum()) * COLUMN_BYTES


@cache
def lab_of_bgr() -> U32:
    """Return every colour's Lab value by OpenCV's conversion, which training uses too."""
    table = np.empty((256, 256, 256, 4), np.uint8)
    plane = np.empty((256, 256, 3), np.uint8)
    plane[..., 1], plane[..., 0] = np.indices((256, 256))
    for red in range(256):
        plane[..., 2] = red
        cv2.cvtColor(cv2.cvtColor(plane, cv2.COLOR_BGR2Lab), cv2.COLOR_BGR2BGRA, dst=table[red])
    packed = table.view(np.uint32).reshape(-1)
    packed &= 0xFFFFFF
    return packed


def _threshold_ranks(forests: Forests) -> I32:
    """Return (forests, 3, 256): the interval between thresholds that each channel value is in.

    Lightness keeps all its 256 values apart.
    """
    node_starts = forests.tree_starts[forests.forest_starts]
    owner = np.repeat(np.arange(len(forests)), np.diff(node_starts))
    is_split = forests.nodes["left"] != 0
    splits = forests.nodes[is_split]
    is_cut = np.zeros((len(forests), 3, 256), bool)
    is_cut[owner[is_split], splits["channel"], splits["threshold"]] = True
    is_cut[:, 0] = True
    return np.asarray(np.cumsum(is_cut, axis=2) - is_cut, np.int32)


@jit
def _paint(nodes: Array, tree_starts: I32, ranks: I32, scratch: U32, table: U16) -> None:
    """Mark each leaf's eight corners, then integrate: the cost does not grow with box size."""
    a_cells, b_cells, _ = table.shape
    corners = scratch[: (a_cells + 1) * (b_cells + 1) * 257]
    corners[:] = 0
    sums = corners.reshape(a_cells + 1, b_cells + 1, 257)
    trees = len(tree_starts) - 1
    for tree in range(trees):
        _mark_leaves(nodes[tree_starts[tree] : tree_starts[tree + 1]], ranks, sums)

    along_a = np.zeros((b_cells, 256), np.uint32)
    along_b = np.empty(256, np.uint32)
    for a in range(a_cells):
        along_b[:] = 0
        for b in range(b_cells):
            running = np.uint32(0)
            marks, total, out = sums[a, b], along_a[b], table[a, b]
            for lightness in range(256):
                running += marks[lightness]
                marks[lightness] = running
            for lightness in range(256):
                along_b[lightness] += marks[lightness]
                total[lightness] += along_b[lightness]
                # Exact, as sums stay below 2**24, and unlike integer division it vectorises.
                out[lightness] = np.int32((np.int32(total[lightness]) + trees // 2) / trees)


@jit
def _mark_leaves(nodes: Array, ranks: I32, corners: U32) -> None:
    boxes = np.empty((len(nodes), 3, 2), np.int32)  # per channel: first cell, one past the last
    boxes[0, :, 0] = 0
    boxes[0, :, 1] = ranks[:, 255] + 1
    for index in range(len(nodes)):  # parents come before their children
        node, box = nodes[index], boxes[index]
        if node["left"]:
            axis = node["channel"]
            cut = min(max(ranks[axis, node["threshold"]] + 1, box[axis, 0]), box[axis, 1])
            for other in range(3):
                for end in range(2):
                    boxes[node["left"], other, end] = box[other, end]
                    boxes[node["right"], other, end] = box[other, end]
            boxes[node["left"], axis, 1] = cut
            boxes[node["right"], axis, 0] = cut
        else:
            for corner in range(8):
                i, j, k = corner & 1, corner >> 1 & 1, corner >> 2
                sign = 1 - 2 * (i ^ j ^ k)
                corners[box[1, j], box[2, k], box[0, i]] += sign * node["value"]

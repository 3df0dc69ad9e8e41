"""Flat forests: from scikit-learn, joined, and checked."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from handwire.errors import require
from handwire_kernels.arrays import I32, Array
from handwire_kernels.color_layout import CERTAIN, NODE, Forests

MAX_FORESTS = 1000
MAX_TREES = 256  # a forest
MAX_NODES = 1 << 16  # a tree: children are 16-bit


def from_sklearn(regressor: Any) -> Forests:
    trees = [_flatten(estimator.tree_) for estimator in regressor.estimators_]
    return Forests(np.concatenate(trees), _starts(list(map(len, trees))), _starts([len(trees)]))


def _flatten(tree: Any) -> Array:
    splits = tree.children_left >= 0
    nodes = np.zeros(tree.node_count, NODE)
    nodes["channel"][splits] = tree.feature[splits]
    # For whole numbers, x <= t exactly when x <= floor(t).
    nodes["threshold"][splits] = np.floor(tree.threshold[splits])
    nodes["left"][splits] = tree.children_left[splits]
    nodes["right"][splits] = tree.children_right[splits]
    nodes["value"][~splits] = np.rint(tree.value[~splits, 0, 0] * CERTAIN)
    return nodes


def join(parts: Sequence[Forests]) -> Forests:
    return Forests(
        np.concatenate([part.nodes for part in parts]),
        _starts(np.concatenate([np.diff(part.tree_starts) for part in parts])),
        _starts(np.concatenate([np.diff(part.forest_starts) for part in parts])),
    )


def _starts(sizes: Sequence[int] | Array) -> I32:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)


def check(forests: Forests) -> None:
    """Prove that every walk stays inside its tree and ends."""
    nodes = forests.nodes
    tree_sizes = _checked_sizes(forests.tree_starts, len(nodes), MAX_NODES, "tree", "nodes")
    _checked_sizes(forests.forest_starts, len(tree_sizes), MAX_TREES, "forest", "trees")
    require(len(forests) <= MAX_FORESTS, f"{len(forests)} forests; the limit is {MAX_FORESTS}")
    require(nodes["channel"].max() <= 2, "a node tests a channel that Lab does not have")
    require(nodes["value"].max() <= CERTAIN, "a leaf holds a probability above 1")

    splits = np.flatnonzero(nodes["left"])
    root = np.repeat(forests.tree_starts[:-1], tree_sizes)[splits]
    end = np.repeat(forests.tree_starts[1:], tree_sizes)[splits]
    children = root + np.stack([nodes["left"][splits], nodes["right"][splits]])
    require(
        ((children > splits) & (children < end)).all(),
        "a node points backwards or outside its tree",
    )
    parents = np.bincount(children.ravel(), minlength=len(nodes))
    parents[forests.tree_starts[:-1]] += 1
    require((parents == 1).all(), "a node has no parent, or more than one")


def _checked_sizes(starts: I32, total: int, limit: int, whole: str, parts: str) -> Array:
    require(
        len(starts) >= 2 and starts[0] == 0 and starts[-1] == total,
        f"the {whole}s do not cover the {parts}",
    )
    sizes = np.diff(starts.astype(np.int64))
    require(sizes.min() >= 1 and sizes.max() <= limit, f"a {whole} must have 1 to {limit} {parts}")
    return sizes

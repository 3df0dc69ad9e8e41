"""Learns a user's own pose from a few seconds of example."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from handwire.errors import require
from handwire.estimators.actions.estimator import TAUGHT_RADIUS, shape_distances
from handwire.estimators.actions.model import (
    EXAMPLES_A_GESTURE,
    MAX_TAUGHT,
    TaughtGestures,
    check_name,
)
from handwire.estimators.actions.shapes import shape_features
from handwire.estimators.anatomy import MEDIAPIPE_JOINTS
from handwire.result import Result
from handwire_kernels.arrays import F32, F64

SECONDS = 3.0
MAX_FRAMES = 600  # of which the pose is chosen
MIN_STEADY_SHARE = 0.5


def teach(name: str, results: Iterable[Result], known: TaughtGestures) -> TaughtGestures:
    """Return `known` with the pose that the highest hand holds, in place of any of that name."""
    check_name(name)
    poses = _highest_hand(results)
    features = shape_features(poses)
    apart = np.array([shape_distances(features, each) for each in features])
    is_steady = apart[np.median(apart, axis=1).argmin()] < 1.5 * TAUGHT_RADIUS
    require(
        is_steady.mean() >= MIN_STEADY_SHARE, "the hand kept changing; hold one pose throughout"
    )
    steady = poses[is_steady]
    examples = steady[np.linspace(0, len(steady) - 1, EXAMPLES_A_GESTURE).round().astype(int)]

    others = [index for index, other in enumerate(known.names) if other != name]
    require(len(others) < MAX_TAUGHT, f"a file holds at most {MAX_TAUGHT} gestures")
    for index in others:
        gaps = shape_distances(
            shape_features(known.examples[index])[:, None], shape_features(examples)
        )
        require(
            np.median(gaps.min(axis=0)) > TAUGHT_RADIUS / 2,
            f"this pose is too like {known.names[index]!r} to tell them apart",
        )
    names = (*(known.names[index] for index in others), name)
    return replace(
        known, names=names, examples=np.concatenate([known.examples[others], examples[None]])
    )


def _highest_hand(results: Iterable[Result]) -> F32:
    """Return its joints in each frame of the first SECONDS after a hand appears."""
    by_side: dict[str, list[F64]] = defaultdict(list)
    first_s = None
    for result in results:
        hands = [hand for hand in result.hands if hand.joints is not None]
        if hands and result.joint_names == MEDIAPIPE_JOINTS:
            first_s = result.time if first_s is None else first_s
            highest = min(hands, key=lambda hand: hand.centre[1])
            by_side[highest.side].append(np.asarray(highest.joints))
        if first_s is not None and result.time - first_s >= SECONDS:
            break
    require(by_side, "no hand with joints was found")
    poses = max(by_side.values(), key=len)
    return np.array(poses[:: 1 + len(poses) // MAX_FRAMES], np.float32)

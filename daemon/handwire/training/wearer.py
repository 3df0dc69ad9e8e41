"""Fits the weights of `estimators/wearer.py`."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation
from sklearn.linear_model import LogisticRegression

from handwire.estimators.wearer import pose_features
from handwire.frame import Frame
from handwire.sources import open_source
from handwire.tracker import Tracker
from handwire_kernels.arrays import F64

# Files, the step between the frames that are used, and whether the camera is worn.
SETS = {
    "kitchen/clips/*": (15, True),
    "hot3d/**/*.mp4": (75, True),
    "holoassist/*.mp4": (4, True),
    "signing/*.mkv": (5, False),
    "hagrid/*/*": (1, False),
}
SURE_SIDE = 6.0  # log odds


def fit_wearer(data: Path) -> tuple[list[float], float]:
    """Return the weights and the bias. Each set counts alike."""
    random = np.random.default_rng(0)
    rows: list[tuple[list[float], bool, str]] = []
    for pattern, (step, is_worn) in SETS.items():
        for joints, leftness in _hands(sorted(data.glob(pattern)), step):
            shape = joints - joints.mean(axis=0)
            if pattern.startswith("hagrid"):  # crops, whose place in the picture is lost
                place = random.normal((0.2 * np.sign(leftness), 0, 1), (0.22, 0.2, 0))
                joints = shape + random.uniform(0.3, 1.2) * place
            rows.append((pose_features(joints, leftness), is_worn, pattern))
            if is_worn:  # turned about, it is the hand of someone across a table
                turn = Rotation.from_rotvec(np.array([0, 0.7, 0.7]) * random.normal(np.pi, 0.6))
                place = random.uniform(0.5, 1.2) * random.normal((0, -0.1, 1), (0.25, 0.18, 0))
                rows.append((pose_features(turn.apply(shape) + place, leftness), False, "opposite"))
    features, labels, sets = zip(*rows, strict=True)
    _, members, sizes = np.unique(sets, return_inverse=True, return_counts=True)
    model = LogisticRegression(C=0.3).fit(features, labels, (sizes.mean() / sizes)[members])
    return model.coef_[0].round(1).tolist(), round(float(model.intercept_[0]), 1)


def _hands(paths: list[Path], step: int) -> Iterator[tuple[F64, float]]:
    with Tracker(view="facing", estimate="joints", min_confidence=0.7) as tracker:
        for path in paths:
            for frame in islice(open_source(path).frames(), step // 2, None, step):
                for hand in tracker.process(Frame(frame.color, still=True)).hands:
                    assert hand.joints is not None
                    yield hand.joints, SURE_SIDE if hand.side == "left" else -SURE_SIDE

"""Trains the classifier of hand shapes, on real hands' estimated joints and on generated hands."""

from collections.abc import Sequence

import numpy as np
from sklearn.neural_network import MLPClassifier

from handwire.analysis.grip import grip
from handwire.estimators.actions.model import SHAPES
from handwire.estimators.actions.shapes import shape_features
from handwire.estimators.anatomy import MEDIAPIPE_JOINTS
from handwire.estimators.joints.crops import Crop
from handwire.estimators.joints.landmarks import read_landmarks
from handwire.estimators.joints.lifting import lift
from handwire.estimators.joints.model import JointModel
from handwire.support.camera import usual_intrinsics
from handwire.synthetic.gestures import random_angles
from handwire.synthetic.hand import Shape, articulate
from handwire.training.actions.corpus import MARGIN, PIXELS, Sample
from handwire_kernels.arrays import F32, F64
from handwire_kernels.cpu import CpuBackend

VIEWS = 3  # crops of each real hand
COPIES = {"hagrid": 8, "digits": 3}  # of each view, with noise; 2 for hands at work
GENERATED_A_SHAPE = 250
NOISE = 0.003  # metres
# Which of the four fingers are straight, and whether the thumb is out.
NAMED = {
    ("0000", False): "fist",
    ("0000", True): "thumb",
    ("1000", False): "point",
    ("1100", False): "victory",
    ("1100", True): "three",
    ("1110", False): "three",
    ("1111", False): "four",
    ("1111", True): "open_palm",
    ("0001", True): "call",
    ("1001", False): "horns",
}


def joints_of(samples: Sequence[Sample], model: JointModel) -> F64:
    """Return (samples, VIEWS, 21, 3), as the joint model sees them in slightly different crops."""
    random, network = np.random.default_rng(0), CpuBackend().network(model.fast).run
    camera = usual_intrinsics(3 * PIXELS, 3 * PIXELS)
    camera = (*camera[:2], PIXELS / 2, PIXELS / 2)
    joints = []
    for sample in samples:
        for view in range(VIEWS):
            x, y, zoom, angle = random.normal(0, (5, 5, 0.06, 0.12)) * bool(view)
            crop = Crop(
                PIXELS / 2 + x, PIXELS / 2 + y, PIXELS / MARGIN * (1 + zoom), angle, view == 1
            )
            joints.append(
                lift(read_landmarks(network, model.crop_pixels, sample.bgr, crop), camera)
            )
    return np.reshape(joints, (len(samples), VIEWS, 21, 3))


def train_shapes(samples: Sequence[Sample], joints: F64) -> tuple[F32, F32]:
    """Return the two layers of `ActionModel`."""
    random = np.random.default_rng(0)
    poses, shapes = _generated(random)
    for sample, views in zip(samples, joints, strict=True):
        # A hand round a handle has the shape of a fist. Only contact can tell them apart.
        is_closed = np.mean([grip(each, MEDIAPIPE_JOINTS, "left")["grab"] for each in views]) > 0.85
        is_at_work = sample.origin in ("kitchen", "hot3d", "holoassist") and not is_closed
        if shape := "none" if is_at_work else sample.shape:
            copies = np.repeat(views, COPIES.get(sample.origin, 2), axis=0)
            # Colour is least sure of depth.
            poses += list(copies * (1, 1, random.uniform(0.85, 1.15)))
            shapes += [shape] * len(copies)
    features = shape_features(np.array(poses) + random.normal(0, NOISE, (len(poses), 21, 3)))
    mean, spread = features.mean(axis=0), features.std(axis=0) + 0.05
    network = MLPClassifier(
        (64,), alpha=0.02, max_iter=40, tol=1e-3, n_iter_no_change=3, random_state=0
    )
    network.fit((features - mean) / spread, [SHAPES.index(shape) for shape in shapes])
    (first, second), (first_biases, second_biases) = network.coefs_, network.intercepts_
    hidden = np.vstack([first / spread[:, None], first_biases - (mean / spread) @ first])
    return hidden.astype(np.float32), np.vstack([second, second_biases]).astype(np.float32)


def _generated(random: np.random.Generator) -> tuple[list[F64], list[str]]:
    """Return poses whose angles leave no doubt of their names. They stand for depth's hands."""
    shape = Shape.varied(np.ones(60_000), random)
    angles = random_angles(shape, random)
    by_name: dict[str, list[F64]] = {name: [] for name in SHAPES}
    for bends, joints in zip(angles[:, 1:, 1:].sum(axis=2), articulate(shape, angles), strict=True):
        thumb_mm = np.linalg.norm(joints[4] - joints[[5, 6, 10, 13, 14]], axis=1)
        is_out, is_in = thumb_mm.min() > 55, thumb_mm[1:].min() < 35
        fingers = "".join("1" if bend < 35 else "0" if bend > 165 else "?" for bend in bends)
        is_relaxed = ((bends > 70) & (bends < 135)).sum() >= 3
        name = "none" if is_relaxed else (is_out or is_in) and NAMED.get((fingers, is_out))
        if name and len(by_name[name]) < GENERATED_A_SHAPE * (4 if name == "none" else 1):
            by_name[name].append(joints / 1000)
    pairs = [(pose, name) for name, poses in by_name.items() for pose in poses]
    return [pose for pose, _ in pairs], [name for _, name in pairs]

"""Trains the classifier of hand shapes, on real hands' estimated joints and on generated hands."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch.nn import functional

from handwire.analysis.grip import grip
from handwire.estimators.actions.model import SHAPES
from handwire.estimators.actions.shapes import FEATURES, shape_features
from handwire.estimators.anatomy import MEDIAPIPE_JOINTS
from handwire.estimators.joints.crops import Crop
from handwire.estimators.joints.lifting import lift
from handwire.support.camera import usual_intrinsics
from handwire.synthetic.gestures import random_angles
from handwire.synthetic.hand import Shape, articulate
from handwire.training.actions.corpus import PIXELS, WHOLE, LandmarkReader, Sample
from handwire_kernels.arrays import F32, F64

Example = tuple[F64, str]  # joints in metres, and one of SHAPES

DRAWS = {"hagrid": 9000, "digits": 4000, "work": 4000, "generated": 3000}
HAGRID_VIEWS = 5  # slightly different crops of each hand, which give different errors
GENERATED_A_SHAPE = 250
# A hand round a handle is a fist, and one flat on a box an open palm. Only contact can tell.
FLAT_GRAB, CLOSED_GRAB = 0.15, 0.7
# Colour is least sure of depth.
STRETCH, NOISE_M = (0.05, 0.05, 0.15), (0.003, 0.003, 0.0045)
HIDDEN, STEPS, BATCH, RATE = 64, 1000, 128, 4e-3
CAMERA = (*usual_intrinsics(3 * PIXELS, 3 * PIXELS)[:2], WHOLE.x, WHOLE.y)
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


def train_shapes(samples: Iterable[Sample]) -> tuple[F32, F32]:
    """Return the two layers of `ActionModel`. Samples with no shape are hands at work."""
    random, reader, groups = np.random.default_rng(0), LandmarkReader(), defaultdict(list)
    groups["generated"] = _generated(random)
    for sample in samples:
        groups[sample.origin if sample.shape else "work"] += _views(sample, reader, random)
    examples = [
        each for name, count in DRAWS.items() for each in _drawn(groups[name], count, random)
    ]
    joints = np.array([joints for joints, _ in examples])
    joints *= np.exp(random.normal(0, STRETCH, (len(joints), 1, 3)))
    features = shape_features(joints + random.normal(0, NOISE_M, joints.shape))
    return _fitted(features, [SHAPES.index(shape) for _, shape in examples])


def _views(
    sample: Sample, reader: LandmarkReader, random: np.random.Generator
) -> Iterator[Example]:
    for view in range(HAGRID_VIEWS if sample.origin == "hagrid" else 1):
        x, y, zoom, angle = random.normal(0, (3, 3, 0.06, 0.12)) * bool(view)
        crop = Crop(WHOLE.x + x, WHOLE.y + y, WHOLE.size * (1 + zoom), angle, view % 2 == 1)
        joints = lift(reader.read(sample, crop), CAMERA)
        grab = grip(joints, MEDIAPIPE_JOINTS, "left")["grab"]
        if sample.shape or FLAT_GRAB * sample.is_contact <= grab < CLOSED_GRAB:
            yield joints, sample.shape or "none"


def _drawn(examples: list[Example], count: int, random: np.random.Generator) -> list[Example]:
    """Draw with replacement, and favour the shapes that have few examples."""
    sizes = Counter(shape for _, shape in examples)
    chances = np.array([sizes[shape] ** -0.7 for _, shape in examples])
    return [examples[i] for i in random.choice(len(examples), count, p=chances / chances.sum())]


def _fitted(features: F32, classes: list[int]) -> tuple[F32, F32]:
    mean, spread = features.mean(axis=0), features.std(axis=0) + 0.05
    inputs, labels = torch.tensor((features - mean) / spread), torch.tensor(classes)
    torch.manual_seed(0)
    layers = (
        torch.nn.Linear(FEATURES, HIDDEN),
        torch.nn.ReLU(),
        torch.nn.Linear(HIDDEN, len(SHAPES)),
    )
    network = torch.nn.Sequential(*layers)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    for step, rows in enumerate(torch.randint(len(inputs), (STEPS, BATCH))):
        optimiser.param_groups[0]["lr"] = RATE * (1 - step / STEPS)
        optimiser.zero_grad()
        functional.cross_entropy(
            network(inputs[rows]), labels[rows], label_smoothing=0.02
        ).backward()
        optimiser.step()
    first, first_biases, second, second_biases = (p.detach().numpy() for p in network.parameters())
    hidden = np.vstack([first.T / spread[:, None], first_biases - first @ (mean / spread)])
    return hidden, np.vstack([second.T, second_biases])


def _generated(random: np.random.Generator) -> list[Example]:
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
    return [(pose, name) for name, poses in by_name.items() for pose in poses]

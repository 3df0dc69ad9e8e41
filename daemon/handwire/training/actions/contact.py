"""Trains the contact network, on labelled crops and on free hands pasted into other scenes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from torch.nn import functional

from handwire.estimators.actions.model import CONTACT_PIXELS
from handwire.estimators.joints.crops import Crop
from handwire.estimators.joints.landmarks import read_landmarks
from handwire.estimators.joints.model import JointModel
from handwire.estimators.masks.crop import CropMasker, CropMaskModel
from handwire.models.store import shipped_model
from handwire.support.parallel import Progress
from handwire.training.actions.corpus import MARGIN, PIXELS, Sample
from handwire.training.joints.augmentation import degraded
from handwire.training.networks.anchored import Schedule, fit
from handwire.training.networks.forward import Tensor
from handwire_kernels.arrays import F64, U8, Array
from handwire_kernels.cpu import CpuBackend
from handwire_kernels.network_layout import Network

BATCH = 32
# The share of a batch for each set and label. Free hands in first-person video are the rare ones.
SHARES = {
    ("kitchen", True): 0.13,
    ("hot3d", True): 0.24,
    ("holoassist", True): 0.04,
    ("kitchen", False): 0.03,
    ("hot3d", False): 0.3,
    ("holoassist", False): 0.01,
    ("hagrid", False): 0.15,
    ("signing", False): 0.05,
    ("digits", False): 0.05,
}
NEW_SCENE, GIVEN_OBJECT = 0.6, 0.2  # the shares of free hands that get each
NO_HANDS = np.zeros((0, 21, 2))  # so that `degraded` lays no object over one


def train_contact(
    start: Network, samples: Sequence[Sample], steps: int, checkpoint: Path, progress: Progress
) -> Network:
    schedule = Schedule(steps, 2e-3, 9)
    return wary(fit(start, _Batches(samples), _loss, schedule, checkpoint, progress))


def wary(network: Network) -> Network:
    """Lower the last bias, since on held-out crops free hands are the ones most often mistaken."""
    weights = network.weights.copy()
    weights[-1] -= 0.7
    return replace(network, weights=weights)


def _loss(outputs: list[Tensor], labels: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(outputs[0].flatten(), 0.03 + 0.94 * labels)


class _Batches:
    """Without the pasting, the network learns which room a crop is from."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self._groups = [[s for s in samples if (s.origin, s.is_contact) == key] for key in SHARES]
        shares = np.array(list(SHARES.values())) * [bool(group) for group in self._groups]
        self._shares = shares / shares.sum()
        self._scenes = [each.bgr for each in samples if each.origin != "digits"]
        joints, backend = shipped_model(JointModel), CpuBackend()
        network, masker = (
            backend.network(joints.fast).run,
            CropMasker(shipped_model(CropMaskModel), backend),
        )
        self._cutouts: dict[int, tuple[F64, U8]] = {}
        for sample in (each for each in samples if not each.is_contact):
            whole = Crop(PIXELS / 2, PIXELS / 2, PIXELS / MARGIN)
            points = read_landmarks(network, joints.crop_pixels, sample.bgr, whole).points[:, :2]
            cover = np.zeros((PIXELS, PIXELS), np.uint8)
            cv2.fillPoly(cover, masker.contours(sample.bgr, points), (255,))
            x, y = points[0].astype(int).tolist()
            cv2.line(cover, (x, y), (x, PIXELS), (255,), PIXELS // 6)  # the forearm, roughly
            self._cutouts[id(sample)] = points, np.asarray(cv2.blur(cover, (3, 3)), np.uint8)

    def __call__(self, random: np.random.Generator) -> list[Array]:
        pictures, labels = [], []
        for group in random.choice(len(self._groups), BATCH, p=self._shares):
            sample = self._groups[group][random.integers(len(self._groups[group]))]
            bgr, is_contact = sample.bgr, sample.is_contact
            if not is_contact:
                points, cover = self._cutouts[id(sample)]
                behind = self._patch(random) if random.random() < NEW_SCENE else bgr
                if is_contact := random.random() < GIVEN_OBJECT:
                    behind, cover = self._with_object(behind, cover, points, random)
                weights = cover.astype(np.float32)
                bgr = np.asarray(cv2.blendLinear(bgr, behind, weights, 255 - weights), np.uint8)
            x, y, zoom, angle = random.normal(0, (7, 7, 0.13, 0.3))
            size = PIXELS / MARGIN * np.exp(zoom)
            crop = Crop(PIXELS / 2 + x, PIXELS / 2 + y, size, angle, random.random() < 0.5)
            picture = crop.cut(bgr, CONTACT_PIXELS)
            pictures.append(degraded(picture, NO_HANDS, picture, random))
            labels.append(is_contact)
        return [np.stack(pictures), np.array(labels, float)]

    def _patch(self, random: np.random.Generator) -> U8:
        """Return an enlarged corner of another crop, which the hand there does not reach."""
        scene, side = self._scenes[random.integers(len(self._scenes))], random.integers(40, 100)
        corner = scene[:: random.choice([-1, 1]), :: random.choice([-1, 1])][:side, :side]
        return np.asarray(cv2.resize(corner, (PIXELS, PIXELS)), np.uint8)

    def _with_object(
        self, behind: U8, cover: U8, points: F64, random: np.random.Generator
    ) -> tuple[U8, U8]:
        """Put a bar or a disc at the fingertips, so that it hides the ends of some."""
        centre = points[[4, 8, 8, 12]].mean(axis=0) + random.normal(0, 6, 2)
        sides = random.uniform((12, 50), (80, 150))
        box = (tuple(centre), tuple(sides), random.uniform(0, 180))
        shape = np.zeros_like(cover)
        if random.random() < 0.5:
            cv2.ellipse(shape, box, (255,), -1)
        else:
            cv2.fillConvexPoly(shape, cv2.boxPoints(box).astype(np.int32), (255,))
        texture = self._patch(random) // 2 + random.integers(0, 128, 3, np.uint8)
        in_front = np.zeros_like(cover)
        for tip in random.permutation([8, 12, 16, 20])[: random.integers(1, 5)]:
            cv2.circle(in_front, points[tip].astype(int).tolist(), 20, (255,), -1)
        return np.where(shape[..., None], texture, behind), cover & ~(shape & in_front)

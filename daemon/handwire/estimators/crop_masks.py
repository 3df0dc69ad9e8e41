"""Gives a mask to each hand that has joints, where the whole frame's mask has missed it."""

from dataclasses import replace

import cv2
import numpy as np

from handwire.estimators.base import Detection, Estimator, Findings, Hints, Mask, Options
from handwire.estimators.masks.crop import CropMasker, CropMaskModel
from handwire.frame import Frame
from handwire_kernels.arrays import F64, I32
from handwire_kernels.backend import Backend

PROBES = [2, 5, 6, 9, 10, 13, 17]  # joints that a held thing seldom hides
MAX_MISSED_PROBES = 3


class CropMaskEstimator(Estimator):
    def __init__(self, model: CropMaskModel, backend: Backend, options: Options) -> None:
        self._masker = CropMasker(model, backend)

    def detect(self, frame: Frame, _: object, hints: Hints) -> Findings:
        return Findings([self._with_mask(each, frame) for each in hints.found])

    def _with_mask(self, found: Detection, frame: Frame) -> Detection:
        pose = found.standard_pose()
        if not pose or pose.source == "depth":
            return found
        mask = found.mask
        # A model that the user has calibrated knows the hand better than the crop's network.
        if mask and not (mask.assumes_wearer and _misses(mask, pose.keypoints, frame.size)):
            return found
        contours = self._masker.contours(frame.images["color"], pose.keypoints)
        if not contours:
            return found
        if not mask:
            return replace(found, mask=Mask(pose.confidence, pose.centre, pose.angle, contours))
        return replace(found, mask=replace(mask, contours=_union(mask.contours, contours)))


def _misses(mask: Mask, keypoints: F64, size: tuple[int, int]) -> bool:
    """Tell whether the mask has the arm, or a part of the hand, and lacks the rest."""
    probes = [
        (x, y) for x, y in keypoints[PROBES].tolist() if 0 <= x < size[0] and 0 <= y < size[1]
    ]
    missed = sum(
        all(cv2.pointPolygonTest(contour, probe, False) < 0 for contour in mask.contours)
        for probe in probes
    )
    return missed > MAX_MISSED_PROBES


def _union(one: list[I32], other: list[I32]) -> list[I32]:
    left, top, width, height = cv2.boundingRect(np.concatenate(one + other))
    cover = np.zeros((height, width), np.uint8)
    for contours in (one, other):
        cv2.fillPoly(cover, contours, (1,), offset=(-left, -top))
    borders, _ = cv2.findContours(cover, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top))
    return [np.asarray(border[:, 0], np.int32) for border in borders]

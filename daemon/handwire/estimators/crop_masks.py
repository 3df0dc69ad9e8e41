"""Gives a mask to each hand that has joints and no mask yet."""

from dataclasses import replace

from handwire.estimators.base import Detection, Estimator, Findings, Hints, Mask, Options
from handwire.estimators.masks.crop import CropMasker, CropMaskModel
from handwire.frame import Frame
from handwire_kernels.backend import Backend


class CropMaskEstimator(Estimator):
    def __init__(self, model: CropMaskModel, backend: Backend, options: Options) -> None:
        self._masker = CropMasker(model, backend)

    def detect(self, frame: Frame, _: object, hints: Hints) -> Findings:
        return Findings([self._with_mask(each, frame) for each in hints.found])

    def _with_mask(self, found: Detection, frame: Frame) -> Detection:
        pose = found.standard_pose()
        if found.mask or not pose or pose.source == "depth":
            return found
        contours = self._masker.contours(frame.images["color"], pose.keypoints)
        mask = Mask(pose.confidence, pose.centre, pose.angle, contours) if contours else None
        return replace(found, mask=mask)

"""The estimators, in the order that they run. Each has its own kind of model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from handwire.estimators.actions.estimator import ActionEstimator, TaughtEstimator
from handwire.estimators.actions.model import ActionModel, TaughtGestures
from handwire.estimators.arrays import Model
from handwire.estimators.base import Estimator, Options
from handwire.estimators.color_joints import ColorJointEstimator
from handwire.estimators.crop_masks import CropMaskEstimator
from handwire.estimators.depth.estimator import DepthEstimator
from handwire.estimators.depth.model import PoseModel
from handwire.estimators.forests.estimator import ForestEstimator
from handwire.estimators.joints.model import JointModel
from handwire.estimators.margins import WithinMargins
from handwire.estimators.masks.crop import CropMaskModel
from handwire.estimators.masks.estimator import MaskEstimator
from handwire.estimators.masks.model import ColorModel
from handwire.frame import Frame
from handwire_kernels.backend import Backend


class Row(NamedTuple):
    model: type[Model]
    make: Callable[[Any, Backend, Options], Estimator]
    suits: Callable[[Frame, Options], bool]
    # It runs once the hands are chosen, and returns those same hands with more filled in.
    completes: bool = False


def _mask_estimator(model: ColorModel, backend: Backend, options: Options) -> Estimator:
    model = replace(model, settings=model.settings.overridden_by(options))
    if model.network and options.method == "default":
        return WithinMargins(MaskEstimator(model, model.network, backend, options))
    return WithinMargins(ForestEstimator(model, backend, options.method))


def _has_color(frame: Frame, options: Options) -> bool:
    return frame.color is not None


def _has_depth(frame: Frame, options: Options) -> bool:
    return frame.depth_mm is not None


def _takes_color_joints(frame: Frame, options: Options) -> bool:
    is_wanted = options.estimate != "masks" or frame.depth_mm is None
    return is_wanted and frame.color is not None and options.method == "default"


def _takes_crop_masks(frame: Frame, options: Options) -> bool:
    return _takes_color_joints(frame, options) and options.estimate != "joints"


def _gives_joints(frame: Frame, options: Options) -> bool:
    is_wanted = options.estimate != "masks" or frame.depth_mm is not None
    return is_wanted and options.method == "default"


ESTIMATORS = (
    Row(ColorModel, _mask_estimator, _has_color),
    Row(JointModel, ColorJointEstimator, _takes_color_joints),
    Row(PoseModel, DepthEstimator, _has_depth),
    Row(CropMaskModel, CropMaskEstimator, _takes_crop_masks, completes=True),
    Row(ActionModel, ActionEstimator, _gives_joints, completes=True),
    Row(TaughtGestures, TaughtEstimator, _gives_joints, completes=True),
)


def rows_for(frame: Frame, options: Options) -> list[Row]:
    return [row for row in ESTIMATORS if row.suits(frame, options)]

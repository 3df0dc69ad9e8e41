"""The estimators, in the order that they run. Each has its own kind of model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from handwire.estimators.arrays import Model
from handwire.estimators.base import Estimator, Options
from handwire.estimators.color_joints import ColorJointEstimator
from handwire.estimators.depth.estimator import DepthEstimator
from handwire.estimators.depth.model import PoseModel
from handwire.estimators.forests.estimator import ForestEstimator
from handwire.estimators.joints.model import JointModel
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
        return MaskEstimator(model, model.network, backend, options)
    return ForestEstimator(model, backend, options.method)


def _has_color(frame: Frame, options: Options) -> bool:
    return frame.color is not None


def _has_depth(frame: Frame, options: Options) -> bool:
    return frame.depth_mm is not None


def _is_color_alone(frame: Frame, options: Options) -> bool:
    return frame.depth_mm is None and options.method == "default"


ESTIMATORS = (
    Row(ColorModel, _mask_estimator, _has_color),
    Row(JointModel, ColorJointEstimator, _is_color_alone),
    Row(PoseModel, DepthEstimator, _has_depth),
)


def rows_for(frame: Frame, options: Options) -> list[Row]:
    return [row for row in ESTIMATORS if row.suits(frame, options)]

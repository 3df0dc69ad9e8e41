"""The estimators, in the order that they run. Each has its own kind of model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from handwire.estimators.arrays import Model
from handwire.estimators.base import Estimator, Options
from handwire.estimators.depth.estimator import DepthEstimator
from handwire.estimators.depth.model import PoseModel
from handwire.estimators.forests.estimator import ForestEstimator
from handwire.estimators.masks.estimator import MaskEstimator
from handwire.estimators.masks.model import ColorModel
from handwire_kernels.backend import Backend


class Row(NamedTuple):
    model: type[Model]
    image: str  # the field of a frame that it reads
    make: Callable[[Any, Backend, Options], Estimator]
    is_wanted: Callable[[Options], bool] = lambda _: True


def _mask_estimator(model: ColorModel, backend: Backend, options: Options) -> Estimator:
    model = replace(model, settings=model.settings.overridden_by(options))
    if model.network and options.method == "default":
        return MaskEstimator(model, model.network, backend, options)
    return ForestEstimator(model, backend, options.method)


ESTIMATORS = (
    Row(ColorModel, "color", _mask_estimator),
    Row(PoseModel, "depth_mm", DepthEstimator),
)

"""Adds a gesture and contact to each hand that the other estimators have found."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from handwire.estimators.actions.model import CONTACT_PIXELS, SHAPES, ActionModel, TaughtGestures
from handwire.estimators.actions.shapes import shape_features
from handwire.estimators.base import Detection, Estimator, Findings, Hints, Options, Point, Pose
from handwire.estimators.joints.crops import Crop, crop_around
from handwire.estimators.joints.search import Proposal
from handwire.frame import Frame
from handwire_kernels.arrays import F32, F64, U8
from handwire_kernels.backend import Backend

CONTACT_EVERY = 3  # frames
CONTACT_KEPT = 0.5  # of the log odds so far, at each new look
SAME_HAND = 0.08  # of the frame's width, from one frame to the next
MIN_SHAPE_PROBABILITY = 0.75
MAX_CONTACT = 0.6  # a wearer's hand that holds something is at work, whatever its shape
VERTICAL_CONE = math.radians(55)
TAUGHT_RADIUS = 0.13  # the root mean square difference in `shape_features`


class _Look(NamedTuple):
    centre: Point
    odds: float  # of contact
    age: int  # frames since the network ran


class ActionEstimator(Estimator):
    def __init__(self, model: ActionModel, backend: Backend, options: Options) -> None:
        self._model, self._contact = model, backend.network(model.contact)

    def detect(self, frame: Frame, _: object, hints: Hints) -> Findings:
        hands, looks = [], []
        for found in hints.found:
            pose, contact = found.standard_pose(), None
            if frame.color is not None and (pose or found.mask):
                looks.append(self._look(frame.color, found, hints.memory or []))
                contact = (1 + math.tanh(looks[-1].odds / 2)) / 2
            is_at_work = pose and (pose.wearer or 0) > 0 and (contact or 0) > MAX_CONTACT
            gesture = self._gesture(pose) if pose and not is_at_work else None
            hands.append(replace(found, contact=contact, gesture=gesture))
        return Findings(hands, looks)

    def _look(self, bgr: U8, found: Detection, earlier: list[_Look]) -> _Look:
        centre = found.best_part("left").centre
        near = [
            each for each in earlier if math.dist(each.centre, centre) < SAME_HAND * bgr.shape[1]
        ]
        last = min(near, key=lambda each: math.dist(each.centre, centre), default=None)
        if last and last.age + 1 < CONTACT_EVERY:
            return _Look(centre, last.odds, last.age + 1)
        warp = _crop_of(found).warp(CONTACT_PIXELS, to_rgb=True)
        odds = self._contact.run_crops(bgr, [warp])[0][0].item()
        return _Look(centre, odds + CONTACT_KEPT * (last.odds - odds) if last else odds, 0)

    def _gesture(self, pose: Pose) -> str | None:
        probabilities = self._model.shape_probabilities(shape_features(pose.joints))
        shape = SHAPES[int(probabilities.argmax())]
        if shape == "none" or probabilities.max() < MIN_SHAPE_PROBABILITY:
            return None
        if shape == "thumb":
            way = _vertical_way(pose.keypoints[4] - pose.keypoints[2])
            return way and f"thumbs_{way}"
        # A hand that hangs down is at rest.
        return None if _vertical_way(pose.keypoints[9] - pose.keypoints[0]) == "down" else shape


def _vertical_way(direction: F64) -> str | None:
    across, down = direction.tolist()
    if math.atan2(abs(across), abs(down)) > VERTICAL_CONE:
        return None
    return "down" if down > 0 else "up"


def _crop_of(found: Detection) -> Crop:
    if pose := found.standard_pose():
        return crop_around(pose.keypoints)
    assert found.mask
    return Proposal(found.mask.centre, found.mask.contours).crop


class TaughtEstimator(Estimator):
    """A taught pose outranks a built-in one."""

    def __init__(self, model: TaughtGestures, backend: Backend, options: Options) -> None:
        self._names, self._examples = model.names, shape_features(model.examples)

    def detect(self, frame: Frame, _: object, hints: Hints) -> Findings:
        return Findings(list(map(self._named, hints.found) if self._names else hints.found))

    def _named(self, found: Detection) -> Detection:
        if not (pose := found.standard_pose()):
            return found
        distances = shape_distances(self._examples, shape_features(pose.joints)).min(axis=1)
        is_taught = distances.min() < TAUGHT_RADIUS
        return replace(found, gesture=self._names[int(distances.argmin())]) if is_taught else found


def shape_distances(features: F32, others: F32) -> F32:
    return np.asarray(np.sqrt(np.square(features - others).mean(axis=-1)))

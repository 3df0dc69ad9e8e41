"""Adds a gesture and contact to each hand that the other estimators have found."""

import math
from dataclasses import replace

import numpy as np

from handwire.estimators.actions.contact import look_at
from handwire.estimators.actions.model import SHAPES, ActionModel, TaughtGestures
from handwire.estimators.actions.shapes import shape_features
from handwire.estimators.base import Detection, Estimator, Findings, Hints, Options, Pose, Scene
from handwire.frame import Frame
from handwire_kernels.arrays import F32, F64
from handwire_kernels.backend import Backend

# A wearer's hands are in view all day and mostly at work, so their gestures need more evidence.
MIN_PROBABILITY, MIN_PROBABILITY_IF_WORN = 0.5, 0.85
# A hand that holds something is at work, whatever its shape.
MAX_CONTACT, MAX_CONTACT_IF_WORN = 0.9, 0.5
CLOSED_SHAPES = ("fist", "thumb")
CLOSED = [SHAPES.index(shape) for shape in CLOSED_SHAPES]
VERTICAL_CONE = math.radians(50)
TAUGHT_RADIUS = 0.13  # the root mean square difference in `shape_features`


class ActionEstimator(Estimator):
    def __init__(self, model: ActionModel, backend: Backend, options: Options) -> None:
        self._model, self._contact = model, backend.network(model.contact)

    def detect(self, frame: Frame, _: object, hints: Hints) -> Findings:
        looks, contacts = [], {}
        if frame.color is not None:
            seen = [each for each in hints.found if each.mask or each.standard_pose()]
            looks = look_at(self._contact, frame.color, frame.time_s, seen, hints.memory or [])
            contacts = {hand: look.probability for hand, look in zip(seen, looks, strict=True)}
        hands = [replace(each, contact=contacts.get(each)) for each in hints.found]
        for hand in hands:
            if pose := _idle_pose(hand, hints.scene):
                hand.gesture = self._gesture(pose, _is_worn(pose, hints.scene))
        return Findings(hands, looks)

    def _gesture(self, pose: Pose, is_worn: bool) -> str | None:
        probabilities = self._model.shape_probabilities(shape_features(pose.joints))
        shape = SHAPES[probabilities.argmax()]
        # Doubt about the thumb leaves no doubt that the hand is closed.
        probability = probabilities[CLOSED].sum() if shape in CLOSED_SHAPES else probabilities.max()
        if shape == "none" or probability < (
            MIN_PROBABILITY_IF_WORN if is_worn else MIN_PROBABILITY
        ):
            return None
        if shape == "thumb":
            # The thumb points up or down only if the whole hand stands on its side.
            if way := _vertical_way(pose.keypoints[4] - pose.keypoints[17]):
                return f"thumbs_{way}"
            shape = "fist"
        # A hand that hangs down is at rest.
        return None if _vertical_way(pose.joints[9] - pose.joints[0]) == "down" else shape


def _is_worn(pose: Pose, scene: Scene) -> bool:
    return (pose.wearer or 0) > 0 if scene.view == "auto" else scene.view == "worn"


def _idle_pose(hand: Detection, scene: Scene) -> Pose | None:
    """Return the pose of a hand that is free to make a gesture."""
    pose = hand.standard_pose()
    return pose if pose and not is_at_work(hand.contact, _is_worn(pose, scene)) else None


def is_at_work(contact: float | None, is_worn: bool) -> bool:
    return (contact or 0) >= (MAX_CONTACT_IF_WORN if is_worn else MAX_CONTACT)


def _vertical_way(direction: F64) -> str | None:
    """Return "up", "down" or None, for a direction in the picture or in camera space."""
    across, down, *away = direction.tolist()
    if math.atan2(math.hypot(across, *away), abs(down)) > VERTICAL_CONE:
        return None
    return "down" if down > 0 else "up"


class TaughtEstimator(Estimator):
    """A taught pose outranks a built-in one."""

    def __init__(self, model: TaughtGestures, backend: Backend, options: Options) -> None:
        self._names, self._examples = model.names, shape_features(model.examples)

    def detect(self, frame: Frame, _: object, hints: Hints) -> Findings:
        return Findings([self._named(each, hints.scene) for each in hints.found])

    def _named(self, found: Detection, scene: Scene) -> Detection:
        if not self._names or not (pose := _idle_pose(found, scene)):
            return found
        distances = shape_distances(self._examples, shape_features(pose.joints)).min(axis=1)
        is_taught = distances.min() < TAUGHT_RADIUS
        return replace(found, gesture=self._names[int(distances.argmin())]) if is_taught else found


def shape_distances(features: F32, others: F32) -> F32:
    return np.asarray(np.sqrt(np.square(features - others).mean(axis=-1)))

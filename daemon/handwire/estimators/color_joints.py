"""Joints from colour, as the pipeline takes them."""

import math

from handwire.estimators.anatomy import BONES, MEDIAPIPE_JOINTS, palm_centre
from handwire.estimators.base import Detection, Estimator, Findings, Hints, Options, Pose, Scene
from handwire.estimators.grounding import grounded
from handwire.estimators.joints.estimator import JointEstimator
from handwire.estimators.joints.model import JointModel
from handwire.estimators.joints.search import Proposal
from handwire.estimators.joints.sightings import JointHand
from handwire.estimators.wearer import wearer_odds
from handwire.frame import Frame
from handwire_kernels.backend import Backend

MIN_CONFIDENCE = 0.5
SPARE_HANDS = 2  # followed beyond the maximum, where other people's may crowd out the wearer's


class ColorJointEstimator(Estimator):
    joint_names, bones = MEDIAPIPE_JOINTS, BONES

    def __init__(self, model: JointModel, backend: Backend, options: Options) -> None:
        floor = MIN_CONFIDENCE if options.min_confidence is None else options.min_confidence
        self._finder = JointEstimator(model, backend, min_confidence=floor, quality=options.quality)
        self._options = options
        if options.estimate == "masks":
            self.joint_names = ()

    def is_due(self, scene: Scene) -> bool:
        """Masks alone need joints only to tell the view, and for a camera that faces people."""
        return self._options.estimate != "masks" or scene.view != "worn"

    def detect(self, frame: Frame, _: object, hints: Hints) -> Findings:
        spare = min(hints.scene.strangers, SPARE_HANDS)
        if not hints.memory and hints.scene.view != "facing":
            spare = SPARE_HANDS
        masks = [each.mask for each in hints.found if each.mask]
        estimate = self._finder.estimate(
            frame.images["color"],
            hints.memory,
            hints.intrinsics,
            [Proposal(mask.centre, mask.contours) for mask in masks],
            max_hands=self._options.max_hands + spare,
            starts_video=not frame.still,
            motion=hints.scene.motion,
        )
        hands = sorted(estimate.hands, key=lambda hand: -hand.odds)
        return Findings([_detection(hand, frame) for hand in hands], estimate)


def _detection(hand: JointHand, frame: Frame) -> Detection:
    points, (width, height) = hand.keypoints.tolist(), frame.size
    x, y = palm_centre(points)
    centre = min(max(x, 0.0), width - 1.0), min(max(y, 0.0), height - 1.0)
    angle = math.atan2(points[0][1] - points[9][1], points[9][0] - points[0][0]) % math.pi
    wearer = wearer_odds(hand.joints, hand.leftness)
    pose = Pose(hand.confidence, centre, angle, hand.joints, hand.keypoints, "color", wearer=wearer)
    pose = pose if frame.depth_mm is None else grounded(pose, frame.depth_mm)
    return Detection(centre, None, {"left": pose, "right": pose}, hand.leftness)

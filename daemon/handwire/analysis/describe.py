"""Makes the `Hand` that users get from a tracked detection."""

from typing import Any

import cv2
import numpy as np

from handwire.analysis.grip import grip
from handwire.analysis.outline import silhouette, simplified
from handwire.estimators.base import Detection
from handwire.frame import Frame
from handwire.result import Hand, Side
from handwire.support.camera import moved
from handwire.tracking.track import TrackedHand

OTHER_SIDE: dict[Side, Side] = {"left": "right", "right": "left"}


def describe(
    tracked: TrackedHand, frame: Frame, joint_names: tuple[str, ...], mirrored: bool
) -> Hand:
    found, side = tracked.detection, tracked.side
    contours = found.mask.contours if found.mask else [silhouette(found.poses[side], frame)]
    from_joints: dict[str, Any] = {}
    if tracked.joints is not None and joint_names:
        from_joints = {
            "joints": tracked.joints,
            "joint_velocities": tracked.joint_velocities,
            "keypoints": tracked.keypoints,
            "angles": tracked.angles,
            "wrist_pose": tracked.wrist_pose,
            "joints_from": found.poses[side].source,
            "error": found.poses[side].error,
            **grip(tracked.joints, joint_names, side),
        }
        if frame.camera_to_world is not None:
            from_joints["world_joints"] = moved(tracked.joints, frame.camera_to_world)
    return Hand(
        id=tracked.id,
        side=OTHER_SIDE[side] if mirrored else side,
        confidence=_confidence(found, side),
        angle=(found.mask or found.poses[side]).angle,
        box=list(cv2.boundingRect(contours[0] if len(contours) == 1 else np.concatenate(contours))),
        centre=tracked.centre,
        velocity=tracked.velocity,
        outline=simplified(contours, frame.size[0]),
        contours=contours,
        gesture=found.gesture,
        contact=found.contact,
        **from_joints,
    )


def _confidence(found: Detection, side: Side) -> float:
    """Return the surer of the mask and the joints for colour, and the joints' own for depth."""
    pose = found.poses.get(side)
    if found.mask and pose and pose.source != "depth":
        return max(found.mask.confidence, pose.confidence)
    return found.best_part(side).confidence

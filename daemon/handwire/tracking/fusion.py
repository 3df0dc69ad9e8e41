"""Joins what different estimators saw of the same hands."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import cv2
import numpy as np

from handwire.estimators.base import Detection, Pose

MAX_GAP = 0.03  # of the frame's width, from a skeleton's centre to the other detection
SURE_DEPTH = 0.8  # its confidence
DEPTH_SHARE = 0.5
MAX_APART_M = 0.035


def fuse(earlier: Sequence[Detection], later: Sequence[Detection], width: int) -> list[Detection]:
    """Return first the hands that both estimators saw, then those that only the later one saw."""
    pairs = [(_gap(*pair), *pair) for pair in product(earlier, later)]
    earlier, later, fused = list(earlier), list(later), []
    for gap, one, other in sorted(pairs, key=lambda pair: pair[0] - width * _kinship(*pair[1:])):
        if one in earlier and other in later and gap <= MAX_GAP * width:
            earlier.remove(one)
            later.remove(other)
            fused.append(_joined(one, other))
    return [*fused, *later, *earlier]


def without_doubtful_depth(found: Sequence[Detection]) -> list[Detection]:
    """Where colour can see hands, one that only depth sees is likely a forearm or an object."""
    sources = [each.poses["left"].source if each.poses else None for each in found]
    if "both" not in sources:
        return list(found)
    pairs = zip(found, sources, strict=True)
    return [each for each, source in pairs if source != "depth" or _is_sure(each)]


def _is_sure(found: Detection) -> bool:
    return max(pose.confidence for pose in found.poses.values()) > SURE_DEPTH


def _gap(one: Detection, other: Detection) -> float:
    contours = list(one.mask.contours) if one.mask else []
    if one.poses:
        contours.append(np.asarray(cv2.convexHull(one.poses["left"].keypoints.astype(np.int32))))
    return -max(cv2.pointPolygonTest(contour, other.place, True) for contour in contours)


def _kinship(one: Detection, other: Detection) -> float:
    """Where hands overlap, both are near, and their sides tell them apart. In frame widths."""
    return MAX_GAP * math.tanh(one.leftness / 3) * math.tanh(other.leftness / 3)


def _joined(one: Detection, other: Detection) -> Detection:
    leftness = one.pose_leftness + other.pose_leftness
    poses = other.poses or one.poses
    if one.poses and other.poses:
        poses = {side: _blended(one.poses[side], pose) for side, pose in other.poses.items()}
    return Detection(one.place, one.mask or other.mask, poses, leftness)


def _blended(color: Pose, depth: Pose) -> Pose:
    """Colour is the surer of where the fingers are, and depth has a say only where they agree."""
    if color.source != "both":
        return replace(depth, wearer=color.wearer)
    apart_m = float(np.linalg.norm(color.joints - depth.joints, axis=1).mean())
    share = DEPTH_SHARE * max(1 - (apart_m / MAX_APART_M) ** 2, 0)
    joints = color.joints + share * (depth.joints - color.joints)
    keypoints = color.keypoints + share * (depth.keypoints - color.keypoints)
    return replace(color, joints=joints, keypoints=keypoints, error=depth.error if share else None)

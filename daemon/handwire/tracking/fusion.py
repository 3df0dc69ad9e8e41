"""Joins what different estimators saw of the same hands."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import cv2
import numpy as np

from handwire.estimators.base import Detection
from handwire_kernels.arrays import U8

MAX_GAP = 0.03  # of the frame's width, from a skeleton's centre to the other detection
SURE_DEPTH = 0.8  # its confidence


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


def without_doubtful_depth(found: Sequence[Detection], bgr: U8) -> list[Detection]:
    """Drop a weak hand that depth sees and colour does not. It is likely an arm or an object."""
    if not any(each.poses and each.poses["left"].source == "both" for each in found):
        return list(found)
    return [each for each in found if not _is_doubtful(each, bgr)]


def _is_doubtful(found: Detection, bgr: U8) -> bool:
    if found.mask or found.poses["left"].source != "depth":
        return False
    x, y = map(int, found.poses["left"].centre)
    is_in_view = bgr[y, x].any()  # a black margin is beyond the colour camera's view
    return bool(is_in_view) and max(pose.confidence for pose in found.poses.values()) < SURE_DEPTH


def _gap(one: Detection, other: Detection) -> float:
    if one.place == other.place:  # the later estimator started from this very hand
        return -math.inf
    contours = list(mask.contours) if (mask := one.mask or one.faint_mask) else []
    if one.poses:
        contours.append(np.asarray(cv2.convexHull(one.poses["left"].keypoints.astype(np.int32))))
    return -max(cv2.pointPolygonTest(contour, other.place, True) for contour in contours)


def _kinship(one: Detection, other: Detection) -> float:
    """Return a bonus, in frame widths, for having the same side. It settles hands that overlap."""
    return MAX_GAP * math.tanh(one.leftness / 3) * math.tanh(other.leftness / 3)


def _joined(one: Detection, other: Detection) -> Detection:
    leftness = one.pose_leftness + other.pose_leftness
    poses = other.poses or one.poses
    if one.poses and other.poses:
        wearer = one.poses["left"].wearer  # only colour can tell
        poses = {side: replace(pose, wearer=wearer) for side, pose in other.poses.items()}
    place = one.place if one.mask or one.poses else other.place
    return Detection(place, one.mask or other.mask, poses, leftness, faint_mask=one.faint_mask)

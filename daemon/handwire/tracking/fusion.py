"""Joins what different estimators saw of the same hands."""

import math
from collections.abc import Sequence
from itertools import product

import cv2

from handwire.estimators.base import Detection

MAX_GAP = 0.03  # of the frame's width, from a skeleton's centre to the other detection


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


def _gap(one: Detection, other: Detection) -> float:
    if not one.mask:
        return math.dist(one.place, other.place)
    return -max(cv2.pointPolygonTest(contour, other.place, True) for contour in one.mask.contours)


def _kinship(one: Detection, other: Detection) -> float:
    """Where hands overlap, both are near, and their sides tell them apart. In frame widths."""
    return MAX_GAP * math.tanh(one.leftness / 3) * math.tanh(other.leftness / 3)


def _joined(one: Detection, other: Detection) -> Detection:
    leftness = one.pose_leftness + other.pose_leftness
    return Detection(one.place, one.mask or other.mask, other.poses or one.poses, leftness)

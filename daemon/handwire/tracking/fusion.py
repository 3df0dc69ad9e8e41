"""Joins what colour and aligned depth saw of the same hands."""

from dataclasses import replace
from itertools import product

import cv2

from handwire.result import Hand, Side, Sighting

MAX_GAP = 0.03  # of the frame's width, from a skeleton's centre to the mask


def fuse(masks: list[Sighting], skeletons: list[Sighting], width: int) -> list[Sighting]:
    """At most two: first those that both saw, then those that depth saw."""
    pairs = [(_gap(*pair), *pair) for pair in product(masks, skeletons)]
    masks, skeletons, fused = list(masks), list(skeletons), []
    for gap, mask, skeleton in sorted(pairs, key=lambda pair: pair[0]):
        if mask in masks and skeleton in skeletons and gap <= MAX_GAP * width:
            masks.remove(mask)
            skeletons.remove(skeleton)
            fused.append(_joined(mask, skeleton))
    return [*fused, *skeletons, *masks][:2]


def _gap(mask: Sighting, skeleton: Sighting) -> float:
    contours = mask.as_side(mask.likely_side).contours
    return -max(cv2.pointPolygonTest(contour, skeleton.place, True) for contour in contours)


def _joined(mask: Sighting, skeleton: Sighting) -> Sighting:
    def as_side(side: Side) -> Hand:
        outline = mask.as_side(side)
        return replace(skeleton.as_side(side), contours=outline.contours, angle=outline.angle)

    return Sighting(mask.place, mask.leftness + skeleton.leftness, as_side)

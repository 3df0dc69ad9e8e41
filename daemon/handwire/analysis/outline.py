"""Gives every hand borders, whatever found it."""

import cv2
import numpy as np

from handwire.estimators.base import Pose
from handwire.frame import Frame
from handwire_kernels.arrays import I32

FLESH_MM = 16.0  # from a joint to the skin
OUTLINE_TOLERANCE = 1 / 400  # of the frame's width


def simplified(contours: list[I32], width: int) -> I32:
    """Return a few points around the largest piece."""
    largest = max(contours, key=cv2.contourArea)
    outline = cv2.approxPolyDP(largest, OUTLINE_TOLERANCE * width, closed=True)
    return np.asarray(outline, np.int32).reshape(-1, 2)


def silhouette(pose: Pose, frame: Frame) -> I32:
    """Return the border of the largest piece of depth's surface that lies among the joints.

    Without depth, it is the border of the keypoints' hull.
    """
    pixels = np.minimum(np.maximum(pose.keypoints, 0), (frame.size[0] - 1, frame.size[1] - 1))
    hull = cv2.convexHull(pixels.astype(np.int32))
    if (depth_mm := frame.depth_mm) is None or not frame.intrinsics:
        return np.asarray(hull, np.int32).reshape(-1, 2)
    depths_mm = (1000 * pose.joints[:, 2]).tolist()
    margin = round(FLESH_MM * frame.intrinsics[0] / max(min(depths_mm), 100))
    x, y, width, height = cv2.boundingRect(hull)
    left, top = max(x - margin, 0), max(y - margin, 0)
    window = depth_mm[top : y + height + margin, left : x + width + margin]
    near = np.zeros(window.shape, np.uint8)
    outline = hull - np.array([left, top], np.int32)
    cv2.fillConvexPoly(near, outline, (1,))
    cv2.polylines(near, [outline], True, (1,), 2 * margin + 1)
    nearest, farthest = max(int(min(depths_mm) - 2 * FLESH_MM), 0), int(max(depths_mm) + FLESH_MM)
    near &= (window > nearest) & (window < farthest)
    contours, _ = cv2.findContours(
        near, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top)
    )
    return np.asarray(max(contours, key=cv2.contourArea, default=hull).reshape(-1, 2), np.int32)

"""Colour pictures of the procedural right hand, with its exact joints."""

import cv2
import numpy as np

from handwire.support.camera import to_pixels
from handwire.synthetic.hand import Shape, articulate, flesh, forearm, orientation, placed
from handwire.synthetic.render import FAR_MM, draw_capsules, shade

CAMERA = (500.0, 500.0, 320.0, 240.0)
WALL = np.full((480, 640, 3), (120, 110, 90), np.uint8)
TWO_FINGERS_UP = [[45, 25, 5, 5], [12, 5, 5, 5], [-4, 5, 5, 5], *[[-7, 60, 90, 40]] * 2]


def rendered_hand(turn_deg=0, wrist_mm=(0, 20, 520), behind=WALL, pose=TWO_FINGERS_UP):
    """Return a picture of a palm, its keypoints in pixels, and its joints in metres."""
    shape, turn = Shape.average(1), np.radians(turn_deg)
    joints = articulate(shape, np.array([pose], float))
    rotation = orientation(np.array([[np.sin(turn), -np.cos(turn), 0]]), np.array([[0, 0, -1.0]]))
    wrist = np.array([wrist_mm], float)
    capsules = np.concatenate([flesh(shape, joints), forearm(shape, np.array([0, -260, 0]))], 1)
    depth_mm = np.full(WALL.shape[:2], FAR_MM, np.float32)
    labels, bgr = np.zeros(WALL.shape[:2], np.uint8), behind.copy()
    draw_capsules(placed(capsules, rotation, wrist)[0], 1, CAMERA, depth_mm, labels)
    shade(depth_mm, labels, np.array([[0, 0, 0], [150.0, 172, 222]]), CAMERA[0], bgr)
    joints_m = placed(joints, rotation, wrist)[0] / 1000
    return cv2.GaussianBlur(bgr, (3, 3), 0.6), to_pixels(joints_m, CAMERA), joints_m

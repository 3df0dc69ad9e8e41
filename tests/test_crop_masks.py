from dataclasses import replace

import cv2
import numpy as np
import pytest

from handwire import Frame
from handwire.errors import HandwireError
from handwire.estimators.base import Detection, Hints, Mask, Options, Pose
from handwire.estimators.crop_masks import CropMaskEstimator
from handwire.estimators.masks.crop import DIGITS, PALM, CropMasker, CropMaskModel
from handwire.estimators.masks.model import ColorModel
from handwire.models.archive import read_archive
from handwire.models.store import shipped_model, shipped_path
from handwire_kernels.cpu import CpuBackend

SKIN = (120, 150, 205)
# An open hand, upright, with its wrist at the origin.
OPEN_HAND = np.array(
    [(0, 0), (-22, -14), (-42, -32), (-57, -48), (-72, -60)]
    + [
        (x + 0.3 * x * step / 2, y - 21 * step)
        for x, y in ((-26, -72), (-7, -77), (12, -73), (29, -64))
        for step in range(4)
    ]
)


def drawn_hand(colour=SKIN, angle=0.4, wrist=(300, 260)):
    """Return a picture of a shaded hand before a mottled wall, its cover and its keypoints."""
    cos, sin = np.cos(angle), np.sin(angle)
    keypoints = OPEN_HAND @ [[cos, sin], [-sin, cos]] + wrist
    pixels, cover = keypoints.round().astype(np.int32), np.zeros((360, 640), np.uint8)
    cv2.fillConvexPoly(cover, cv2.convexHull(pixels[PALM]), 255)
    cv2.polylines(cover, list(pixels[DIGITS]), False, 255, 16)
    wall = cv2.resize(np.random.default_rng(0).uniform(70, 130, (9, 16, 3)), (640, 360))
    shade = 0.6 + 0.4 * cv2.blur(cover, (9, 9))[..., None] / 255
    return np.where(cover[..., None], shade * colour, wall).astype(np.uint8), cover, keypoints


def overlap(contours, cover):
    found = cv2.fillPoly(np.zeros_like(cover), contours, 255)
    return np.count_nonzero(found & cover) / np.count_nonzero(found | cover)


@pytest.fixture(scope="module")
def model():
    return CropMaskModel.from_archive(read_archive(shipped_path(CropMaskModel)))


@pytest.fixture(scope="module")
def masker(model):
    return CropMasker(model, CpuBackend())


@pytest.mark.parametrize("colour", [SKIN, (210, 110, 30), (25, 25, 25), (235, 235, 235)])
@pytest.mark.parametrize("angle", [0.4, 2.0, -1.3])
def test_a_hand_of_any_colour_at_any_angle_gets_its_mask(masker, colour, angle):
    bgr, cover, keypoints = drawn_hand(colour, angle, wrist=(300, 190))
    assert overlap(masker.contours(bgr, keypoints), cover) > 0.8


@pytest.mark.parametrize("is_calibrated", [False, True])
def test_a_mask_that_has_only_the_arm_gains_the_hand_unless_calibrated(model, is_calibrated):
    bgr, cover, keypoints = drawn_hand(angle=0)
    arm = np.array([(275, 255), (325, 255), (325, 359), (275, 359)], np.int32)
    mask = Mask(0.9, (300, 300), 0, [arm], assumes_wearer=not is_calibrated)
    pose = Pose(0.9, (300, 220), 0, np.zeros((21, 3)), keypoints, "color")
    hints = Hints(found=[Detection(pose.centre, mask, {"left": pose, "right": pose})])
    estimator = CropMaskEstimator(model, CpuBackend(), Options())
    [found] = estimator.detect(Frame(bgr), None, hints).hands
    expected = cv2.fillPoly(cover * (not is_calibrated), [arm], 255)
    assert overlap(found.mask.contours, expected) > 0.85


def test_a_held_thing_is_left_out(masker):
    bgr, cover, keypoints = drawn_hand()
    thing = cv2.circle(np.zeros_like(cover), keypoints[7].astype(int).tolist(), 26, 255, -1)
    bgr[thing > 0] = (40, 200, 40)
    found = cv2.fillPoly(np.zeros_like(cover), masker.contours(bgr, keypoints), 255)
    assert found[thing & cover > 0].mean() < 0.15 * 255


def test_contours_stay_inside_the_frame(masker):
    bgr, cover, keypoints = drawn_hand(wrist=(300, 400))
    contours = masker.contours(bgr, keypoints)
    assert overlap(contours, cover) > 0.75
    assert np.concatenate(contours)[:, 1].max() < len(bgr)
    assert masker.contours(bgr, keypoints + 5000) == []


def test_another_network_is_refused(model):
    with pytest.raises(HandwireError, match="wrong input or output"):
        replace(model, network=shipped_model(ColorModel).network).check()

"""From the mask network's maps to regions and outlines, against OpenCV."""

import cv2
import numpy as np
import pytest

from handwire.estimators.masks.outlines import outlines
from handwire.estimators.masks.regions import (
    MIN_CONFIDENCE,
    NO_HANDS,
    WARY_CONFIDENCE,
    find_regions,
)
from handwire_kernels.mask_layout import WORD_BITS, words_in


def blotches(random, shape, grain):
    coarse = random.normal(0, 1, [max(side // grain, 1) for side in shape])
    return cv2.resize(coarse, shape[::-1]) > 0


def logits_of(*boxes):
    """Each is rows, columns and a leftness."""
    logits = np.zeros((3, 72, 128), np.float32)
    logits[0] = -8
    for rows, columns, leftness in boxes:
        logits[:2, slice(*rows), slice(*columns)] = np.reshape([8, leftness], (2, 1, 1))
    return logits


def regions_of(*boxes, earlier=NO_HANDS):
    return find_regions(logits_of(*boxes), earlier, WARY_CONFIDENCE)


@pytest.mark.parametrize("shape", [(72, 128), (144, 256), (216, 640)])
@pytest.mark.parametrize(("grain", "min_area"), [(1, 0), (3, 4), (20, 0), (1000, 0)])
def test_outlines_are_those_of_opencv(shape, grain, min_area):
    random = np.random.default_rng(grain)
    is_hand = blotches(random, shape, grain) | (grain == 1000)
    padded = np.pad(is_hand, [(0, 0), (0, words_in(shape[1]) * WORD_BITS - shape[1])])
    bits = np.packbits(padded, axis=1, bitorder="little").view(np.uint64)
    patchy = 1 + blotches(random, (72, 128), 9).astype(np.uint8)
    patchy[:5], patchy[:, :70] = 0, 0
    for owners in (patchy, np.full_like(patchy, 2)):
        pixels = is_hand & (
            cv2.resize(owners, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) == 2
        )
        contours, _ = cv2.findContours(
            pixels.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
        )
        expected = [each[:, 0].tolist() for each in contours if cv2.contourArea(each) >= min_area]
        assert expected
        assert [each.tolist() for each in outlines(bits, shape[1], owners, 2, min_area)] == expected


def test_there_is_room_for_slits_which_turn_the_most():
    is_hand = np.ones((72, 128), np.uint8)
    is_hand[1:-1:2, 1:-1] = np.arange(126) % 3 == 2
    bits = np.packbits(is_hand, axis=1, bitorder="little").view(np.uint64)
    found = outlines(bits, 128, np.ones_like(is_hand), 1, 0)
    assert [len(each) for each in found] == [6] * (35 * 42) + [4]


def test_a_region_is_a_blob_with_its_moments():
    for seed in range(5):
        is_hand = blotches(np.random.default_rng(seed), (72, 128), 1 + seed)
        _, labels, stats, _ = cv2.connectedComponentsWithStats(is_hand.view(np.uint8))
        largest = labels == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
        logits = np.float32([np.where(is_hand, 8, -8), np.where(largest, 1, -1), 0 * labels])
        logits[0][is_hand & ~largest] = 0.1  # too doubtful to be a second hand
        found = find_regions(logits, NO_HANDS, WARY_CONFIDENCE)
        [region], moments = found.regions, cv2.moments(largest.view(np.uint8))
        expected = [
            moments[name] / moments["m00"] for name in ("m10", "m01", "mu20", "mu11", "mu02")
        ]
        assert region[4:] == pytest.approx(expected)
        assert largest[round(region.y), round(region.x)]
        assert np.array_equal(found.owners, cv2.dilate(largest.view(np.uint8), np.ones((3, 3))))


@pytest.mark.parametrize(
    ("gap", "leftness", "hands"), [(5, 1, 1), (6, 1, 2), (5, -1, 2), (6, 2, 1)]
)
def test_a_near_piece_joins_its_side_and_a_far_one_must_be_a_rival(gap, leftness, hands):
    for piece in [
        ((40 + gap, 60), (30, 40)),
        ((5, 20 - gap), (30, 40)),
        ((20, 40), (50 + gap, 60)),
    ]:
        found = regions_of(((20, 40), (20, 50), 4), (*piece, leftness))
        assert len(found.regions) == hands
        assert found.owners[slice(*piece[0]), slice(*piece[1])].any() == (leftness != 2)


def test_touching_hands_part_by_their_sides_or_by_where_they_were():
    sure = regions_of(((20, 60), (30, 64), 3), ((20, 60), (64, 90), -3))
    assert [region.leftness for region in sure.regions] == [3, -3]
    assert sure.owners[40, 28:92].tolist() == [0, *[1] * 35, *[2] * 27, 0]
    unsure = ((20, 60), (30, 64), 0.2), ((20, 60), (64, 90), -0.2)
    assert len(regions_of(*unsure).regions) == 1
    assert np.array_equal(regions_of(*unsure, earlier=sure).owners, sure.owners)


def test_a_forearm_of_the_wrong_side_is_no_second_hand():
    logits = logits_of(((20, 40), (60, 75), -3), ((40, 72), (60, 75), 3))
    assert len(find_regions(logits, NO_HANDS, WARY_CONFIDENCE).regions) == 2
    logits[2, 40:] = -4
    assert len(find_regions(logits, NO_HANDS, WARY_CONFIDENCE).regions) == 1


def test_a_hand_beyond_the_other_arm_joins_its_forearm():
    logits = logits_of(((45, 72), (60, 75), -3), ((20, 33), (60, 75), -3))
    logits[2, 45:] = -4
    [region] = find_regions(logits, NO_HANDS, WARY_CONFIDENCE).regions
    assert 20 <= region.y < 33


def test_a_doubtful_hand_counts_only_if_it_is_expected():
    box = ((20, 40), (20, 50), 4)
    doubtful = logits_of(box)
    doubtful[0] /= 8
    assert not find_regions(doubtful, NO_HANDS, WARY_CONFIDENCE).regions
    assert find_regions(doubtful, NO_HANDS, MIN_CONFIDENCE).regions
    assert find_regions(doubtful, regions_of(box), WARY_CONFIDENCE).regions

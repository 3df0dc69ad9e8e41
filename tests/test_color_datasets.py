import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from handwire import HandwireError
from handwire.datasets.color import read_color_datasets
from handwire.datasets.masks import UNSIDED
from handwire.evaluation.color_scores import ColorScores, count_pixels


def first_labels(dataset):
    return read_color_datasets([dataset])[0].load()[1]


def replace_mask(dataset, image, suffix="png"):
    (dataset / "masks/0.png").unlink()
    image.save(dataset / f"masks/0.{suffix}")


def with_palette(labels):
    image = Image.fromarray(labels)
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    return image


@pytest.mark.parametrize(
    "save",
    [
        with_palette,
        lambda labels: Image.fromarray(labels).convert("RGB"),
        lambda labels: Image.fromarray(labels).convert("RGBA"),
        lambda labels: Image.fromarray(labels.astype(np.uint16)),
    ],
)
def test_left_right_masks_as_tools_save_them(dataset, save):
    labels = first_labels(dataset)
    replace_mask(dataset, save(labels), "PNG")
    assert np.array_equal(first_labels(dataset), labels)


@pytest.mark.parametrize(
    ("save", "suffix"),
    [
        (lambda hand: Image.fromarray(hand * np.uint8(255)), "png"),
        (lambda hand: Image.fromarray(hand * np.uint8(255)), "jpg"),
        (lambda hand: Image.fromarray(hand * np.uint16(65535)), "png"),
        (lambda hand: Image.fromarray(cv2.blur(hand * np.uint8(255), (3, 3))), "png"),
        (lambda hand: Image.fromarray(hand), "png"),
        (lambda hand: Image.fromarray(np.dstack([hand | True, hand]) * np.uint8(255)), "png"),
    ],
)
def test_binary_masks_as_tools_save_them(dataset, save, suffix):
    hand = first_labels(dataset) > 0
    replace_mask(dataset, save(hand), suffix)
    assert np.mean(first_labels(dataset) != hand * UNSIDED) < 1e-3


def test_masks_of_ones_and_zeros_throughout_are_binary(dataset):
    for path in (dataset / "masks").iterdir():
        cv2.imwrite(str(path), np.minimum(cv2.imread(str(path), 0), 1))
    assert set(np.unique(first_labels(dataset))) == {0, UNSIDED}


@pytest.mark.parametrize(
    ("save", "suffix", "cause"),
    [
        (lambda labels: labels[:100], "png", "640x100 but its frame is 640x360"),
        (lambda labels: labels * 127, "png", "holds 0, 127, 254"),
        (lambda labels: np.eye(3, dtype=np.uint8)[labels] * 255, "png", "in colours"),
        (lambda labels: labels, "jpg", "JPEG"),
    ],
)
def test_an_ambiguous_or_ill_fitting_mask_is_refused(dataset, save, suffix, cause):
    replace_mask(dataset, Image.fromarray(save(first_labels(dataset))), suffix)
    with pytest.raises(HandwireError, match=f"0.{suffix}: .*{cause}"):
        first_labels(dataset)


@pytest.mark.parametrize("mask_is_upright", [False, True])
@pytest.mark.parametrize(("orientation", "turns"), [(6, -1), (8, 1)])
def test_a_mask_turns_with_its_photo(dataset, orientation, turns, mask_is_upright):
    bgr, labels = read_color_datasets([dataset])[0].load()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(bgr[..., ::-1]).save(dataset / "frames/0.png", exif=exif)
    if mask_is_upright:
        replace_mask(dataset, Image.fromarray(np.rot90(labels, turns)))
    turned_bgr, turned_labels = read_color_datasets([dataset])[0].load()
    assert np.array_equal(turned_bgr, np.rot90(bgr, turns))
    assert np.array_equal(turned_labels, np.rot90(labels, turns))


@pytest.mark.parametrize(
    ("removed", "problem"),
    [("frames", "masks/1.png: this mask has no frame"), ("masks", "frames/1.png: .* no mask")],
)
def test_an_unpaired_file_is_named(dataset, removed, problem):
    (dataset / removed / "1.png").unlink()
    with pytest.raises(HandwireError, match=problem):
        read_color_datasets([dataset])


def test_scores_by_hand():
    labels = np.array([[0, 1, 1, 1, 2, 2, 3, 0]], np.uint8)
    found = np.array([[0, 1, 1, 2, 2, 0, 1, 0]], np.uint8)
    scores = ColorScores(count_pixels(labels, found)[None]).to_dict()
    assert scores["left_right_f1"] == pytest.approx(2 * 3 / (5 + 5))
    assert scores["hand_f1"] == pytest.approx(2 * 4 / (5 + 5))
    assert np.allclose(scores["confusion"], [[2 / 3, 1 / 3, 0], [0, 2 / 3, 1 / 3], [0.5, 0, 0.5]])


def test_real_photos_with_exif_rotation_and_jpeg_masks(data):
    for example in read_color_datasets([data / "cmu"]):
        bgr, labels = example.load()
        assert labels.shape == bgr.shape[:2]
        assert set(np.unique(labels)) == {0, UNSIDED}

"""Colour pictures whose hands have 21 labelled keypoints, in MediaPipe's order.

A data set is one of:
- a COCO keypoint file, with its pictures beside it or in `images/`;
- a folder with `images/` and a `labels.npz` that has a row for each picture;
- a folder of videos, each with a `.npz` of the same stem that has a row for each frame.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pydantic import BaseModel, FiniteFloat, ValidationError

from handwire.errors import HandwireError, about, require
from handwire.frame import Frame, Intrinsics, checked_intrinsics
from handwire.result import SIDES, Side
from handwire.support.images import list_images, open_image, upright_bgr
from handwire_kernels.arrays import F64, U8, Array

JOINTS = 21
MIN_LABEL_CONFIDENCE = 0.5
MAX_COCO_BYTES = 1 << 30


@dataclass(frozen=True)
class LabelledHand:
    keypoints: F64  # (21, 2) pixels; NaN where a joint has no label
    joints: F64 | None = None  # (21, 3) metres in camera space
    side: Side | None = None


@dataclass(frozen=True)
class LabelledPicture:
    hands: list[LabelledHand]
    intrinsics: Intrinsics | None = None


@dataclass(frozen=True)
class KeypointClip:
    """A video with the labels of each frame, or a still with its own."""

    path: Path
    labels: list[LabelledPicture]
    is_still: bool

    def frames(self) -> Iterator[tuple[Frame, list[LabelledHand]]]:
        for index, (bgr, time_s) in enumerate(self._read()):
            label = self.labels[index]
            yield Frame(bgr, None, label.intrinsics, index, time_s, self.is_still), label.hands

    def _read(self) -> Iterator[tuple[U8, float]]:
        if self.is_still:
            image = open_image(self.path)
            with about(self.path):
                bgr = upright_bgr(image)
            yield bgr, 0.0
            return
        video = cv2.VideoCapture(str(self.path))
        for index in range(len(self.labels)):
            has_frame, frame = video.read()
            require(has_frame, f"{self.path}: {index} frames, but labels for {len(self.labels)}")
            yield np.asarray(frame, np.uint8), video.get(cv2.CAP_PROP_POS_MSEC) / 1000


def read_keypoint_set(path: Path) -> list[KeypointClip]:
    """Read and check the labels. Pictures are decoded only when a clip's frames are asked for."""
    require(path.exists(), f"{path}: no such file or folder")
    if path.is_file():
        return _read_coco(path)
    if (labels_path := path / "labels.npz").exists():
        images, labels = list_images(path / "images"), _read_arrays(labels_path)
        require(
            len(images) == len(labels),
            f"{labels_path}: {len(labels)} rows of labels for {len(images)} pictures",
        )
        return [KeypointClip(at, [label], True) for at, label in zip(images, labels, strict=True)]
    videos = [each for each in sorted(path.glob("*.mp4")) if each.with_suffix(".npz").exists()]
    require(videos, f"{path}: no keypoints here; give a COCO .json, or a folder with .npz labels")
    return [KeypointClip(each, _read_arrays(each.with_suffix(".npz")), False) for each in videos]


def _read_arrays(path: Path) -> list[LabelledPicture]:
    with about(path):
        try:
            with np.load(path) as file:
                arrays = {name: file[name].astype(float) for name in file}
        except Exception as error:  # zipfile, zlib and NumPy each have their own
            raise HandwireError(f"not a readable .npz of numbers ({error})") from error
        uv = arrays.get("uv", np.zeros(0))
        require(
            uv.shape[1:] in ((JOINTS, 2), (2, JOINTS, 2)),
            "`uv` must be (rows, 21, 2), or (rows, 2, 21, 2) for the left and right hands",
        )
        shapes = {
            "xyz_mm": (*uv.shape[:-1], 3),
            "confidence": uv.shape[:-1],
            "fx_fy_cx_cy": (len(uv), 4),
            "K": (3, 3),
        }
        for name, shape in shapes.items():
            require(name not in arrays or arrays[name].shape == shape, f"`{name}` must be {shape}")
        return [_row(arrays, row) for row in range(len(uv))]


def _row(arrays: dict[str, Array], row: int) -> LabelledPicture:
    sides = SIDES if arrays["uv"].ndim == 4 else (None,)
    hands = []
    for place, side in enumerate(sides):
        at = (row, place) if side else (row,)
        if "confidence" not in arrays or arrays["confidence"][at].mean() > MIN_LABEL_CONFIDENCE:
            joints = arrays["xyz_mm"][at] / 1000 if "xyz_mm" in arrays else None
            hands.append(LabelledHand(arrays["uv"][at], joints, side))
    if "K" in arrays:
        return LabelledPicture(hands, checked_intrinsics(arrays["K"][[0, 1, 0, 1], [0, 1, 2, 2]]))
    if "fx_fy_cx_cy" in arrays:
        return LabelledPicture(hands, checked_intrinsics(arrays["fx_fy_cx_cy"][row]))
    return LabelledPicture(hands)


class _Image(BaseModel):
    id: int | str
    file_name: str


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int | str | None = None
    keypoints: list[FiniteFloat] = []


class _Category(BaseModel):
    id: int | str
    name: str = ""


class _Coco(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category] = []


def _read_coco(path: Path) -> list[KeypointClip]:
    """A category whose name has "left" or "right" in it gives its hands that side."""
    with about(path):
        coco = _parsed(path)
        names: dict[Any, str] = {
            category.id: category.name.casefold() for category in coco.categories
        }
        hands: dict[Any, list[LabelledHand]] = {image.id: [] for image in coco.images}
        require(len(hands) == len(coco.images), "two images have the same id")
        for each in coco.annotations:
            require(each.image_id in hands, f"no image has the id {each.image_id!r}")
            require(
                len(each.keypoints) in (0, 3 * JOINTS),
                f"a hand has 21 keypoints, so 63 numbers; one in image {each.image_id!r} has "
                f"{len(each.keypoints)}",
            )
            triples = np.reshape(each.keypoints or [0] * 3 * JOINTS, (JOINTS, 3))
            sides = [side for side in SIDES if side in names.get(each.category_id, "")]
            keypoints = np.where(triples[:, 2:] > 0, triples[:, :2], np.nan)
            hand = LabelledHand(keypoints, side=sides[0] if len(sides) == 1 else None)
            hands[each.image_id].append(hand)
        require(any(each.keypoints for each in coco.annotations), "no annotation has keypoints")
        return [
            KeypointClip(_picture(path, image.file_name), [LabelledPicture(hands[image.id])], True)
            for image in coco.images
        ]


def _parsed(path: Path) -> _Coco:
    require(path.stat().st_size <= MAX_COCO_BYTES, "a COCO file may have up to 1 GiB")
    try:
        return _Coco.model_validate(json.loads(path.read_bytes()))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the top level"
        raise HandwireError(f"not a COCO keypoint file ({place}: {first['msg']})") from error
    except (ValueError, RecursionError) as error:
        raise HandwireError(f"not JSON ({error})") from error


def _picture(coco_path: Path, file_name: str) -> Path:
    folder, name = coco_path.parent, file_name.replace("\\", "/")
    for place in (folder, folder / "images", folder.parent / "images", folder.parent):
        if (place / name).is_file():
            return place / name
    raise HandwireError(f"its picture {file_name!r} is neither beside it nor in images/")

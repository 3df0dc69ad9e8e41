"""Results as a COCO data set, with masks as uncompressed run lengths and joints as keypoints."""

import json
from typing import Any, BinaryIO

import numpy as np

from handwire.exports.results import Results
from handwire.result import MASK_VALUES, Hand, Result
from handwire_client import protocol

LABELLED, VISIBLE = 1, 2  # COCO's marks for a keypoint


def write(results: Results, file: BinaryIO) -> None:
    joints = results.joint_names()
    hands = (
        (result, *pair)
        for result in results.read()
        for pair in zip(result.hands, result.mask_values, strict=True)
    )
    lists = {
        "categories": (
            {"id": value, "name": f"{side} hand"} | ({"keypoints": joints} if joints else {})
            for side, value in MASK_VALUES.items()
        ),
        "images": (_image(result, results.source_name) for result in results.read()),
        "annotations": ({"id": i, **_annotation(*each)} for i, each in enumerate(hands, start=1)),
    }
    file.write(b'{"info":{}')
    for key, items in lists.items():
        file.write(f',\n"{key}":['.encode())
        for index, item in enumerate(items):
            file.write((",\n" if index else "\n").encode())
            file.write(json.dumps(item, separators=(",", ":")).encode())
        file.write(b"]")
    file.write(b"}\n")


def _image(result: Result, source_name: str) -> dict[str, Any]:
    return {
        "id": result.frame,
        "file_name": result.file or f"{source_name}_{result.frame:06d}.jpg",
        "time": result.time,
        "width": result.size[0],
        "height": result.size[1],
    }


def _annotation(result: Result, hand: Hand, mask_value: int) -> dict[str, Any]:
    counts = _run_lengths(result, hand, mask_value)
    annotation = {
        "image_id": result.frame,
        "category_id": MASK_VALUES[hand.side],
        "segmentation": {"size": result.size[::-1], "counts": counts},
        "area": sum(counts[1::2]),
        "bbox": hand.box,
        "iscrowd": 0,
        "score": hand.confidence,
        "track_id": hand.id,
    }
    if hand.keypoints is not None:
        is_inside = ((hand.keypoints >= 0) & (hand.keypoints < result.size)).all(axis=1)
        marks = np.where(is_inside, VISIBLE, LABELLED).tolist()
        points = zip(hand.keypoints.tolist(), marks, strict=True)
        annotation["keypoints"] = [each for point, mark in points for each in (*point, mark)]
        annotation["num_keypoints"] = len(marks)
    return annotation


def _run_lengths(result: Result, hand: Hand, mask_value: int) -> list[int]:
    """Return the hand's mask as COCO's runs, which go down the columns and start outside it."""
    width, height = result.size
    left, _, across, _ = hand.box
    left, right = max(left, 0), min(left + across, width)
    is_hand = result.mask[:, left:right] == mask_value
    runs = protocol.encode_mask(np.pad(is_hand.T.ravel(), 1).view(np.uint8)[None])
    counts: list[int] = np.frombuffer(runs["lengths"], "<u4").tolist()
    counts[0] += left * height - 1
    counts[-1] += (width - right) * height - 1
    return counts

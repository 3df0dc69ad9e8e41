"""Gathers the training material of the shipped mask models from the openly licensed sets."""

import csv
from itertools import islice
from pathlib import Path

import numpy as np

from handwire.datasets.color import Example, read_color_datasets
from handwire.errors import require
from handwire.training.masks.labels import FrameLabel, pictures_in, read_labels, with_pictures
from handwire.training.masks.materials import Materials

RENDERED_ARMS, RENDERED_LEGS = 240, 120
FACING_CLIPS = {"people": ("people/*.mp4", 2), "signing": ("signing/*.mkv", 12)}  # and frame steps


def clips_of_kitchen(data: Path, kitchen: str) -> set[str]:
    with (data / "kitchen/kitchens.csv").open() as file:
        clips = {row["clip"] for row in csv.DictReader(file) if row["kitchen"] == kitchen}
    require(clips or not kitchen, f"kitchens.csv has no kitchen {kitchen!r}")
    return clips


def kitchen_frames(data: Path, without: str) -> list[Example]:
    """Return the frames that have masks, except those of the kitchen `without`."""
    left_out = clips_of_kitchen(data, without)
    frames = read_color_datasets([data / "kitchen"])
    return [frame for frame in frames if frame.name.rpartition("_")[0] not in left_out]


def training_labels(data: Path, without: str) -> list[FrameLabel]:
    """Return the labels that are neither held out nor from the kitchen `without`."""
    left_out = clips_of_kitchen(data, without)
    return [
        label
        for label in read_labels()
        if not label.is_held_out and Path(label.file).stem not in left_out
    ]


def gather_materials(data: Path, without: str) -> Materials:
    materials = Materials()
    materials.add_labelled(with_pictures(data, training_labels(data, without)))
    for frame in kitchen_frames(data, without):
        materials.add_masked("kitchen", *frame.load())
    for photo in read_color_datasets([data / "cmu"]):
        bgr, labels = photo.load()
        materials.add_scenery("cmu", bgr, (labels > 0) * np.uint8(255))
    for name, (pattern, step) in FACING_CLIPS.items():
        for path in sorted(data.glob(pattern)):
            for bgr in islice(pictures_in(path), 0, None, step):
                materials.add_facing(name, bgr)
    materials.add_rendered_arms(RENDERED_ARMS)
    materials.add_rendered_legs(RENDERED_LEGS)
    return materials

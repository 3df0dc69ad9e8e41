"""The openly licensed footage that the shipped networks learn from, model-labelled."""

import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from handwire.support.images import list_images, open_image, upright_bgr
from handwire.support.parallel import Progress
from handwire.training.joints.examples import Example, load_examples, save_examples
from handwire.training.joints.teacher import Teacher
from handwire_kernels.arrays import U8

# The files of each set, whether a wearer filmed them, and the steps between followed frames and,
# among those, between labelled ones.
CLIPS = {
    "signing": ("signing/*.mkv", False, 1, 2),
    "people": ("people/*.mp4", False, 1, 3),
    "holoassist": ("holoassist/*.mp4", True, 1, 1),
    "kitchen": ("kitchen/clips/*", True, 2, 2),
    "hot3d": ("hot3d/*.mp4", True, 3, 3),
}
STILLS = {"hagrid": ("hagrid/*/", 1), "cmu": ("cmu/frames/", 1), "digits": ("digits/*/", 1)}
HOT3D_ROWS = slice(16, 464)  # bars are drawn above and below
HELD_OUT_ONE_IN = 8


def label_corpus(data: Path, teacher: Teacher, folder: Path, progress: Progress) -> None:
    """Write a file of examples for each clip and each folder of stills that has none yet."""
    jobs: dict[str, Callable[[], list[Example]]] = {}
    for name, (pattern, step) in STILLS.items():
        for path in sorted(data.glob(pattern)):
            jobs[f"{name}.{path.name}"] = partial(_label_stills, teacher, path, step)
    for name, (pattern, *_) in CLIPS.items():
        for path in sorted(data.glob(pattern)):
            jobs[f"{name}.{path.stem}"] = partial(_label_clip, teacher, path, name)
    for done, (name, job) in enumerate(jobs.items(), start=1):
        if not (path := folder / f"{name}.npz").exists():
            save_examples(path, job())
        progress("labelling", done, len(jobs))


def load_corpus(folder: Path, held_out: bool) -> dict[str, list[Example]]:
    """Return the examples of each set: those to train on, or those kept for choosing settings."""
    sets: dict[str, list[Example]] = {}
    for path in sorted(folder.glob("*.npz")):
        name = path.name.partition(".")[0]
        if name in STILLS:
            examples = load_examples(path)
            first_held = len(examples) - len(examples) // HELD_OUT_ONE_IN
            examples = examples[first_held:] if held_out else examples[:first_held]
        elif held_out == (zlib.crc32(path.stem.encode()) % HELD_OUT_ONE_IN == 0):
            examples = load_examples(path)
        else:
            continue
        sets.setdefault(name, []).extend(examples)
    return sets


def _label_stills(teacher: Teacher, folder: Path, step: int) -> list[Example]:
    paths = list_images(folder)[::step]
    return [teacher.label_still(upright_bgr(open_image(path))) for path in paths]


def _label_clip(teacher: Teacher, path: Path, name: str) -> list[Example]:
    _, is_worn, step, every = CLIPS[name]
    video = cv2.VideoCapture(str(path))
    frames: list[U8] = []
    while (frame := video.read()[1]) is not None:
        frames.append(np.asarray(frame[HOT3D_ROWS] if name == "hot3d" else frame, np.uint8))
    examples = teacher.label_clip(frames[::step], is_worn, every)
    if name == "people":  # faces, with few hands or none
        return [replace(example, is_complete=True) for example in examples]
    return examples

"""Pairs the colour and depth images of a folder, in the layouts that people store them in."""

import re
from pathlib import Path

import numpy as np

from handwire.errors import require
from handwire.support.images import ARRAY_SUFFIX, IMAGE_SUFFIXES, list_images, natural_key

COLOR_FOLDERS = ("color", "colour", "rgb")
DEPTH_FOLDERS = ("aligned_depth_to_color", "depth")
DEPTH_WORD = re.compile(r"(?i)(aligned[_-]?)?depth([_-]?to[_-]?(colou?r|rgb))?")
COLOR_WORD = re.compile(r"(?i)colou?r|rgb")
TIMESTAMP = re.compile(r"[0-9]{9,}\.[0-9]+")
MAX_SKEW_S = 0.02


def subfolders(folder: Path) -> list[Path]:
    """Return the folder's colour and depth folders, or nothing unless it has both."""
    inside = {each.name.casefold(): each for each in folder.iterdir() if each.is_dir()}
    found = [
        next(filter(None, map(inside.get, names)), None) for names in (COLOR_FOLDERS, DEPTH_FOLDERS)
    ]
    return list(filter(None, found)) if all(found) else []


def frame_files(folder: Path) -> list[tuple[Path, ...]]:
    """Return each frame's files in order: colour and then depth, or a single image."""
    if parts := subfolders(folder):
        colors, depths = (list_images(part, or_arrays=True) for part in parts)
    else:
        suffixes = {*IMAGE_SUFFIXES, ARRAY_SUFFIX}
        files = [each for each in folder.glob("[!.]*") if each.suffix.lower() in suffixes]
        depths = [each for each in files if DEPTH_WORD.search(each.stem)]
        colors = sorted(set(files) - set(depths), key=natural_key)
        if not set(map(_key, colors)) & set(map(_key, depths)):
            return [(each,) for each in list_images(folder, or_arrays=True)]
    if all(TIMESTAMP.fullmatch(each.stem) for each in (*colors, *depths)):
        return _by_time(folder, colors, depths)
    depth_of, color_keys = {_key(each): each for each in depths}, set(map(_key, colors))
    for color in colors:
        require(_key(color) in depth_of, f"{color}: no depth image has a matching name")
    for depth in depths:
        require(_key(depth) in color_keys, f"{depth}: no colour image has a matching name")
    return [(color, depth_of[_key(color)]) for color in colors]


def _key(path: Path) -> tuple[str, ...]:
    """Return what is left of a name without the words for colour and depth."""
    words = re.findall(r"[0-9]+|[^\W\d_]+", COLOR_WORD.sub(" ", DEPTH_WORD.sub(" ", path.stem)))
    return tuple(word.casefold().lstrip("0") for word in words)


def _by_time(folder: Path, colors: list[Path], depths: list[Path]) -> list[tuple[Path, ...]]:
    """Pair images that are named by their times, as in TUM's data sets."""
    depths = sorted(depths, key=lambda each: float(each.stem))
    times_s = np.array([float(each.stem) for each in depths])
    middles_s = (times_s[1:] + times_s[:-1]) / 2
    pairs: list[tuple[Path, ...]] = []
    for color in sorted(colors, key=lambda each: float(each.stem)):
        nearest = int(np.searchsorted(middles_s, float(color.stem)))
        if abs(times_s[nearest] - float(color.stem)) <= MAX_SKEW_S:
            pairs.append((color, depths[nearest]))
    require(pairs, f"{folder}: no colour and depth images are within {MAX_SKEW_S} s of each other")
    return pairs

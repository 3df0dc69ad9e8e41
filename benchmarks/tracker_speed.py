"""CPU time of the colour pipeline beside MediaPipe's, on the same 720p clips, decoding aside.

python benchmarks/tracker_speed.py [MODEL]
"""

import sys
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np

from common import FRESH, HD, data_folder, on_cores, table
from joints_accuracy import MEDIAPIPE, MediaPipe, Ours, video

FRAMES = 150  # at most, of each clip
# Files, and the first frame that is used of each.
SCENES = {
    "Two hands, worn": [("kitchen/clips/order_error_p[0-3]*", FRESH), ("chores/fold*", 0)],
    "One hand, worn": [("egozero/p*", 40), ("chores/arranging*", 100)],
    "Facing": [("signing/[s-z]*.mkv", 0)],
    "No hand": [("people/head-pose*", 0)],
}
OPTIONS = {
    "Default": {},
    "`--estimate joints`": {"estimate": "joints"},
    "`--estimate masks`": {"estimate": "masks"},
    "`--quality best --estimate joints`": {"estimate": "joints", "quality": "best"},
    "`--quality best`": {"quality": "best"},
}


def clips(files):
    for pattern, first in files:
        for path in sorted(data_folder().glob(pattern))[:4]:
            frames = islice(video(path), first, first + FRAMES)
            yield [replace(each, color=cv2.resize(each.color, HD)) for each in frames]


def times_ms(finders, files):
    """They take turns clip by clip, so that a busy machine slows them alike."""
    times = {name: [] for name in finders}
    for index, frames in enumerate(clips(files)):
        for name, finder in finders.items():
            if not index:
                list(finder(frames))  # each size of search starts a runtime of its own, once
            list(finder(frames))
            times[name] += finder.cpu_s[1 - len(frames) :]  # the first frame starts MediaPipe up
    return {name: 1000 * np.array(each) for name, each in times.items()}


def main(model=None):
    cv2.setNumThreads(1)
    finders = {
        f"MediaPipe {name}": MediaPipe(MEDIAPIPE, i) for i, name in enumerate(("lite", "full"))
    }
    finders |= {name: Ours(model, **options) for name, options in OPTIONS.items()}
    scenes = [times_ms(finders, files) for files in SCENES.values()]
    rows = [
        [
            name,
            *(
                f"{s[name].mean():.1f} ({s['MediaPipe lite'].mean() / s[name].mean():.1f}x)"
                for s in scenes
            ),
        ]
        for name in finders
    ]
    spreads = [np.quantile(s["Default"], 0.99) / np.median(s["Default"]) for s in scenes]
    rows.append(["Default: p99 over the median", *(f"{each:.1f}" for each in spreads)])
    table(["Mean CPU ms (times as fast as lite)", *SCENES], rows)


if __name__ == "__main__":
    with on_cores(1):
        main(*sys.argv[1:])

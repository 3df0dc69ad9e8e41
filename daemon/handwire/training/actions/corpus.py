"""Cuts the hands that train the gesture and contact classifiers out of the recordings."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from handwire.datasets.contact import read_contact_labels
from handwire.estimators.joints.crops import Crop, crop_around
from handwire.frame import Frame
from handwire.sources import open_source
from handwire.tracker import Tracker
from handwire_kernels.arrays import U8

CONTACT_LABELS = Path(__file__).with_name("contact_labels.csv")  # model-labelled
PIXELS, MARGIN = 256, 1.4  # each hand is kept upright, with room to move its crop
FOLDS = 5

# By folder. Those that are left out lie between two names.
HAGRID = {
    **{"fist": "fist", "palm": "open_palm", "stop": "open_palm", "stop_inverted": "open_palm"},
    **{"one": "point", "mute": "point", "peace": "victory", "peace_inverted": "victory"},
    **{"three": "three", "three2": "three", "four": "four", "like": "thumb", "dislike": "thumb"},
    **{"ok": "ok", "call": "call", "rock": "horns", "no_gesture": "none"},
}
DIGITS = ["none", "point", "victory", "three", "four", "open_palm", "three", "none", "none", "ok"]
DIGITS_A_CLASS = 60


@dataclass(frozen=True)
class Sample:
    origin: str  # the set
    fold: int  # all hands of a file share it
    bgr: U8
    is_contact: bool
    shape: str | None  # one of SHAPES, if it is known


def gather(data: Path) -> Iterator[Sample]:
    for name, labels in read_contact_labels(CONTACT_LABELS):
        for frame in islice(open_source(data / name).frames(), labels[-1].frame + 1):
            for label in (each for each in labels if each.frame == frame.index):
                yield _sample(name, frame, label.crop, label.is_contact, None)
    stills = [(path, HAGRID.get(path.parent.name)) for path in sorted(data.glob("hagrid/*/*"))]
    for digit, shape in enumerate(DIGITS):
        paths = sorted(data.glob(f"digits/{digit}/*"))
        stills += [(path, shape) for path in paths[:: len(paths) // DIGITS_A_CLASS]]
    with Tracker(view="facing", estimate="joints", max_hands=1) as tracker:
        for path, named in [
            *stills,
            *((path, None) for path in sorted(data.glob("signing/*.mkv"))),
        ]:
            for frame in islice(open_source(path).frames(), 0, None, 8):
                for hand in tracker.process(Frame(frame.color, still=True)).hands:
                    assert hand.keypoints is not None
                    name = str(path.relative_to(data))
                    yield _sample(name, frame, crop_around(hand.keypoints), False, named)


def _sample(name: str, frame: Frame, crop: Crop, is_contact: bool, shape: str | None) -> Sample:
    bgr = Crop(crop.x, crop.y, MARGIN * crop.size, crop.angle).cut(frame.images["color"], PIXELS)
    return Sample(name.partition("/")[0], fold_of(name), bgr, is_contact, shape)


def fold_of(name: str) -> int:
    return zlib.crc32(name.encode()) % FOLDS

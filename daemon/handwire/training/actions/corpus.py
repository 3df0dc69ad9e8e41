"""Cuts the hands that train the gesture and contact classifiers out of the recordings."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from handwire.datasets.contact import read_contact_labels
from handwire.estimators.joints.crops import Crop, crop_around
from handwire.estimators.joints.landmarks import Landmarks, read_landmarks
from handwire.estimators.joints.model import JointModel
from handwire.frame import Frame
from handwire.models.store import shipped_model
from handwire.sources import open_source
from handwire.synthetic.scene import DemoScene
from handwire.tracker import Tracker
from handwire_kernels.arrays import U8
from handwire_kernels.cpu import CpuBackend
from handwire_kernels.crop_layout import BLACK_BORDER

CONTACT_LABELS = Path(__file__).with_name("contact_labels.csv")  # model-labelled
PIXELS, MARGIN = 208, 1.6  # each hand is kept upright, with room to move its crop
WHOLE = Crop((PIXELS - 1) / 2, (PIXELS - 1) / 2, PIXELS / MARGIN)  # the hand's crop in a sample
HOT3D_BAR = 16  # rows at the top and bottom that are drawn over

# By folder. Those that are left out lie between two names, or have no gesture and are only scored.
HAGRID = {
    **{"fist": "fist", "palm": "open_palm", "stop": "open_palm", "stop_inverted": "open_palm"},
    **{"one": "point", "mute": "point", "peace": "victory", "peace_inverted": "victory"},
    **{"three": "three", "three2": "three", "four": "four", "like": "thumb", "dislike": "thumb"},
    **{"ok": "ok", "call": "call", "rock": "horns"},
}
DIGITS = ["none", "point", "victory", "three", "four", "open_palm", "three", "none", "none", "ok"]
DIGIT_STEP, SIGNING_STEP = 4, 6  # one picture in so many is taken


@dataclass(frozen=True)
class Sample:
    file: str  # within the data folder
    bgr: U8
    is_contact: bool
    shape: str | None = None  # one of SHAPES, if it is known

    @property
    def origin(self) -> str:
        return self.file.partition("/")[0]


def is_held_out(name: str) -> bool:
    """Tell whether a HaGRID picture is among the fifth that is scored and never trained on."""
    return zlib.crc32(name.encode()) % 5 == 0


def hands_at_work(data: Path, step: int = 1) -> Iterator[Sample]:
    """Yield one in `step` of the first-person hands that are labelled as touching or free."""
    for name, labels in read_contact_labels(CONTACT_LABELS):
        by_frame = defaultdict(list)
        for label in labels[::step]:
            by_frame[label.frame].append(label)
        for frame in islice(open_source(data / name).frames(), max(by_frame) + 1):
            for label in by_frame.get(frame.index, ()):
                bgr = frame.images["color"].copy()
                if name.startswith("hot3d/"):
                    bgr[:HOT3D_BAR] = bgr[-HOT3D_BAR:] = 0
                yield Sample(name, _cut(bgr, label.crop), label.is_contact)


def named_hands(data: Path) -> Iterator[Sample]:
    """Yield the stills whose shape is known."""
    shapes = {
        path: shape
        for folder, shape in HAGRID.items()
        for path in sorted(data.glob(f"hagrid/{folder}/*"))
        if not is_held_out(path.relative_to(data).as_posix())
    }
    for digit, shape in enumerate(DIGITS):
        shapes |= dict.fromkeys(sorted(data.glob(f"digits/{digit}/*"))[::DIGIT_STEP], shape)
    pictures = (
        (path.relative_to(data).as_posix(), next(open_source(path).frames()).images["color"], shape)
        for path, shape in shapes.items()
    )
    return _free_hands(pictures, 1)


def other_free_hands(data: Path) -> Iterator[Sample]:
    """Yield the hands of people who sign, and of the generated scene before its video begins."""
    signing = (
        (path.relative_to(data).as_posix(), frame.images["color"], None)
        for path in sorted(data.glob("signing/*.mkv"))
        for frame in islice(open_source(path).frames(), 0, None, SIGNING_STEP)
    )
    yield from _free_hands(signing, 2)
    scene = DemoScene()
    yield from _free_hands((("generated", scene.color(-s)[0], None) for s in range(1, 30)), 2)


def _free_hands(pictures: Iterable[tuple[str, U8, str | None]], most: int) -> Iterator[Sample]:
    with Tracker(view="facing", estimate="joints", max_hands=most) as tracker:
        for name, bgr, shape in pictures:
            for hand in tracker.process(Frame(bgr, still=True)).hands:
                assert hand.keypoints is not None
                yield Sample(name, _cut(bgr, crop_around(hand.keypoints)), False, shape)


def _cut(bgr: U8, crop: Crop) -> U8:
    return Crop(crop.x, crop.y, MARGIN * crop.size, crop.angle).cut(bgr, PIXELS, BLACK_BORDER)


class LandmarkReader:
    """Runs the shipped landmark network on samples."""

    def __init__(self) -> None:
        model = shipped_model(JointModel)
        self._network, self._pixels = CpuBackend().network(model.fast), model.crop_pixels

    def read(self, sample: Sample, crop: Crop = WHOLE) -> Landmarks:
        return read_landmarks(self._network.run, self._pixels, sample.bgr, crop)

"""Hands with no calibration: on other cameras, in other rooms, and under simulated changes.

python benchmarks/masks_anywhere.py [--estimate masks --view worn] [--mediapipe PYTHON] [PART...]
"""

import argparse
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np

from color_accuracy import by_video, f1, fold_models
from common import data_folder, table
from handwire import Frame, Tracker, open_source
from handwire.datasets.keypoints import read_keypoint_set
from handwire.estimators.joints.crops import extent
from handwire.evaluation.color_scores import count_pixels
from handwire.result import MASK_VALUES
from joints_accuracy import MediaPipe, stills, video

GLOVES_BGR = {
    "blue": (200, 110, 40),
    "black": (32, 30, 30),
    "white": (228, 228, 225),
    "yellow": (40, 205, 230),
}
FOUND_WITHIN = 0.6  # of the longer side of the labelled joints' box


def gloved(colour, bgr, labels):
    """Hands and bare forearms get one colour, and keep their shading."""
    grey = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY).astype(np.float32)
    glove = (grey / grey[labels > 0].mean())[..., None] ** 0.7 * colour
    cover = cv2.blur((labels > 0).astype(np.float32), (3, 3))[..., None]
    return (bgr + cover * (glove.clip(0, 255) - bgr)).astype(np.uint8), labels


def grey(bgr, labels):
    return cv2.cvtColor(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR), labels


def infrared(bgr, labels):
    """The red channel alone, lit by a lamp that fades towards the corners."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in labels.shape), indexing="ij")
    lit = 255 * (bgr[..., 2] / 255) ** 0.7 * (1 - 0.3 * (x**2 + y**2))
    return np.repeat(lit.astype(np.uint8)[..., None], 3, axis=2), labels


def dark(bgr, labels):
    noise = np.random.default_rng(0).normal(0, 6, bgr.shape)
    return (0.25 * bgr + noise).clip(0, 255).astype(np.uint8), labels


def portrait(bgr, labels):
    """A 9:16 cut about the middle of the hands."""
    width = len(bgr) * 9 // 16
    left = int(np.clip(np.nonzero(labels)[1].mean() - width / 2, 0, bgr.shape[1] - width))
    return bgr[:, left : left + width].copy(), labels[:, left : left + width]


def padded(bgr, labels):
    rows = (bgr.shape[1] * 16 // 9 - len(bgr)) // 2
    return [cv2.copyMakeBorder(x, rows, rows, 0, 0, cv2.BORDER_CONSTANT) for x in (bgr, labels)]


def hdr(transfer, bgr, labels):
    """Through a 10-bit BT.2020 video, with white at 203 nits (ITU-R BT.2408)."""
    to_2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]
    nits = 203 * (bgr[..., ::-1] / 255) ** 2.4 @ np.transpose(to_2020)
    if transfer == "smpte2084":
        power = (nits / 10_000) ** 0.1593017578125
        signal = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    else:
        luminance = np.maximum(nits @ [0.2627, 0.678, 0.0593] / 1000, 1e-9)[..., None]
        scene = nits / 1000 * luminance ** (-0.2 / 1.2)
        high = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
        signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), high)
    frame = av.VideoFrame.from_ndarray((65535 * signal).astype(np.uint16), "rgb48le")
    frame = frame.reformat(format="yuv420p10le", dst_colorspace="bt2020", dst_color_range="MPEG")
    tags = {"color_trc": transfer, "color_primaries": "bt2020", "colorspace": "bt2020nc"}
    with tempfile.TemporaryDirectory() as folder:
        with av.open(f"{folder}/hdr.mkv", "w") as container:
            stream = container.add_stream("ffv1", 30, tags, width=frame.width, height=frame.height)
            stream.codec_context.pix_fmt = frame.format.name
            container.mux([*stream.encode(frame), *stream.encode()])
        [decoded] = open_source(f"{folder}/hdr.mkv").frames()
    return decoded.color, labels


CHANGES = {
    **{f"{name} gloves": partial(gloved, colour) for name, colour in GLOVES_BGR.items()},
    "grey": grey,
    "infrared": infrared,
    "dark and noisy": dark,
    "portrait": portrait,
    "HLG": partial(hdr, "arib-std-b67"),
    "PQ": partial(hdr, "smpte2084"),
    "padded to 9:16": padded,
}


def mask_of(tracker, bgr):
    return tracker.process(Frame(bgr, still=True)).mask


def kitchen(given):
    """Each clip that has a fold, with the model that never saw its kitchen."""
    counts, folds = defaultdict(dict), fold_models(given.folds)
    for clip, examples in by_video("kitchen", len("_000000")).items():
        if clip not in folds:
            continue
        pictures = [example.load() for example in examples]
        with Tracker(folds[clip], backend="cpu", **given.options) as tracker:
            for name, change in {"unseen": lambda *same: same, **CHANGES}.items():
                changed = [change(*picture) for picture in pictures]
                counts[name][clip] = [count_pixels(y, mask_of(tracker, x)) for x, y in changed]
        for degrees in (90, 180, 270):  # the camera is turned one way, and `rotate` turns it back
            with Tracker(folds[clip], backend="cpu", rotate=degrees, **given.options) as tracker:
                turned = [[np.rot90(x, degrees // 90).copy() for x in each] for each in pictures]
                scored = [count_pixels(y, mask_of(tracker, x)) for x, y in turned]
                counts[f"turned, with --rotate {degrees}"][clip] = scored
    for name, clips in counts.items():
        yield f"Kitchen, {name}: F1", f1(clips.values()), ""
        if name == "unseen":
            worst = min(f1([each]) for each in clips.values())
            yield f"Kitchen, unseen: worst of {len(clips)} clips", worst, ""


def forearms(labels):
    """Where a forearm may lie: the fan from a hand's lower half, from straight down to outwards."""
    zone = np.zeros_like(labels)
    for value, outwards in ((MASK_VALUES["left"], -1), (MASK_VALUES["right"], 1)):
        if len(points := np.argwhere(labels == value)[:, ::-1]):
            lower = cv2.convexHull(points[points[:, 1] >= points[:, 1].mean()].astype(np.int32))
            fan = np.concatenate([lower + step for step in [0, (0, 2000), (2000 * outwards, 1200)]])
            cv2.fillConvexPoly(zone, cv2.convexHull(fan.astype(np.int32)), 1)
    return (zone > 0) & (labels == 0)


def egohands(given):
    """The last 80 frames of each video. Their masks stop at the wrist."""
    whole, without_forearms, others = [], [], []
    with Tracker(given.model, backend="cpu", **given.options) as tracker:
        for examples in by_video("egohands", len("_frame_0000")).values():
            for example in examples[20:]:
                bgr, labels = example.load()
                mask = mask_of(tracker, bgr)
                whole.append(count_pixels(labels, mask))
                without_forearms.append(count_pixels(labels, mask * ~forearms(labels)))
                others.append([np.count_nonzero(mask[labels > 2]), np.count_nonzero(labels > 2)])
    yield "EgoHands: F1, forearms counted as wrong", f1([whole]), ""
    yield "EgoHands: F1, forearms left out", f1([without_forearms]), ""
    taken, theirs = np.sum(others, axis=0)
    yield "EgoHands: other people's hand pixels taken, %", 100 * taken / theirs, ""


def finders(given):
    """Return functions from frames to each frame's (side, centre) pairs: ours, and MediaPipe's."""

    def ours(frames):
        with Tracker(given.model, backend="cpu", **given.options) as tracker:
            for frame in frames:
                yield [(hand.side, hand.centre) for hand in tracker.process(frame).hands]

    def theirs(frames):
        for hands in given.peer(frames):
            yield [(hand.side, hand.keypoints.mean(axis=0)) for hand in hands]

    return [ours, theirs] if given.peer else [ours]


def row(name, values):
    return name, *values, *[""] * (2 - len(values))


def egodex(given):
    def found(finder):
        for clip in read_keypoint_set(data_folder() / "egodex"):
            size = next(clip.frames())[0].size
            seen = finder(frame for frame, _ in clip.frames())
            for label, hands in zip(clip.labels, seen, strict=True):
                for true in label.hands:
                    if ((true.keypoints >= 0) & (true.keypoints < size)).all():
                        middle, reach = (
                            true.keypoints.mean(0),
                            FOUND_WITHIN * extent(true.keypoints),
                        )
                        yield any(
                            s == true.side and np.hypot(*(c - middle)) < reach for s, c in hands
                        )

    shares = [100 * np.mean(list(found(finder))) for finder in finders(given)]
    yield row("egodex: found, with the right side, %", shares)


def egozero(given):
    """The clips have no labels. They show one right hand, so any other hand counts as false."""
    clips = sorted(data_folder().glob("egozero/*.mp4"))
    sides = [
        [[side for side, _ in hands] for clip in clips for hands in finder(video(clip))]
        for finder in finders(given)
    ]
    for name, test in [
        ("a right hand", lambda frame: "right" in frame),
        ("a false hand", lambda frame: frame not in ([], ["right"])),
    ]:
        shares = [100 * np.mean(list(map(test, frames))) for frames in sides]
        yield row(f"egozero: frames with {name}, %", shares)


def hand_free(given):
    for name in ("no_hands", "rooms"):
        counts = [sum(map(len, find(stills(data_folder() / name)))) for find in finders(given)]
        yield row(f"{name}: hands", counts)

    def portraits():
        for clip in sorted(data_folder().glob("people/head-pose*")):
            yield from (Frame(frame.color, still=True) for frame in video(clip))

    shares = [100 * np.mean(list(map(bool, find(portraits())))) for find in finders(given)]
    yield row("Portraits of people/ (trained on): frames with a hand, %", shares)


def confidence(given):
    """A hand is real if a quarter of its mask lies on anyone's labelled hand."""
    folds, kitchens = fold_models(given.folds), by_video("kitchen", len("_000000"))
    egohands = by_video("egohands", len("_frame_0000")).values()
    empty = [each.color for name in ("no_hands", "rooms") for each in stills(data_folder() / name)]
    sets = [(model, (each.load() for each in kitchens[clip])) for clip, model in folds.items()]
    sets.append((given.model, (each.load() for examples in egohands for each in examples[20:])))
    sets.append((given.model, ((bgr, np.zeros(bgr.shape[:2], np.uint8)) for bgr in empty)))
    hands = []
    for model, pictures in sets:
        with Tracker(model, backend="cpu", min_confidence=0.5, **given.options) as tracker:
            for bgr, labels in pictures:
                result = tracker.process(Frame(bgr, still=True))
                for hand, value in zip(result.hands, result.mask_values, strict=True):
                    under = labels[result.mask == value]
                    hands.append((hand.confidence, np.count_nonzero(under) > len(under) / 4))
    confidences, is_real = np.transpose(hands)
    for low, high in ((0.5, 0.7), (0.7, 0.9), (0.9, 1)):
        chosen = is_real[(low < confidences) & (confidences <= high)]
        yield f"Confidence {low} to {high}: real, % of {len(chosen)}", 100 * chosen.mean(), ""


def facing(given):
    """The mask network alone, which should see no hand of the wearer's on a webcam."""
    with Tracker(given.model, backend="cpu", estimate="masks", view="worn") as tracker:
        found = [bool(tracker.process(frame).hands) for frame in stills(data_folder() / "webcam")]
    yield "webcam: frames in which masks alone find a wearer's hand, %", 100 * np.mean(found), ""


PARTS = {
    each.__name__: each
    for each in (egodex, egozero, kitchen, egohands, hand_free, confidence, facing)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--model", type=Path, help="a colour model in place of the shipped one")
    parser.add_argument("--folds", type=Path, default=Path(__file__).with_name("folds"))
    parser.add_argument("--estimate", default="both", choices=["both", "masks"])
    parser.add_argument("--view", default="auto", choices=["auto", "worn"])
    parser.add_argument("--mediapipe", metavar="PYTHON", help="of an environment that has it")
    given = parser.parse_args()
    given.options = {"estimate": given.estimate, "view": given.view}
    given.peer = given.mediapipe and MediaPipe(given.mediapipe, complexity=1)
    rows = (each for part in given.parts or PARTS for each in PARTS[part](given))
    table(["No calibration", "handwire", "MediaPipe full"], rows)


if __name__ == "__main__":
    main()

"""The mask network, outlines and regions, each beside the other way to compute it."""

import time
from collections import defaultdict

import cv2
import numpy as np

from common import HD, kitchen_video, table
from handwire.estimators.masks.model import ColorModel
from handwire.estimators.masks.network import to_stored
from handwire.estimators.masks.outlines import outlines
from handwire.estimators.masks.regions import NO_HANDS, SURE_SIDE, find_regions
from handwire.models.store import shipped_model
from handwire.training.masks.forward import ForwardPass
from handwire_kernels.cpu import CpuBackend
from handwire_kernels.cpu.masks import shrink

ROUNDS, MIN_AREA, FLOOR = 15, 200.0, 0.87


def opencv_outlines(hand_bits, width, owners, owner, min_area):
    """Only the hand's box is unpacked and scanned."""
    cells = (owners == owner).view(np.uint8)
    x, y, across, down = cv2.boundingRect(cells)
    height, (rows, columns) = len(hand_bits), cells.shape
    left, right = x * width // columns, -(-(x + across) * width // columns)
    top, bottom = y * height // rows, -(-(y + down) * height // rows)
    packed = hand_bits.view(np.uint8)[top:bottom, left // 8 : -(-right // 8)]
    pixels = np.unpackbits(packed, axis=1, bitorder="little")[:, left % 8 :][:, : right - left]
    box = cells[y : y + down, x : x + across]
    pixels &= cv2.resize(box, pixels.shape[::-1], interpolation=cv2.INTER_NEAREST)
    found, _ = cv2.findContours(pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top))
    return [each[:, 0] for each in found if cv2.contourArea(each) >= min_area]


def opencv_blobs(logits):
    """A lower bound: it labels and measures blobs, but neither parts nor joins them."""
    is_hand = (logits[0] > 0).view(np.uint8)
    x, y, across, down = cv2.boundingRect(is_hand)
    if not across:
        return
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(is_hand[y : y + down, x : x + across])
    logits = logits[:, y : y + down, x : x + across]
    confidence, not_forearm = 1 / (1 + np.exp(-logits[::2]))
    for label, (x, y, across, down, area) in enumerate(boxes.tolist()):
        if label and area >= 6:
            box = np.s_[y : y + down, x : x + across]
            blob, leftness = (labels[box] == label).view(np.uint8), logits[1][box]
            np.count_nonzero(blob & (leftness > SURE_SIDE))
            np.count_nonzero(blob & (leftness < -SURE_SIDE))
            cv2.mean(leftness, blob), cv2.mean(confidence[box], blob)
            cv2.moments(blob, True), cv2.moments(blob * not_forearm[box]), cv2.dilate(blob, None)


def main():
    cv2.setNumThreads(1)
    network, video = shipped_model(ColorModel).network, list(kitchen_video(3, swing=0))
    inputs = [cv2.cvtColor(shrink(bgr), cv2.COLOR_BGR2BGRA) for bgr in video]
    runtime, own = CpuBackend().network(network), ForwardPass(network)
    own.weights[:] = to_stored(network)[1]
    maps = list(CpuBackend().mask_kernel(network, None).segment(video))
    groupings = [find_regions(each.logits, NO_HANDS, FLOOR) for each in maps]
    hands = [
        (each.hand_bits, HD[0], grouping.owners, owner + 1, MIN_AREA)
        for each, grouping in zip(maps, groupings, strict=True)
        for owner in range(len(grouping.regions))
    ]
    for hand in hands:
        assert [c.tolist() for c in outlines(*hand)] == [c.tolist() for c in opencv_outlines(*hand)]
    jobs = {
        "Mask network, ONNX Runtime": lambda: [len(runtime.run(each[None])) for each in inputs],
        "Mask network, calibration's kernel": lambda: [own.run(each, True) for each in inputs],
        "Outlines, handwire": lambda: [outlines(*hand) for hand in hands],
        "Outlines, OpenCV": lambda: [opencv_outlines(*hand) for hand in hands],
        "Regions, handwire": lambda: [find_regions(m.logits, NO_HANDS, FLOOR) for m in maps],
        "Regions, OpenCV, at least": lambda: [opencv_blobs(each.logits) for each in maps],
    }
    times_s = defaultdict(list)
    for _ in range(ROUNDS):  # in turn, so that all meet the same load
        for name, job in jobs.items():
            started_s = time.thread_time()
            job()
            times_s[name].append((time.thread_time() - started_s) / len(video))
    rows = [(name, round(1e6 * np.median(each))) for name, each in times_s.items()]
    table(["720p", "Microseconds of CPU a frame"], rows)


if __name__ == "__main__":
    main()

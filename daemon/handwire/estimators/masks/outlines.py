"""Follows the borders of a mask that has a bit a pixel (Suzuki and Abe, 1985).

It gives the contours that `cv2.findContours` would, but its cost follows their length, where
unpacking and scanning the mask would follow its area.
"""

import numpy as np

from handwire_kernels.arrays import I32, I64, U8, U64
from handwire_kernels.jit import jit
from handwire_kernels.mask_layout import CELLS_ACROSS, CELLS_DOWN, WORD_BITS
from handwire_kernels.subroutine import subroutine

u64 = np.uint64
# The eight directions, anticlockwise from east.
ACROSS, DOWN = np.array([1, 1, 0, -1, -1, -1, 0, 1]), np.array([0, -1, -1, -1, 0, 1, 1, 1])
EAST, WEST = 0, 4


def outlines(hand_bits: U64, width: int, owners: U8, owner: int, min_area: float) -> list[I32]:
    """Trace the pieces and holes of the hand pixels in cells where `owners` is `owner`."""
    points, starts = _outlines(hand_bits, width, owners, owner, min_area)
    bounds = starts.tolist()
    return [points[bounds[i - 1] : bounds[i]] for i in range(len(bounds) - 1, 0, -1)]


@jit
def _outlines(
    hand_bits: U64, width: int, owners: U8, owner: int, min_area: float
) -> tuple[I32, I64]:
    """Return all points, the index at which each contour starts, and the number of contours."""
    pixels, row_words, left, top = _window(hand_bits, width, owners, owner)
    # A crack lies between a pixel and the one to its west where they differ. Each is on one border.
    cracks, crack_count = np.zeros(len(pixels), np.uint64), 0
    for i in range(1, len(pixels)):
        cracks[i] = word = pixels[i] ^ (pixels[i] << u64(1) | pixels[i - 1] >> u64(WORD_BITS - 1))
        while word:
            word, crack_count = word & (word - u64(1)), crack_count + 1
    # A border turns only at the pixel of a crack, or a diagonal step before or after it.
    points = np.empty((3 * crack_count, 2), np.int32)
    starts = np.empty(crack_count + 1, np.int64)
    contours = starts[0] = 0
    for i in range(len(cracks)):
        at = i * WORD_BITS
        while cracks[i]:
            if _is_set(cracks, at):
                end, area = _follow(
                    pixels, cracks, row_words * WORD_BITS, at, points, starts[contours]
                )
                if area >= min_area:
                    contours += 1
                    starts[contours] = end
            at += 1
    for i in range(starts[contours]):
        points[i, 0] += left
        points[i, 1] += top
    return points, starts[: contours + 1]


@subroutine
def _window(hand_bits: U64, width: int, owners: U8, owner: int) -> tuple[U64, int, int, int]:
    """Return the pixels to outline, the number of words in a row of them, and their corner.

    The pixels are a flat array, with a margin of clear ones all round.
    """
    first_x, first_y, end_x, end_y = CELLS_ACROSS, CELLS_DOWN, 0, 0
    for y in range(CELLS_DOWN):
        first, last = CELLS_ACROSS, -1
        for x in range(owners.shape[1]):  # with no branch, so that it vectorises
            first = min(first, x if owners[y, x] == owner else CELLS_ACROSS)
            last = max(last, x if owners[y, x] == owner else -1)
        if last >= 0:
            first_x, first_y, end_x, end_y = (
                min(first_x, first),
                min(first_y, y),
                max(end_x, last + 1),
                y + 1,
            )
    height, across, down = len(hand_bits), end_x - first_x, end_y - first_y
    left, right = first_x * width // CELLS_ACROSS, -(-end_x * width // CELLS_ACROSS)
    top, bottom = first_y * height // CELLS_DOWN, -(-end_y * height // CELLS_DOWN)
    first_word = left // WORD_BITS
    words = max((right - 1) // WORD_BITS + 1 - first_word, 0)
    pixels = np.zeros((max(bottom - top, 0) + 3) * (words + 1), np.uint64)
    allowed = np.zeros(words, np.uint64)
    for y in range(down):
        for i in range(words):
            allowed[i] = 0
        x = 0
        while x < across:
            first = x
            while x < across and owners[u64(first_y + y), u64(first_x + x)] == owner:
                x += 1
            if x > first:
                at, end = (
                    left - (-first * (right - left) // across),
                    left - (-x * (right - left) // across),
                )
                while at < end:
                    count = min(end - at, WORD_BITS - at % WORD_BITS)
                    ones = ~u64(0) >> u64(WORD_BITS - count)
                    allowed[at // WORD_BITS - first_word] |= ones << u64(at % WORD_BITS)
                    at += count
            x += 1
        for row in range(-(-y * (bottom - top) // down), -(-(y + 1) * (bottom - top) // down)):
            for i in range(words):
                word = hand_bits[u64(top + row), u64(first_word + i)]
                pixels[u64((row + 1) * (words + 1) + 1 + i)] = word & allowed[i]
    return pixels, words + 1, (first_word - 1) * WORD_BITS, top - 1


@subroutine
def _is_set(bits: U64, at: int) -> bool:
    return bool(bits[u64(at) // u64(WORD_BITS)] >> (u64(at) % u64(WORD_BITS)) & u64(1))


@subroutine
def _follow(
    pixels: U64, cracks: U64, row: int, crack: int, points: I32, count: int
) -> tuple[int, float]:
    """Go round a crack's border, clearing its cracks and adding its corners to `points`.

    Returns the new count of points, and the area within.
    """
    is_hole = not _is_set(pixels, crack)
    at = start = crack - is_hole
    back = EAST if is_hole else WEST
    for _ in range(8):  # clockwise, to the pixel from which the border will come home
        back = (back - 1) & 7
        if _is_set(pixels, at + ACROSS[back] + DOWN[back] * row):
            break
    home, x, y, twice_area = back, at % row, at // row, 0
    while True:
        heading = back
        for _ in range(8):
            heading = (heading + 1) & 7
            if _is_set(pixels, at + ACROSS[heading] + DOWN[heading] * row):
                break
            if heading % 4 == 0:  # east or west
                passed = u64(at + (heading == EAST))
                cracks[passed // u64(WORD_BITS)] &= ~(u64(1) << passed % u64(WORD_BITS))
        else:  # a lone pixel
            points[count, 0], points[count, 1] = x, y
            return count + 1, 0.0
        if heading != back ^ 4:
            points[count, 0], points[count, 1] = x, y
            count += 1
        dx, dy = ACROSS[heading], DOWN[heading]
        twice_area += x * dy - y * dx
        at, x, y, back = at + dx + dy * row, x + dx, y + dy, heading ^ 4
        if at == start and back == home:
            return count, abs(twice_area) / 2

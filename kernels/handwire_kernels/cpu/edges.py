"""From the network's cells to a mask of the frame's own size. Twin of `cuda/edges.cu`.

A *span* lies between the centres of two neighbouring cells: span i, between cells i - 1 and i.
"""

import numpy as np

from handwire_kernels.arrays import F32, I64, U8, U64
from handwire_kernels.jit import jit
from handwire_kernels.mask_layout import (
    CELLS_ACROSS,
    CELLS_DOWN,
    HAND,
    LEFT,
    LOGITS,
    NOT_FOREARM,
    SLOPES,
    SURE,
    WORD_BITS,
    MaskMaps,
    words_in,
)
from handwire_kernels.subroutine import subroutine

f32, u64 = np.float32, np.uint64  # unsigned indices skip Numba's wrap-around test
TERMS = 4  # of a logit as a line in 8-bit colour: three slopes, then an offset
GATHER_BITS = 0x0102040810204080  # times eight bytes of 0 or 1, it puts them all in the top byte


def refine(rows: U8, shrunk: U8, cells: F32) -> MaskMaps:
    """Return the full-size mask for the network's cells. `rows` is the frame, as (h, 3 * w)."""
    logits = np.empty((LOGITS, CELLS_DOWN, CELLS_ACROSS), np.float32)
    hand_bits = np.zeros((len(rows), words_in(rows.shape[1] // 3)), np.uint64)
    flags: U64 = np.empty(hand_bits.shape[1] * WORD_BITS // 8, np.uint64)
    _refine(rows, shrunk, cells, logits, flags.view(np.uint8), flags, hand_bits.view(np.uint8))
    return MaskMaps(logits, hand_bits)


@subroutine
def _spans(pixels: int, cells: int) -> tuple[I64, F32]:
    """Return the pixel at which each span starts, and each pixel's share of the cell after it."""
    starts, shares = np.empty(cells + 2, np.int64), np.empty(pixels, np.float32)
    starts[0] = 0
    for span in range(cells + 1):
        starts[span + 1] = min(((2 * span + 1) * pixels + cells - 1) // (2 * cells), pixels)
        for pixel in range(starts[span], starts[span + 1]):
            rest = (2 * pixel + 1) * cells + pixels - 2 * pixels * span
            shares[u64(pixel)] = f32(rest) / f32(2 * pixels)
    return starts, shares


@subroutine
def _line(shrunk: U8, cells: F32, y: int, x: int, lines: F32, corner: int) -> None:
    offset = cells[y, x, HAND]
    for channel in range(3):
        total = 0
        for pixel in range(4):
            total += shrunk[u64(2 * y + pixel // 2), u64(2 * x + pixel % 2), channel]
        lines[corner, channel] = cells[y, x, SLOPES + channel] * f32(2 / 255)
        offset -= lines[corner, channel] * (f32(total) * f32(0.25))
    lines[corner, 3] = offset


@jit
def _refine(
    rows: U8, shrunk: U8, cells: F32, logits: F32, flags: U8, eight_flags: U64, hand_bytes: U8
) -> None:
    """`flags` is room for a row of the mask, a byte a pixel, and `eight_flags` a view of it."""
    for y in range(CELLS_DOWN):
        for x in range(CELLS_ACROSS):
            logits[0, y, x], logits[1, y, x] = cells[y, x, HAND], cells[y, x, LEFT]
            logits[2, y, x] = cells[y, x, NOT_FOREARM]
    width = rows.shape[1] // 3
    row_starts, down = _spans(len(rows), CELLS_DOWN)
    column_starts, across = _spans(width, CELLS_ACROSS)
    # The columns of a band that are in doubt, side by side so that their test vectorises.
    doubted = np.empty(width, np.uint32)
    tops, changes = np.empty((TERMS, width), np.float32), np.empty((TERMS, width), np.float32)
    colors, found = np.empty((3, width), np.uint8), np.empty(width, np.uint8)
    lines = np.empty((4, TERMS), np.float32)
    for band in range(CELLS_DOWN + 1):
        top, bottom = max(band - 1, 0), min(band, CELLS_DOWN - 1)
        for i in range(len(flags)):
            flags[i] = 0
        count, is_empty = 0, True
        for span in range(CELLS_ACROSS + 1):
            left, right = max(span - 1, 0), min(span, CELLS_ACROSS - 1)
            a, b = logits[0, top, left], logits[0, top, right]
            c, d = logits[0, bottom, left], logits[0, bottom, right]
            if (a < -SURE) & (b < -SURE) & (c < -SURE) & (d < -SURE):
                continue
            is_empty = False
            if (a > SURE) & (b > SURE) & (c > SURE) & (d > SURE):
                for x in range(column_starts[span], column_starts[span + 1]):
                    flags[u64(x)] = 1
                continue
            for corner in range(4):
                y, x = bottom if corner & 2 else top, right if corner & 1 else left
                _line(shrunk, cells, y, x, lines, corner)
            for x in range(column_starts[span], column_starts[span + 1]):
                doubted[u64(count)], share = x, across[u64(x)]
                for k in range(TERMS):
                    upper = lines[0, k] + share * (lines[1, k] - lines[0, k])
                    lower = lines[2, k] + share * (lines[3, k] - lines[2, k])
                    tops[k, u64(count)], changes[k, u64(count)] = upper, lower - upper
                count += 1
        if is_empty:
            continue
        for y in range(row_starts[band], row_starts[band + 1]):
            for i in range(count):
                for k in range(3):
                    colors[k, i] = rows[u64(y), u64(3 * doubted[i] + k)]
            share = down[y]
            for i in range(count):
                logit = tops[3, i] + share * changes[3, i]
                for k in range(3):
                    logit += (tops[k, i] + share * changes[k, i]) * f32(colors[k, i])
                found[i] = logit > 0
            for i in range(count):
                flags[doubted[i]] = found[i]
            for i in range(len(eight_flags)):
                hand_bytes[u64(y), i] = eight_flags[i] * u64(GATHER_BITS) >> u64(56)

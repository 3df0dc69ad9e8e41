"""Fused colour forests as two lookups a pixel. Twin of `cuda/color_tables.cu`."""

import numpy as np

from handwire_kernels.arrays import I32, U8, U16, U32, Bool
from handwire_kernels.color_layout import FUSED_SHIFT, ColorTables
from handwire_kernels.jit import jit

COLORS = 1 << 24
RUN = 64  # lightnesses fused together: one cache line
CHUNK_PIXELS = 128
# Fills what is not fused yet, so the hot loop needs no branch. It is a possible answer too, but
# a rare one, and then costs only a second look.
UNFUSED = 171


class TableKernel:
    """Fuses colours when a pixel first needs them, and keeps them until the forests change.

    A frame touches a few thousand runs, so a change of light costs little at any frame size.
    """

    def __init__(self, tables: ColorTables) -> None:
        self._tables = tables
        self._fused = np.full((COLORS // RUN, RUN), UNFUSED, np.uint8)  # by Lab
        self._is_fused = np.zeros(COLORS // RUN, bool)
        self._choice = b""

    def fuse(self, bgr: U8, forests: I32, weights: U32) -> U8:
        choice = forests.tobytes() + weights.tobytes()
        if choice != self._choice:
            _forget(self._fused, self._is_fused)
            self._choice = choice
        probability = np.empty(bgr.shape[:2], np.uint8)
        _look_up(
            np.ascontiguousarray(bgr).reshape(-1),
            self._tables.lab_of_bgr,
            self._tables.column_of[forests],
            self._tables.columns,
            weights,
            self._fused,
            self._is_fused,
            probability.reshape(-1),
        )
        return probability


@jit
def _forget(fused: U8, is_fused: Bool) -> None:
    eights = is_fused.view(np.uint64)
    for eight in range(len(eights)):
        if eights[eight]:
            for run in range(8 * eight, 8 * eight + 8):
                if is_fused[run]:
                    for i in range(fused.shape[1]):
                        fused[run, i] = UNFUSED
            eights[eight] = 0


@jit
def _look_up(
    bgr: U8,
    lab_of_bgr: U32,
    column_of: I32,
    columns: U16,
    weights: U32,
    fused: U8,
    is_fused: Bool,
    probability: U8,
) -> None:
    by_lab = fused.reshape(-1)
    run_length = fused.shape[1]  # LLVM would unroll a constant loop instead of vectorising it
    sums = np.empty(RUN, np.uint32)
    whole_chunks = len(probability) // CHUNK_PIXELS
    words = bgr[: whole_chunks * CHUNK_PIXELS * 3].view(np.uint32)
    probability[whole_chunks * CHUNK_PIXELS :] = UNFUSED
    u32, u64 = np.uint32, np.uint64  # unsigned indices skip Numba's wrap-around test
    for start in range(0, len(probability), CHUNK_PIXELS):
        count = min(CHUNK_PIXELS, len(probability) - start)
        if count == CHUNK_PIXELS:
            for quad in range(start // 4, (start + CHUNK_PIXELS) // 4):  # 4 pixels in 3 words
                x, y, z = words[u64(3 * quad)], words[u64(3 * quad + 1)], words[u64(3 * quad + 2)]
                first = lab_of_bgr[u32(x & 0xFFFFFF)]
                second = lab_of_bgr[u32((x >> 24 | y << 8) & 0xFFFFFF)]
                third = lab_of_bgr[u32((y >> 16 | z << 16) & 0xFFFFFF)]
                fourth = lab_of_bgr[u32(z >> 8)]
                probability[u64(4 * quad)] = by_lab[first]
                probability[u64(4 * quad + 1)] = by_lab[second]
                probability[u64(4 * quad + 2)] = by_lab[third]
                probability[u64(4 * quad + 3)] = by_lab[fourth]
            any_unfused = False
            for i in range(CHUNK_PIXELS):
                any_unfused |= probability[u64(start + i)] == UNFUSED
            if not any_unfused:
                continue
        for i in range(start, start + count):
            if probability[u64(i)] != UNFUSED:
                continue
            lab = np.int64(lab_of_bgr[bgr[3 * i] | bgr[3 * i + 1] << 8 | bgr[3 * i + 2] << 16])
            run = u64(lab // RUN)
            if not is_fused[run]:
                is_fused[run] = True
                darkest = lab & (256 - RUN)
                for j in range(run_length):
                    sums[j] = 1 << (FUSED_SHIFT - 1)
                for k in range(len(weights)):
                    column = u64(column_of[k, 0, lab >> 8 & 255] + column_of[k, 1, lab >> 16])
                    weight = weights[k]
                    for j in range(run_length):
                        sums[j] += weight * columns[column, u64(darkest + j)]
                for j in range(run_length):
                    fused[run, j] = sums[j] >> FUSED_SHIFT
            probability[i] = by_lab[lab]

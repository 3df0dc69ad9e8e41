"""Fused colour forests as two lookups a pixel. Twin of `cuda/color_tables.cu`."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from handwire_kernels.arrays import I32, U8, U16, U32, Bool
from handwire_kernels.color_layout import FUSED_SHIFT, ColorTables
from handwire_kernels.jit import jit

COLORS = 1 << 24
RUN = 128  # lightnesses fused together: two cache lines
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


def _load_word(_: Any, array: Any, offset: Any) -> Any:
    """Read four bytes of a byte array as one number, at any offset. NumPy's views cannot."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(32).as_pointer())
        return builder.load(address, align=1)

    return types.uint32(array, offset), build


_word_at = intrinsic(_load_word)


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
    # A pixel is read with the byte after it, which the last one does not have.
    whole_chunks = (len(probability) - 1) // CHUNK_PIXELS
    probability[whole_chunks * CHUNK_PIXELS :] = UNFUSED
    u32, u64 = np.uint32, np.uint64  # unsigned indices skip Numba's wrap-around test
    for start in range(0, len(probability), CHUNK_PIXELS):
        count = min(CHUNK_PIXELS, len(probability) - start)
        if start < whole_chunks * CHUNK_PIXELS:
            for eight in range(start // 8, (start + CHUNK_PIXELS) // 8):
                for i in range(8):
                    color = u32(_word_at(bgr, 24 * eight + 3 * i) & 0xFFFFFF)
                    probability[u64(8 * eight + i)] = by_lab[lab_of_bgr[color]]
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

"""Maps HDR video to the ordinary colours that the models know and overlays show.

FFmpeg's own mapping takes seconds to start and is several times slower.
"""

from functools import cache

import numpy as np

from handwire_kernels.arrays import F32, U8, U16
from handwire_kernels.jit import jit

PQ = 16  # its number in ITU-T H.273; the other transfer is HLG
WHITE_NITS = 203  # where ITU-R BT.2408 puts paper white
HLG_PEAK_NITS = 1000
KNEE = 0.8  # of white: brighter light is squeezed into the rest
MAX_LIGHT = 4.0  # in whites
STEPS = 4096
BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


def to_sdr(rgb: U16, transfer: int) -> U8:
    """Return BGR for 16-bit RGB with BT.2020's primaries."""
    bgr = np.empty(rgb.shape, np.uint8)
    _map(rgb, *_tables(transfer), bgr)
    return bgr


@cache
def _tables(transfer: int) -> tuple[F32, F32, U8]:
    """Return light by signal, gain by luminance, and byte by the square root of light (BT.2100)."""
    steps = np.linspace(0, 1, STEPS)
    if transfer == PQ:
        root = steps ** (1 / 78.84375)
        light = (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610)
        gain = np.full(STEPS, 10_000 / WHITE_NITS)
    else:
        bright = (np.exp((steps - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(steps <= 0.5, steps**2 / 3, bright)
        gain = steps**0.2 * HLG_PEAK_NITS / WHITE_NITS
    shown = MAX_LIGHT * steps**2
    shown = np.minimum(shown, KNEE) + (1 - KNEE) * np.tanh(np.maximum(shown - KNEE, 0) / (1 - KNEE))
    codes = np.rint(255 * shown ** (1 / 2.4)).astype(np.uint8)
    return light.astype(np.float32), gain.astype(np.float32), codes


@jit
def _map(rgb: U16, light: F32, gain: F32, codes: U8, bgr: U8) -> None:
    f32, last = np.float32, np.float32(STEPS - 1)
    for y in range(rgb.shape[0]):
        for x in range(rgb.shape[1]):
            r, g, b = light[rgb[y, x, 0] >> 4], light[rgb[y, x, 1] >> 4], light[rgb[y, x, 2] >> 4]
            luminance = f32(0.2627) * r + f32(0.678) * g + f32(0.0593) * b
            scale = gain[np.uint32(min(luminance * last + f32(0.5), last))] / f32(MAX_LIGHT)
            for channel in range(3):
                row = BT2020_TO_BT709[2 - channel]
                value = min(max(scale * (row[0] * r + row[1] * g + row[2] * b), f32(0)), f32(1))
                bgr[y, x, channel] = codes[np.uint32(np.sqrt(value) * last)]

"""What the mask kernels read and write.

The mask network sees the whole frame, shrunk, and answers for each *cell* of a grid half as fine.
An answer includes how the logit of "hand" varies with colour within the cell, which places edges
at the frame's own resolution. Kernels trust that the network has this input and this output.
"""

from dataclasses import dataclass

from handwire_kernels.arrays import F32, U64

INPUT_WIDTH = 256
INPUT_HEIGHT = 144
INPUT_CHANNELS = 4  # blue, green, red, and the colour forests' hint, each from -1 to 1
SAMPLES = 3  # an input pixel is the mean of this many by this many of the frame's
CELLS_ACROSS = 128
CELLS_DOWN = 72

# The last layer's channels.
HAND = 0  # logit
SLOPES = 1  # three: its change with blue, green and red, on their scale of -1 to 1
LEFT = 4  # logit, against right
NOT_FOREARM = 5  # logit
ANSWERS = 6  # any further channels are unused
LOGITS = 3  # the answers that leave the kernel: HAND, LEFT and NOT_FOREARM
WORD_BITS = 64
SURE = 3  # where four neighbouring cells agree by this logit, the pixels between are not tested


@dataclass(frozen=True)
class MaskMaps:
    """What a mask kernel makes of one frame."""

    logits: F32  # (LOGITS, CELLS_DOWN, CELLS_ACROSS)
    hand_bits: U64  # (h, words_in(w)): a bit a pixel, from the lowest; spare bits are 0


def words_in(width: int) -> int:
    return -(-width // WORD_BITS)

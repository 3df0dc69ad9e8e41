"""The lines with which a skeleton is drawn."""

from handwire.depth.skeleton import MEDIAPIPE_JOINTS, Skeleton

_DIGITS = [[joint, joint + 1] for root in range(1, 21, 4) for joint in range(root, root + 3)]
_PALM = [[0, 1], [0, 5], [5, 9], [9, 13], [13, 17], [17, 0]]
_ANATOMICAL = _DIGITS + _PALM


def links(skeleton: Skeleton) -> list[list[int]]:
    """A learnt skeleton's bones join its stiffest pairs, which need not look like a hand."""
    return _ANATOMICAL if skeleton.names == MEDIAPIPE_JOINTS else skeleton.bones.tolist()

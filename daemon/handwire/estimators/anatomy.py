"""The 21 joints of a hand in MediaPipe's order, and the lines to draw between them."""

DIGITS = ("thumb", "index", "middle", "ring", "little")
MEDIAPIPE_JOINTS = (
    "wrist",
    *(f"thumb_{part}" for part in ("cmc", "mcp", "ip", "tip")),
    *(f"{digit}_{part}" for digit in DIGITS[1:] for part in ("mcp", "pip", "dip", "tip")),
)
_DIGIT_BONES = [[joint, joint + 1] for root in range(1, 21, 4) for joint in range(root, root + 3)]
BONES = [*_DIGIT_BONES, [0, 1], [0, 5], [5, 9], [9, 13], [13, 17], [17, 0]]
PALM_JOINTS = [0, 5, 9, 13, 17]


def palm_centre(points: list[list[float]]) -> list[float]:
    """Return the mean of the wrist and the knuckles, for 21 keypoints or joints."""
    palm = [points[joint] for joint in PALM_JOINTS]
    return [sum(axis) / len(palm) for axis in zip(*palm, strict=True)]

"""A colour for each digit."""

from handwire.mediapipe.landmarks import HAND_CONNECTIONS
from handwire.mediapipe.solutions.drawing_utils import DrawingSpec

PALM_BGR = (150, 150, 150)
DIGITS_BGR = [(0, 159, 230), (233, 180, 86), (115, 158, 0), (66, 228, 240), (167, 121, 204)]


def _color_of(joint: int) -> tuple[int, int, int]:
    digit, place = divmod(joint - 1, 4)
    return DIGITS_BGR[digit] if joint and place else PALM_BGR


def get_default_hand_landmarks_style() -> dict[int, DrawingSpec]:
    return {joint: DrawingSpec(_color_of(joint), -1, 5) for joint in range(21)}


def get_default_hand_connections_style() -> dict[tuple[int, int], DrawingSpec]:
    return {ends: DrawingSpec(_color_of(ends[1])) for ends in HAND_CONNECTIONS}

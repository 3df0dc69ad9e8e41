"""Draws landmarks on a BGR picture."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import cv2

from handwire.mediapipe.landmarks import Landmark, LandmarkList
from handwire_kernels.arrays import U8

WHITE_COLOR, RED_COLOR = (224, 224, 224), (0, 0, 255)


@dataclass(frozen=True)
class DrawingSpec:
    color: tuple[int, int, int] = WHITE_COLOR
    thickness: int = 2
    circle_radius: int = 2


Style = DrawingSpec | Mapping[Any, DrawingSpec] | None  # one for all, one for each, or not drawn
_POINTS, _LINES = DrawingSpec(RED_COLOR), DrawingSpec()


def draw_landmarks(
    image: U8,
    landmark_list: LandmarkList | list[Landmark] | None,
    connections: Iterable[Any] | None = None,
    landmark_drawing_spec: Style = _POINTS,
    connection_drawing_spec: Style = _LINES,
) -> None:
    """Landmarks outside the picture are left out, with their connections."""
    landmarks = landmark_list.landmark if isinstance(landmark_list, LandmarkList) else landmark_list
    height, width = image.shape[:2]
    pixels = {
        index: (int(each.x * width), int(each.y * height))
        for index, each in enumerate(landmarks or ())
        if 0 <= each.x < 1 and 0 <= each.y < 1
    }
    for start, end in connections or ():
        if (spec := _spec_of(connection_drawing_spec, (start, end))) and {
            start,
            end,
        } <= pixels.keys():
            cv2.line(image, pixels[start], pixels[end], spec.color, spec.thickness)
    for index, pixel in pixels.items():
        if spec := _spec_of(landmark_drawing_spec, index):
            cv2.circle(image, pixel, spec.circle_radius + 1, WHITE_COLOR, spec.thickness)
            cv2.circle(image, pixel, spec.circle_radius, spec.color, spec.thickness)


def _spec_of(style: Style, key: object) -> DrawingSpec | None:
    return style.get(key) if isinstance(style, Mapping) else style

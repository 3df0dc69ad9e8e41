"""Draws landmarks on a BGR picture, or plots them in 3D."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from handwire.mediapipe.landmarks import Landmark, LandmarkList
from handwire_kernels.arrays import U8

WHITE_COLOR, BLACK_COLOR = (224, 224, 224), (0, 0, 0)
RED_COLOR, GREEN_COLOR, BLUE_COLOR = (0, 0, 255), (0, 128, 0), (255, 0, 0)


@dataclass
class DrawingSpec:
    color: tuple[int, int, int] = WHITE_COLOR
    thickness: int = 2
    circle_radius: int = 2


Style = DrawingSpec | Mapping[Any, DrawingSpec] | None  # one for all, one for each, or not drawn
Landmarks = LandmarkList | list[Landmark] | None
_POINTS, _LINES = DrawingSpec(RED_COLOR), DrawingSpec()
_PLOTTED_POINTS, _PLOTTED_LINES = DrawingSpec(RED_COLOR, 5), DrawingSpec(BLACK_COLOR, 5)


def draw_landmarks(
    image: U8,
    landmark_list: Landmarks,
    connections: Iterable[Any] | None = None,
    landmark_drawing_spec: Style = _POINTS,
    connection_drawing_spec: Style = _LINES,
    is_drawing_landmarks: bool = True,
) -> None:
    """Draw on the image itself. Landmarks outside it are left out, with their connections."""
    height, width = image.shape[:2]
    pixels = {
        index: pixel
        for index, each in enumerate(_listed(landmark_list))
        if (pixel := _normalized_to_pixel_coordinates(each.x, each.y, width, height))
    }
    for start, end in connections or ():
        spec = _spec_of(connection_drawing_spec, (start, end))
        if spec and start in pixels and end in pixels:
            cv2.line(image, pixels[start], pixels[end], spec.color, spec.thickness)
    for index, pixel in pixels.items():
        if is_drawing_landmarks and (spec := _spec_of(landmark_drawing_spec, index)):
            cv2.circle(image, pixel, spec.circle_radius + 1, WHITE_COLOR, spec.thickness)
            cv2.circle(image, pixel, spec.circle_radius, spec.color, spec.thickness)


def plot_landmarks(
    landmark_list: Landmarks,
    connections: Iterable[Any] | None = None,
    landmark_drawing_spec: DrawingSpec = _PLOTTED_POINTS,
    connection_drawing_spec: DrawingSpec = _PLOTTED_LINES,
    elevation: float = 10,
    azimuth: float = 10,
) -> None:
    """Show a Matplotlib figure of the landmarks, seen from near the camera's side."""
    from matplotlib import pyplot

    def look(spec: DrawingSpec) -> dict[str, Any]:
        return {"color": np.divide(spec.color[::-1], 255), "linewidth": spec.thickness}

    if not (landmarks := _listed(landmark_list)):
        return
    points = np.array([(-each.z, each.x, -each.y) for each in landmarks])  # Matplotlib's z is up
    axes: Any = pyplot.figure().add_subplot(projection="3d", elev=elevation, azim=azimuth)
    axes.scatter(*points.T, **look(landmark_drawing_spec))
    for ends in connections or ():
        axes.plot(*points[list(ends)].T, **look(connection_drawing_spec))
    axes.set_aspect("equal")
    pyplot.show()


def _normalized_to_pixel_coordinates(
    normalized_x: float, normalized_y: float, image_width: int, image_height: int
) -> tuple[int, int] | None:
    """Return the pixel, or None outside the picture. Many programs call it by this name."""
    if not (0 <= normalized_x <= 1 and 0 <= normalized_y <= 1):
        return None
    x, y = int(normalized_x * image_width), int(normalized_y * image_height)
    return min(x, image_width - 1), min(y, image_height - 1)


def _listed(landmarks: Landmarks) -> list[Landmark]:
    return landmarks.landmark if isinstance(landmarks, LandmarkList) else landmarks or []


def _spec_of(style: Style, key: object) -> DrawingSpec | None:
    return style.get(key) if isinstance(style, Mapping) else style

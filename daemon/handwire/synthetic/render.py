"""Renders tapered capsules exactly, by casting a ray a pixel."""

import math

import numpy as np

from handwire_kernels.arrays import F32, F64, U8
from handwire_kernels.jit import jit

NEAR_MM = 60.0
FAR_MM = 30_000.0
PIECE_MM = 70.0  # long capsules are drawn in pieces, whose bounds are tighter


@jit
def draw_capsules(
    capsules: F64, label: int, camera: tuple[float, float, float, float], depth_mm: F32, labels: U8
) -> None:
    """Draw (n, 2, 4) capsules in front of what `depth_mm` holds. `camera` is fx, fy, cx, cy."""
    fx, fy, cx, cy = camera
    height, width = depth_mm.shape
    for start, end in capsules:
        span = end - start
        length = math.sqrt(span[0] ** 2 + span[1] ** 2 + span[2] ** 2)
        pieces = 1 + int(length / max(PIECE_MM, 2 * start[3]))
        dx, dy, dz, dr = span[0] / pieces, span[1] / pieces, span[2] / pieces, span[3] / pieces
        for piece in range(pieces):
            x, y = start[0] + piece * dx, start[1] + piece * dy
            z, r = start[2] + piece * dz, start[3] + piece * dr
            nearest = min(z - r, z + dz - r - dr)
            if nearest < NEAR_MM:
                continue
            left, right = _bounds(x, z, r, dx, dz, dr, fx, cx, width)
            top, bottom = _bounds(y, z, r, dy, dz, dr, fy, cy, height)
            for row in range(top, bottom):
                for column in range(left, right):
                    if depth_mm[row, column] > nearest:
                        hit = _hit((column - cx) / fx, (row - cy) / fy, x, y, z, r, dx, dy, dz, dr)
                        if hit < depth_mm[row, column]:
                            depth_mm[row, column] = hit
                            labels[row, column] = label


@jit
def _bounds(
    x: float,
    z: float,
    r: float,
    dx: float,
    dz: float,
    dr: float,
    focal: float,
    centre: float,
    size: int,
) -> tuple[int, int]:
    low, high = np.inf, -np.inf
    for end in (0.0, 1.0):
        across, depth, radius = x + end * dx, z + end * dz, r + end * dr
        # The slopes of the two tangents from the eye to the end's sphere.
        reach = radius * math.sqrt(across**2 + depth**2 - radius**2)
        low = min(low, (across * depth - reach) / (depth**2 - radius**2))
        high = max(high, (across * depth + reach) / (depth**2 - radius**2))
    return max(math.ceil(low * focal + centre), 0), min(math.floor(high * focal + centre) + 1, size)


@jit
def _hit(
    u: float,
    v: float,
    x: float,
    y: float,
    z: float,
    r: float,
    dx: float,
    dy: float,
    dz: float,
    dr: float,
) -> float:
    """Return the depth at which the ray (u, v, 1) first meets a sphere swept from s = 0 to 1."""
    unit = 1 / math.sqrt(u * u + v * v + 1)
    along, slope = (x * u + y * v + z) * unit, (dx * u + dy * v + dz) * unit
    # The ray's half chord through the sphere at s, squared, is c + 2 b s - a s^2.
    a = dx * dx + dy * dy + dz * dz - slope * slope - dr * dr
    b = r * dr - (x * dx + y * dy + z * dz - along * slope)
    c = r * r - (x * x + y * y + z * z - along * along)
    if a > 1e-9:
        if c * a + b * b < 0:
            return np.inf
        s = (b - slope * math.sqrt((c * a + b * b) / (a + slope * slope))) / a
        s = min(max(s, 0.0), 1.0)
        chord = c + s * (2 * b - a * s)
        return (along + s * slope - math.sqrt(chord)) * unit if chord >= 0 else np.inf
    # Seen end on, only the two end spheres show.
    first = along - math.sqrt(c) if c >= 0 else np.inf
    last = along + slope - math.sqrt(c + 2 * b - a) if c + 2 * b - a >= 0 else np.inf
    return min(first, last) * unit


@jit
def shade(depth_mm: F32, labels: U8, colors: F64, focal: float, bgr: U8) -> None:
    """Paint labelled pixels in their label's colour, lit from above the camera."""
    height, width = depth_mm.shape
    for row in range(height):
        for column in range(width):
            if not labels[row, column]:
                continue
            here = depth_mm[row, column]
            across = _gentler(
                depth_mm[row, max(column - 1, 0)], here, depth_mm[row, min(column + 1, width - 1)]
            )
            down = _gentler(
                depth_mm[max(row - 1, 0), column], here, depth_mm[min(row + 1, height - 1), column]
            )
            pixel_mm = here / focal
            lit = (0.85 * pixel_mm - 0.5 * down) / math.sqrt(across**2 + down**2 + pixel_mm**2)
            for channel in range(3):
                bgr[row, column, channel] = colors[labels[row, column], channel] * (
                    0.5 + 0.5 * max(lit, 0.0)
                )


@jit
def _gentler(before: float, here: float, after: float) -> float:
    """Return the smaller one-sided slope, which does not cross a silhouette."""
    return here - before if abs(here - before) < abs(after - here) else after - here


@jit
def draw_panels(
    panels: F64, camera: tuple[float, float, float, float], depth_mm: F32, labels: U8
) -> None:
    """Draw (n, 3, 3) rectangles, each a centre and two half edges, as background."""
    fx, fy, cx, cy = camera
    height, width = depth_mm.shape
    for centre, first, second in panels:
        normal = np.cross(first, second)
        offset = (normal * centre).sum()
        nx, ny, nz = normal
        ax, ay, az = first / (first * first).sum()
        bx, by, bz = second / (second * second).sum()
        a0 = ax * centre[0] + ay * centre[1] + az * centre[2]
        b0 = bx * centre[0] + by * centre[1] + bz * centre[2]
        for row in range(height):
            v = (row - cy) / fy
            for column in range(width):
                u = (column - cx) * (1 / fx)
                z = offset / (nx * u + ny * v + nz)
                on = (abs(z * (ax * u + ay * v + az) - a0) < 1) & (
                    abs(z * (bx * u + by * v + bz) - b0) < 1
                )
                shows = on & (z > NEAR_MM) & (z < depth_mm[row, column])
                depth_mm[row, column] = z if shows else depth_mm[row, column]
                labels[row, column] = 0 if shows else labels[row, column]

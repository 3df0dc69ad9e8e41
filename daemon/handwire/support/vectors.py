"""3D vectors as tuples, for compiled code: unlike arrays, they need no memory."""

import math

from handwire_kernels.arrays import F64
from handwire_kernels.subroutine import subroutine

Vector = tuple[float, float, float]


@subroutine
def at(points: F64, row: int) -> Vector:
    return points[row, 0], points[row, 1], points[row, 2]


@subroutine
def store(points: F64, row: int, point: Vector) -> None:
    points[row, 0], points[row, 1], points[row, 2] = point


@subroutine
def mix(a: Vector, of_a: float, b: Vector, of_b: float) -> Vector:
    return of_a * a[0] + of_b * b[0], of_a * a[1] + of_b * b[1], of_a * a[2] + of_b * b[2]


@subroutine
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@subroutine
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@subroutine
def unit(a: Vector) -> Vector:
    return mix(a, 1 / math.sqrt(dot(a, a) + 1e-18), a, 0.0)


@subroutine
def square_to(a: Vector, axis: Vector) -> Vector:
    return unit(mix(a, 1.0, axis, -dot(a, axis)))


@subroutine
def placed(local: Vector, x: Vector, y: Vector, z: Vector) -> Vector:
    return mix(mix(x, local[0], y, local[1]), 1.0, z, local[2])

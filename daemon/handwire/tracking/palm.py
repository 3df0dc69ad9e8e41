"""Measures a skeleton's palm, and its fingers against the palm."""

import math

import numpy as np

from handwire.support.vectors import Vector, at, cross, dot, mix, store, unit
from handwire_kernels.arrays import F64, I64
from handwire_kernels.jit import jit
from handwire_kernels.subroutine import subroutine

MIDDLE = 0.55  # of the way from the wrist to the knuckles


@subroutine
def palm_axes(joints: F64, rows: tuple[int, ...], sign: float) -> tuple[Vector, Vector]:
    """Return the line from the wrist to the knuckles, and the direction out of the hand's back.

    `rows` are those of the wrist and the four knuckles. `sign` is 1 for a right hand, else -1.
    """
    knuckles = mix(at(joints, rows[2]), 0.5, at(joints, rows[3]), 0.5)
    along = mix(knuckles, 1.0, at(joints, rows[0]), -1.0)
    return along, unit(cross(along, mix(at(joints, rows[1]), sign, at(joints, rows[4]), -sign)))


@jit
def measure_palm(joints: F64, rows: I64, sign: float) -> tuple[F64, float, float]:
    """Return the palm's position, direction and normal, the pinch's gap, and the fingers' curl.

    `rows` are those of the wrist, the thumb's tip, and each finger's knuckle, last joint and tip.
    The gap is in lengths of the palm. The curl is the mean angle from the palm to the fingertips.
    """
    along, back = palm_axes(joints, (rows[0], rows[2], rows[5], rows[8], rows[11]), sign)
    palm, direction = np.empty((3, 3)), unit(along)
    store(palm, 0, mix(at(joints, rows[0]), 1.0, along, MIDDLE))
    store(palm, 1, direction)
    store(palm, 2, mix(back, -1.0, back, 0.0))
    gap, curl = mix(at(joints, rows[1]), 1.0, at(joints, rows[4]), -1.0), 0.0
    for tip in range(4, 14, 3):
        last_bone = unit(mix(at(joints, rows[tip]), 1.0, at(joints, rows[tip - 1]), -1.0))
        curl += math.acos(min(max(dot(last_bone, direction), -1.0), 1.0)) / 4
    return palm, math.sqrt(dot(gap, gap) / (dot(along, along) + 1e-18)), curl

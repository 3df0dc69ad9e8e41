"""The one-euro filter (Casiez, Roussel and Vogel, 2012): steady when still, prompt when moving.

A filter's state is one array, so that compiled code can update it. Its first axis holds the
smoothed points, the last raw ones, their drift and their velocities.
"""

import math

import numpy as np

from handwire_kernels.arrays import F64
from handwire_kernels.jit import jit

STILL_HZ = 0.3
SPEED_HZ = 1.0  # smooths the drift, whose speed opens the filter
VELOCITY_HZ = 4.0  # smooths the velocity that users get
POINTS, RAW, DRIFT, VELOCITIES = range(4)

# Hertz for each unit of speed, and the speed under which movement is mostly noise.
Tuning = tuple[float, float]


def at_rest(points: F64) -> F64:
    """Return the state for (n, dimensions) points, each of which gets a cut-off of its own."""
    state = np.zeros((4, *points.shape))
    state[POINTS] = state[RAW] = points
    return state


@jit
def update(state: F64, points: F64, elapsed_s: float, tuning: Tuning, speed_scale: float) -> None:
    """`speed_scale` converts the points' speeds to the unit of `tuning`."""
    radians = 2 * math.pi * elapsed_s
    for row in range(points.shape[0]):
        share, squared = 1.0, 0.0
        if elapsed_s > 0:
            for axis in range(points.shape[1]):
                # From raw differences, in which the noise of successive frames cancels.
                rate = (points[row, axis] - state[RAW, row, axis]) / elapsed_s
                for part, hertz in ((DRIFT, SPEED_HZ), (VELOCITIES, VELOCITY_HZ)):
                    change = rate - state[part, row, axis]
                    state[part, row, axis] += change / (1 + 1 / (radians * hertz))
                squared += state[DRIFT, row, axis] ** 2
            speed = speed_scale * math.sqrt(squared)
            cutoff_hz = STILL_HZ + tuning[0] * speed * speed / (speed + tuning[1])
            share = 1 / (1 + 1 / (radians * cutoff_hz))
        for axis in range(points.shape[1]):
            state[RAW, row, axis] = points[row, axis]
            state[POINTS, row, axis] += share * (points[row, axis] - state[POINTS, row, axis])

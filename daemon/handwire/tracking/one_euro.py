"""The one-euro filter (Casiez, Roussel and Vogel, 2012): steady when still, prompt when moving."""

import math

import numpy as np

from handwire_kernels.arrays import F64

STILL_HZ = 0.3
SPEED_HZ = 1.0  # smooths the speed that opens the filter
VELOCITY_HZ = 4.0  # smooths the velocity that users get


class OneEuro:
    """For (n, dimensions) points, each with a cut-off of its own."""

    def __init__(self, points: F64, hz_per_speed: float, noise_speed: float) -> None:
        """Speeds under `noise_speed` are mostly noise, and open the filter less."""
        self.points = points
        self.velocities: F64 = np.zeros_like(points)
        self._hz_per_speed, self._noise_speed = hz_per_speed, noise_speed
        self.raw = points
        self._drift: F64 = np.zeros_like(points)

    def update(self, points: F64, elapsed_s: float, speed_scale: float = 1.0) -> None:
        """`speed_scale` converts the points' speeds to the unit of the filter's settings."""
        if elapsed_s <= 0:
            self.points = self.raw = points
            return
        radians = 2 * math.pi * elapsed_s
        # From raw differences, in which the noise of successive frames cancels.
        rates = (points - self.raw) / elapsed_s
        self.raw = points
        self._drift = self._drift + (rates - self._drift) / (1 + 1 / (radians * SPEED_HZ))
        self.velocities = self.velocities + (rates - self.velocities) / (
            1 + 1 / (radians * VELOCITY_HZ)
        )
        speeds = speed_scale * np.sqrt(np.square(self._drift).sum(axis=1, keepdims=True))
        cutoffs_hz = STILL_HZ + self._hz_per_speed * speeds**2 / (speeds + self._noise_speed)
        self.points = self.points + (points - self.points) / (1 + 1 / (radians * cutoffs_hz))

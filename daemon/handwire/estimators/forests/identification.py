"""Left or right, from where a segment lies and how it leans (section 2.3)."""

import math
from collections.abc import Sequence

import numpy as np

from handwire.errors import require
from handwire.result import SIDES, Side
from handwire_kernels.arrays import F64

# Equation 13, as [side][x, angle][d, a].
PUBLISHED_MAXWELL = np.array([[[-0.05, 0.24], [-0.63, 0.94]], [[-0.08, 0.21], [-0.91, 1.10]]])
# The density is zero at or below d. A floor keeps the ratio finite where both sides are.
MIN_EXCESS = 1e-6
MIN_FIT_HANDS = 10

Placement = tuple[float, float]  # x in 0..1, angle in 0..pi


def log_ratio(placement: Placement, maxwell: F64) -> float:
    """Return the logarithm of equation 14, which is above zero for a left hand."""
    left, right = (
        sum(map(_log_density, _as_seen_from(side, placement), parameters))
        for side, parameters in zip(SIDES, maxwell.tolist(), strict=True)
    )
    return left - right


def assign_sides(ratios: Sequence[float]) -> list[Side]:
    """Give each segment a side: by its own ratio if it is alone, or else by equation 15."""
    if len(ratios) == 2:
        return ["left", "right"] if ratios[0] > ratios[1] else ["right", "left"]
    return ["left" if ratio > 0 else "right" for ratio in ratios]


def fit_maxwell(placements: dict[Side, list[Placement]]) -> F64:
    from scipy.stats import maxwell

    fitted = []
    for side in SIDES:
        require(
            len(placements[side]) >= MIN_FIT_HANDS,
            f"fitting sides needs {MIN_FIT_HANDS} {side} hands in left/right masks; "
            f"there are {len(placements[side])}",
        )
        values = np.array([_as_seen_from(side, each) for each in placements[side]])
        require(np.ptp(values, axis=0).min() > 1e-3, f"the {side} hands all lie alike")
        fitted.append([maxwell.fit(column) for column in values.T])
    return np.array(fitted)


def _as_seen_from(side: Side, placement: Placement) -> Placement:
    x, angle = placement
    return (x, angle) if side == "left" else (1 - x, math.pi - angle)


def _log_density(value: float, parameters: list[float]) -> float:
    """Return the logarithm of equation 11, without its constant term."""
    shift, scale = parameters
    excess = max(value - shift, MIN_EXCESS)
    return 2 * math.log(excess) - 3 * math.log(scale) - excess**2 / (2 * scale**2)

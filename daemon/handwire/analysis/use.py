"""Adds up how each hand is used over time. `docs/report.md` defines the measures."""

import math
from dataclasses import dataclass

from handwire.result import SIDES

MAX_PAUSE_S = 1.0  # within a bout
MIN_BOUT_S = 0.5


@dataclass
class _SideUse:
    in_view_s: float = 0.0
    contact_s: float = 0.0
    alone_s: float = 0.0
    bouts: int = 0
    bouts_s: float = 0.0
    bout_start_s: float = -math.inf
    bout_end_s: float = -math.inf

    def touch(self, time_s: float, lasts_s: float, is_alone: bool) -> None:
        self.contact_s += lasts_s
        self.alone_s += lasts_s * is_alone
        if time_s - self.bout_end_s > MAX_PAUSE_S:
            self.end_bout()
            self.bout_start_s = time_s
        self.bout_end_s = time_s + lasts_s

    def end_bout(self) -> None:
        if (length_s := self.bout_end_s - self.bout_start_s) >= MIN_BOUT_S:
            self.bouts, self.bouts_s = self.bouts + 1, self.bouts_s + length_s
        self.bout_start_s = self.bout_end_s = -math.inf


class HandUse:
    def __init__(self) -> None:
        self.recorded_s = self._both_s = 0.0
        self._sides = _SideUse(), _SideUse()
        self.lacks_contact = False  # hands were seen by something that cannot tell contact

    def add(
        self, time_s: float, lasts_s: float, in_view: list[bool], in_contact: list[bool]
    ) -> None:
        """Take one frame. The lists hold the left side, and then the right."""
        self.recorded_s += lasts_s
        is_both = in_contact[0] and in_contact[1]
        self._both_s += lasts_s * is_both
        for side, is_in_view, is_in_contact in zip(self._sides, in_view, in_contact, strict=True):
            side.in_view_s += lasts_s * is_in_view
            if is_in_contact:
                side.touch(time_s, lasts_s, not is_both)

    def measures(self) -> dict[tuple[str, str], float | None]:
        """Return each value by its side and name, or None where it is not known."""
        known: dict[tuple[str, str], float | None] = {("both", "recorded_s"): self.recorded_s}
        of_contact: dict[tuple[str, str], float | None] = {}
        for name, side in zip(SIDES, self._sides, strict=True):
            side.end_bout()
            known[name, "in_view_s"] = side.in_view_s
            of_contact[name, "contact_s"] = side.contact_s
            of_contact[name, "one_handed_s"] = side.alone_s
            of_contact[name, "bouts"] = side.bouts
            of_contact[name, "mean_bout_s"] = side.bouts_s / side.bouts if side.bouts else None
        left_s, right_s = (side.contact_s for side in self._sides)
        of_contact["both", "two_handed_s"] = self._both_s
        of_contact["both", "use_ratio"] = left_s / right_s if right_s else None
        return known | (dict.fromkeys(of_contact) if self.lacks_contact else of_contact)

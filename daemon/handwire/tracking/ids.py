"""Track ids: a side keeps its id while it stays in view, and through short gaps."""

from itertools import count

from handwire.result import Hand, Side

MAX_GAP_S = 0.5


class Ids:
    def __init__(self) -> None:
        self._unused = count(1)
        self._tracks: dict[Side, tuple[int, float]] = {}  # id, when last seen
        self._in_view: set[Side] = set()

    def assign(self, hands: list[Hand], time_s: float) -> None:
        for hand in hands:
            track_id, seen_s = self._tracks.get(hand.side, (0, -float("inf")))
            continues = hand.side in self._in_view or time_s - seen_s <= MAX_GAP_S
            hand.id = track_id if continues else next(self._unused)
            self._tracks[hand.side] = (hand.id, time_s)
        self._in_view = {hand.side for hand in hands}

    def forget(self) -> None:
        self._tracks.clear()
        self._in_view.clear()

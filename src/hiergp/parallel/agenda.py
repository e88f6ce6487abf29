"""The items of one map, which the caller and its helpers take in order."""

import heapq
import threading
import time
from collections.abc import Callable

from hiergp.parallel.tasks import Outcome

_POLL_SECONDS = 0.1
_TELLING_SECONDS = 0.02  # before this, one stall would pass for the pace of every item


class Agenda:
    def __init__(self, count: int, advance: Callable[[int], None]) -> None:
        self._advance = advance
        self._waiting = list(range(count))  # a heap
        self._outcomes: dict[int, Outcome] = {}
        self._taken: set[int] = set()
        self._end = count  # nothing after a failure is needed
        self._began = time.monotonic()
        self._changed = threading.Condition()
        self.closed = threading.Event()

    def seconds_left(self) -> float:
        """A low guess at how long the items that nobody has taken would keep one core busy."""
        if time.monotonic() - self._began < _TELLING_SECONDS:
            return 0.0
        return len(self._waiting) * self._pace()

    def take(self, seconds: float = 0, helpers: int = 1) -> list[int]:
        """The next item, and more up to `seconds` of work while there are plenty."""
        with self._changed:
            count = min(seconds / self._pace(), len(self._waiting) / (2 * helpers + 2))
            places: list[int] = []
            while self._has_work() and len(places) < max(1, int(count)):
                places.append(heapq.heappop(self._waiting))
            self._taken.update(places)
            return places

    def take_or_wait(self) -> int | None:
        """The next item, which may be one that a helper gives back; None when all are done."""
        with self._changed:
            while not self._has_work() and any(place < self._end for place in self._taken):
                self._changed.wait(_POLL_SECONDS)
            return next(iter(self.take()), None)

    def settle(self, place: int, outcome: Outcome | None) -> None:
        """Record an outcome, or with None give the item back."""
        with self._changed:
            self._taken.discard(place)
            if outcome is None:
                heapq.heappush(self._waiting, place)
            elif not self.closed.is_set():
                self._outcomes[place] = outcome
                self._end = self._end if outcome.error is None else min(self._end, place + 1)
                self._advance(1)
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self.closed.set()

    def outcomes(self) -> list[Outcome]:
        return [self._outcomes[place] for place in range(self._end)]

    def _has_work(self) -> bool:
        return bool(self._waiting) and self._waiting[0] < self._end and not self.closed.is_set()

    def _pace(self) -> float:
        started = len(self._outcomes) + bool(self._taken)
        return (time.monotonic() - self._began + 1e-9) / max(started, 1)

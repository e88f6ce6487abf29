"""One map on this machine. The caller always works, and whatever a helper fails at, it redoes."""

import contextvars
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import psutil

from hiergp._utils.memory import free_memory
from hiergp.parallel.agenda import Agenda
from hiergp.parallel.forks import Fork, can_fork
from hiergp.parallel.tasks import Outcome, attempt, packed, run_packed
from hiergp.parallel.workers import Worker, worker

# The seconds of waiting work that repay each kind of helper.
WAKE_SECONDS = 0.03
FORK_SECONDS = 0.15
START_SECONDS = 2.0

_BATCH_SECONDS = 0.1
_WATCH_SECONDS = 0.02
_FORK_PATIENCE_SECONDS = 1.0


class Crew:
    def __init__(
        self, function: Callable[[Any], Any], items: Sequence[Any], agenda: Agenda, helpers: int
    ) -> None:
        self._function, self._items, self._agenda, self._helpers = function, items, agenda, helpers
        self._hired = threading.Lock()  # taken once, by whichever kind of process comes first
        self._forks: list[Fork] = []
        self._workers: list[Worker] = []

    def run(self, threads: bool) -> list[Outcome]:
        for _ in range(self._helpers if threads else min(self._helpers, 1)):
            _in_thread(self._work_here if threads else self._watch)
        try:
            while (place := self._agenda.take_or_wait()) is not None:
                self._agenda.settle(place, self._attempt(place))
                if self._helpers and not threads:
                    self._consider_forking()
        except BaseException:
            for each in self._workers:
                each.kill()
            raise
        finally:
            self._agenda.close()
            for fork in self._forks:
                fork.kill()
        return self._agenda.outcomes()

    def _attempt(self, place: int) -> Outcome:
        return attempt(self._function, self._items[place])

    def _work_here(self) -> None:
        self._serve(lambda places: list(map(self._attempt, places)), seconds=0)

    def _consider_forking(self) -> None:
        """Only between items can the caller be copied."""
        if self._hired.locked() or (left := self._agenda.seconds_left()) <= FORK_SECONDS:
            return
        if can_fork() and self._hired.acquire(blocking=False):
            with suppress(OSError, AssertionError):  # no more processes are allowed
                for _ in range(min(self._affordable(), int(left / _BATCH_SECONDS) + 1)):
                    self._forks.append(Fork(self._function, self._items))
            for fork in self._forks:
                _in_thread(self._serve, fork.run)

    def _watch(self) -> None:
        """Call in workers once the job proves long, even during the caller's first item."""
        if can_fork():  # a fork is better, if that item ends soon
            self._agenda.closed.wait(_FORK_PATIENCE_SECONDS)
        while not self._agenda.closed.wait(_WATCH_SECONDS) and not self._hired.locked():
            enough = WAKE_SECONDS if worker(0).awake else START_SECONDS
            if self._agenda.seconds_left() > enough and self._hired.acquire(blocking=False):
                for number in range(self._affordable()):
                    _in_thread(self._employ, worker(number))

    def _employ(self, helper: Worker) -> None:
        def run(places: list[int]) -> Any:
            return helper.run(run_packed, function, packed([self._items[p] for p in places]))

        with helper.engaged, suppress(Exception):  # a user's function may be unable to travel
            if not self._agenda.closed.is_set():
                self._workers.append(helper)
                function = packed(self._function)
                helper.prepare()
                self._serve(run)

    def _serve(
        self, run: Callable[[list[int]], list[Outcome]], seconds: float = _BATCH_SECONDS
    ) -> None:
        """A failed item goes back to the caller, since its error may be the helper's own."""
        while places := self._agenda.take(seconds, self._helpers):
            done = {}
            try:
                with suppress(Exception):
                    outcomes = zip(places, run(places), strict=True)
                    done = {place: each for place, each in outcomes if each.error is None}
            finally:
                for place in places:
                    self._agenda.settle(place, done.get(place))
            if len(done) < len(places):
                return

    def _affordable(self) -> int:
        """Each process may come to need as much memory as this one."""
        return min(self._helpers, int(free_memory() / (2 * psutil.Process().memory_info().rss)))


def _in_thread(work: Callable[..., None], *arguments: Any) -> None:
    run = contextvars.copy_context().run
    with suppress(RuntimeError):  # no more threads are allowed
        threading.Thread(target=run, args=(work, *arguments), name="hiergp", daemon=True).start()

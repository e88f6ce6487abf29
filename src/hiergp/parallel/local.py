"""Jobs on this machine: in turn if they are quick, and else by joblib."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from functools import cache
from pickle import PicklingError

from hiergp.errors import SettingError
from hiergp.parallel.jobs import Job, Outcome

# The least waiting work that repays the start of threads, and of processes, which must import the
# libraries and load the compiled code.
_SECONDS_FOR_THREADS, _SECONDS_FOR_PROCESSES = 0.05, 3.0
_POLL_SECONDS = 0.05


def run_locally(jobs: list[Job], cores: int, threads: bool) -> Iterator[Outcome]:
    """The outcomes in order, from at most so many `cores`."""
    own, shared, began = deque(jobs), deque[Job](), time.monotonic()
    taking, finished = threading.Lock(), threading.Event()

    def take(waiting: deque[Job]) -> Job | None:
        with taking:
            return waiting.popleft() if waiting else None

    def share_if_slow() -> Iterator[Outcome]:
        while not finished.wait(_POLL_SECONDS):
            pace = (time.monotonic() - began) / max(len(jobs) - len(own), 1)
            if pace * len(own) > (_SECONDS_FOR_THREADS if threads else _SECONDS_FOR_PROCESSES):
                with taking:
                    shared.extend(own)
                    own.clear()
                return _start_with_joblib(iter(lambda: take(shared), None), cores, threads)
        return iter(())

    with ThreadPoolExecutor(1, "hiergp") as timer:  # so a long first job holds back no other
        sharing = timer.submit(share_if_slow)
        try:
            yield from (job() for job in iter(lambda: take(own), None))
            finished.set()
            yield from (outcome for outcome in sharing.result())  # which leaves it open
        except (BrokenExecutor, PicklingError) as error:
            raise SettingError(
                "The work could not run in other processes. Give --cores 1, or in Python use "
                f"hg.parallel.using(cores=1), which also needs less memory. The cause: {error}"
            ) from None
        finally:  # after an error, the jobs that joblib has are finished, and no other starts
            finished.set()
            with taking:
                own.clear()
                shared.clear()
            list(sharing.result())


def _start_with_joblib(jobs: Iterator[Job], cores: int, threads: bool) -> Iterator[Outcome]:
    import joblib

    backend = "threading" if threads else "loky"
    parallel = joblib.Parallel(min(cores, available_cores()), backend, return_as="generator")
    return parallel(joblib.delayed(job)() for job in jobs)


@cache
def available_cores() -> int:
    """The cores of the machine, less what CPU affinity or a container's quota withholds."""
    import joblib

    return int(joblib.cpu_count())

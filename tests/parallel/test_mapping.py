import os
import subprocess
import sys
import threading
import time
import warnings

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from hiergp import DataError, FitWarning, SettingError
from hiergp.parallel import core_count, mapping, parallel_map, using, workers


@pytest.fixture
def helped(monkeypatch, tmp_path):
    """A map in which the caller's first item lasts until a helper has taken the second."""
    monkeypatch.setattr(workers, "START_SECONDS", 0)
    monkeypatch.setattr(mapping, "core_count", lambda: 2)

    def run(function, count=6, threads=False):
        def work(item):
            if item == 1:
                (tmp_path / "taken").touch()
            deadline = time.monotonic() + 60
            while not (tmp_path / "taken").exists() and time.monotonic() < deadline:
                time.sleep(0.01)
            time.sleep(0.1 * (item == 0))
            return function(item)

        return parallel_map(work, range(count), "Testing", threads=threads)

    return run


@pytest.mark.parametrize("threads", [False, True])
def test_helpers_give_the_serial_results_with_one_blas_thread_and_no_nesting(helped, threads):
    def work(seed):
        here = os.getpid(), threading.get_ident()
        inner = parallel_map(lambda _: (os.getpid(), threading.get_ident()), range(3), "Inner")
        assert set(inner) == {here}
        assert {p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"} == {1}
        return np.linalg.inv(np.random.default_rng(seed).random((50, 50))).sum(), here

    values, places = zip(*helped(work, threads=threads), strict=True)
    with using(cores=1):
        assert list(values) == [value for value, _ in parallel_map(work, range(6), "Serial")]
    assert len(set(places)) == 2


@pytest.mark.parametrize("threads", [False, True])
def test_warnings_and_the_first_error_reach_the_caller(helped, threads):
    def work(item):
        if item == 1:
            warnings.warn("Look at item 1.", FitWarning, stacklevel=1)
        if item > 1:
            raise DataError(f"Item {item} is bad.")

    with pytest.warns(FitWarning, match="item 1"), pytest.raises(DataError, match="Item 2 is"):
        helped(work, threads=threads)


def test_the_caller_redoes_the_work_of_a_worker_that_dies(helped):
    caller = os.getpid()
    assert helped(lambda item: item if os.getpid() == caller else os._exit(1)) == list(range(6))


def test_work_that_cannot_be_sent_is_done_here(monkeypatch):
    monkeypatch.setattr(workers, "START_SECONDS", 0)
    lock = threading.Lock()
    assert parallel_map(lambda _: time.sleep(0.1) or lock.locked(), range(3), "") == [False] * 3


def test_a_script_needs_no_main_guard_and_small_jobs_start_no_process(tmp_path):
    script = """
import os, time, psutil
from hiergp.parallel import mapping, parallel_map, workers
mapping.core_count = lambda: 2
print(sum(parallel_map(abs, range(100), "")), len(psutil.Process().children()))
workers.START_SECONDS, caller = 0, os.getpid()
def work(item):
    if os.getpid() != caller:
        open("helped", "w").close()
    while not os.path.exists("helped"):
        time.sleep(0.01)
    return os.getpid()
print(len(set(parallel_map(work, range(2), ""))))
"""
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert (done.stdout, done.stderr) == ("4950 0\n2\n", "")


def test_the_cores_can_be_set(monkeypatch):
    with using(cores=1):
        assert core_count() == 1
    monkeypatch.setenv("HIERGP_CORES", "1")
    assert core_count() == 1
    monkeypatch.setenv("HIERGP_CORES", "many")
    with pytest.raises(SettingError, match="HIERGP_CORES"):
        core_count()


def test_cpu_affinity_is_respected(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3}, raising=False)
    with using(cores=8):
        assert core_count() == 1

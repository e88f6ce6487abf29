import os
import subprocess
import sys
import threading
import time
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from hiergp import DataError, FitWarning, SettingError
from hiergp.parallel import agenda, core_count, crew, mapping, one_blas_thread, parallel_map, using


@pytest.fixture(params=["threads", "forks", "workers"])
def helped(request, monkeypatch, tmp_path):
    """A map in which items 1 and 2 wait for each other, so that a helper must take one."""
    if request.param == "forks" and sys.platform != "linux":
        pytest.skip("only Linux forks")
    monkeypatch.setattr(crew, "can_fork", lambda: request.param == "forks")
    for name in ("WAKE_SECONDS", "START_SECONDS", "FORK_SECONDS"):
        wanted = (name == "FORK_SECONDS") == (request.param == "forks")
        monkeypatch.setattr(crew, name, -1 if wanted else np.inf)
    monkeypatch.setattr(mapping, "core_count", lambda: 2)

    def run(function):
        def work(item):
            (tmp_path / str(item)).touch()
            deadline = time.monotonic() + 60
            while item in (1, 2) and not (tmp_path / str(3 - item)).exists():
                assert time.monotonic() < deadline
                time.sleep(0.01)
            return function(item)

        return parallel_map(work, range(4), "Testing", threads=request.param == "threads")

    return run


def test_helpers_give_the_serial_results_with_one_blas_thread_and_no_nesting(helped):
    def work(seed):
        here = os.getpid(), threading.get_ident()
        inner = parallel_map(lambda _: (os.getpid(), threading.get_ident()), range(3), "Inner")
        assert {p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"} == {1}
        return np.linalg.inv(np.random.default_rng(seed).random((50, 50))).sum(), {here, *inner}

    values, places = zip(*helped(work), strict=True)
    with one_blas_thread():
        assert list(values) == [work(seed)[0] for seed in range(4)]
    assert {len(each) for each in places} == {1}
    assert len(set.union(*places)) == 2


def test_warnings_and_errors_reach_the_caller(helped):
    def work(item):
        warnings.warn(f"{item}", FitWarning, stacklevel=1)
        if item == 3:
            raise DataError("The last is bad.")

    with pytest.warns(FitWarning) as heard, pytest.raises(DataError, match="The last"):
        helped(work)
    assert {str(warning.message) for warning in heard} == set("0123")


def test_of_several_errors_the_first_is_raised(helped):
    def work(item):
        if item:
            raise DataError(f"Item {item} is bad.")

    with pytest.raises(DataError, match="Item 1"):
        helped(work)


def test_the_caller_redoes_the_work_of_a_worker_that_dies(helped):
    caller = os.getpid()
    assert helped(lambda item: item if os.getpid() == caller else os._exit(1)) == list(range(4))


def test_work_that_cannot_be_sent_is_done_here(monkeypatch):
    monkeypatch.setattr(crew, "START_SECONDS", 0)
    lock = threading.Lock()
    assert parallel_map(lambda _: time.sleep(0.1) or lock.locked(), range(3), "") == [False] * 3


@pytest.mark.parametrize(("first", "later", "forks"), [(0.01, 1e-5, 0), (0.01, 0.01, 1)])
def test_a_long_job_gets_a_process_and_one_stall_does_not(monkeypatch, first, later, forks):
    now, started = [0.0], []

    def work(item):
        now[0] += later if item else first

    def fork(*_):
        started.append(True)
        raise OSError

    monkeypatch.setattr(agenda, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(mapping, "core_count", lambda: 2)
    monkeypatch.setattr(crew, "can_fork", lambda: True)
    monkeypatch.setattr(crew, "Fork", fork)
    monkeypatch.setattr(crew.Crew, "_watch", lambda _: None)
    assert parallel_map(work, range(100), "") == [None] * 100
    assert len(started) == forks


def test_a_script_needs_no_main_guard(tmp_path):
    script = """
import os, time
from hiergp.parallel import crew, mapping, parallel_map
mapping.core_count = lambda: 2
crew.START_SECONDS, caller = 0, os.getpid()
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
    assert (done.stdout, done.stderr) == ("2\n", "")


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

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
from hiergp._utils.blas import blas_libraries, one_blas_thread
from hiergp.parallel import core_count, local, parallel_map, using


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setenv("HIERGP_CORES", "2")
    monkeypatch.setattr(local, "available_cores", lambda: 2)


@pytest.fixture
def eager(monkeypatch, two_cores):
    monkeypatch.setattr(local, "_SECONDS_FOR_PROCESSES", 0)
    monkeypatch.setattr(local, "_SECONDS_FOR_THREADS", 0)


@pytest.fixture(params=["threads", "processes"])
def in_parallel(request, eager, tmp_path):
    """A map whose first job waits for the second, which only another core can then run."""

    def run(function):
        def work(item):
            (tmp_path / str(item)).touch()
            deadline = time.monotonic() + 60
            while item == 0 and not (tmp_path / "1").exists():
                assert time.monotonic() < deadline
                time.sleep(0.01)
            return function(item)

        return parallel_map(work, range(4), "Testing", threads=request.param == "threads")

    return run


def test_workers_give_the_serial_results_with_one_blas_thread_and_no_nesting(in_parallel):
    def work(seed):
        here = os.getpid(), threading.get_ident()
        inner = parallel_map(lambda _: (os.getpid(), threading.get_ident()), range(3), "Inner")
        assert {p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"} == {1}
        return np.linalg.inv(np.random.default_rng(seed).random((50, 50))).sum(), {here, *inner}

    values, places = zip(*in_parallel(work), strict=True)
    with one_blas_thread():
        assert list(values) == [work(seed)[0] for seed in range(4)]
    assert {len(each) for each in places} == {1}
    assert len(set.union(*places)) >= 2


def test_warnings_and_errors_reach_the_caller(in_parallel):
    def work(item):
        warnings.warn(f"{item}", FitWarning, stacklevel=1)
        if item == 3:
            raise DataError("The last is bad.")

    with pytest.warns(FitWarning) as heard, pytest.raises(DataError, match="The last"):
        in_parallel(work)
    assert {str(warning.message) for warning in heard} == set("0123")


@pytest.mark.filterwarnings("error")
def test_of_several_errors_the_first_is_raised(in_parallel):
    def work(item):
        if item:
            raise DataError(f"Item {item} is bad.")

    with pytest.raises(DataError, match="Item 1"):
        in_parallel(work)


@pytest.mark.parametrize("in_parallel", ["processes"], indirect=True)
def test_a_worker_that_dies_gets_a_message(in_parallel):
    caller = os.getpid()
    with pytest.raises(SettingError, match="less memory"):
        in_parallel(lambda item: item if os.getpid() == caller else os._exit(1))


def test_work_that_cannot_be_sent_gets_a_message(eager):
    lock = threading.Lock()
    with pytest.raises(SettingError, match="cores=1"):
        parallel_map(lambda _: time.sleep(0.5) or lock.locked(), range(9), "")


def test_a_short_job_stays_in_the_calling_thread(monkeypatch, two_cores):
    monkeypatch.setattr(local, "_SECONDS_FOR_PROCESSES", 600)
    monkeypatch.setattr(local, "_SECONDS_FOR_THREADS", 600)
    places = parallel_map(lambda _: time.sleep(0.03) or threading.get_ident(), range(5), "")
    assert set(places) == {threading.get_ident()}


def test_the_last_thread_to_leave_restores_the_blas_threads():
    def counts():
        return {p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"}

    first, second = one_blas_thread(), one_blas_thread()
    with blas_libraries().limit(limits=2):
        before = counts()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert counts() == {1}
        second.__exit__(None, None, None)
        assert counts() == before


def test_a_script_needs_no_main_guard(tmp_path):
    script = """
import os, time
from hiergp import parallel
os.environ["HIERGP_CORES"], parallel.local.available_cores = "2", lambda: 2
parallel.local._SECONDS_FOR_PROCESSES, caller = 0, os.getpid()
def work(item):
    if os.getpid() != caller:
        open("helped", "w").close()
    while not os.path.exists("helped"):
        time.sleep(0.01)
    return os.getpid()
print(len(set(parallel.parallel_map(work, range(2), ""))))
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


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_cpu_affinity_is_respected():
    script = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from hiergp.parallel import core_count, using
with using(cores=8):
    print(core_count())
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stdout == b"1\n"

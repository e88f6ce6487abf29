import os
import signal
import threading
import time
import warnings
from functools import partial

import pandas as pd
import pytest
from typer.testing import CliRunner

import hiergp as hg
from hiergp.cli.app import app
from hiergp.parallel import cluster as dask_jobs
from hiergp.parallel import parallel_map, using

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")


def local_cluster(**options):
    return distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        **options,
    )


@pytest.fixture(scope="module")
def address():
    """A scheduler and two worker processes on loopback. A killed worker is replaced."""
    with local_cluster() as cluster:
        yield cluster.scheduler_address


def community(seed):
    table = hg.simulate.ricker_network(3, 60, seed=seed)
    return hg.GPEDM(y=["x1", "x2", "x3"], time="time", E=1).fit(table)


def test_an_address_or_an_open_client_sends_the_work_away(address):
    def work(_):
        return parallel_map(lambda _: os.getpid(), range(2), "Inner")[0]

    with using(scheduler=address):
        assert os.getpid() not in parallel_map(work, range(4), "Testing")
    with distributed.Client(address):
        assert os.getpid() not in parallel_map(work, range(4), "Testing")


def test_warnings_and_errors_come_back(address):
    def work(item):
        warnings.warn("Careful.", hg.FitWarning, stacklevel=1)
        raise hg.DataError(f"Item {item} is bad.")

    expected = pytest.raises(hg.DataError, match="Item 0")
    with using(scheduler=address), pytest.warns(hg.FitWarning, match="Careful"), expected:
        parallel_map(work, range(3), "Testing")


def test_the_models_give_the_serial_results(address):
    def results():
        fit, table = community(1), hg.simulate.ricker_network(3, 60)
        cohort = hg.TrajectoryGP(y="volume", time="time", group="patient")
        with warnings.catch_warnings(action="ignore", category=hg.FitWarning):  # short chains
            chains = cohort.fit(hg.simulate.tumours(6, 6), method="nuts", draws=30, seed=1)
        return [
            fit.jacobian(),
            fit.cross_validate(),
            hg.ccm(table, ["x1", "x2", "x3"], time="time", E=2, samples=5, seed=1),
            hg.MDRSMap(y=["x1", "x2", "x3"], time="time").fit(table, seed=1).jacobian(),
            cohort.fit(hg.simulate.tumours(6, 6), seed=1).summary(),
            chains.summary(),
        ]

    with using(cores=1):
        serial = results()
    with using(scheduler=address):
        for here, there in zip(serial, results(), strict=True):
            pd.testing.assert_frame_equal(here, there, check_exact=True)


def test_the_command_takes_a_scheduler(address, tmp_path):
    hg.simulate.ricker_network(2, 40).to_csv(tmp_path / "data.csv", index=False)
    words = f"dynamics {tmp_path}/data.csv --y x1 --y x2 --time time -E 1 --out".split()
    with distributed.Client(address, set_as_default=False) as client:
        before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
        for name, options in (("here", ["--cores", "1"]), ("there", ["--scheduler", address])):
            assert CliRunner().invoke(app, [*words, str(tmp_path / name), *options]).exit_code == 0
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before
    here, there = (tmp_path / name / "predictions.csv" for name in ("here", "there"))
    assert here.read_bytes() == there.read_bytes()


def test_the_results_are_the_same_when_a_worker_is_killed_midway(address, tmp_path):
    def work(seed):
        table = hg.simulate.ricker(60, seed=seed)
        fit = hg.GPEDM(y="abundance", time="time", E=2).fit(table)
        if seed == 3 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return fit.summary()

    with using(scheduler=address):
        there = parallel_map(work, range(8), "Testing")
    assert (tmp_path / "killed").exists()
    with using(cores=1):
        here = parallel_map(work, range(8), "Testing")
    pd.testing.assert_frame_equal(pd.concat(here), pd.concat(there), check_exact=True)


@pytest.mark.parametrize("lost", ["workers", "scheduler"])
def test_a_cluster_that_dies_midway_gets_a_message(lost, monkeypatch):
    monkeypatch.setattr(dask_jobs, "_TIMEOUT_SECONDS", 1)
    with local_cluster(processes=False) as cluster, using(scheduler=cluster.scheduler_address):
        end = partial(cluster.scale, 0) if lost == "workers" else cluster.close
        threading.Timer(0.5, end).start()
        with pytest.raises(hg.SettingError, match="Dask"):
            parallel_map(time.sleep, [0.2] * 200, "Testing")


def test_a_job_that_ends_every_worker_that_tries_it_gets_a_message(monkeypatch):
    monkeypatch.setattr(dask_jobs, "_TIMEOUT_SECONDS", 2)
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}):
        cluster = local_cluster()
    expected = pytest.raises(hg.SettingError, match="enough memory")
    with cluster, using(scheduler=cluster.scheduler_address), expected:
        parallel_map(lambda item: item or os._exit(1), range(3), "Testing")

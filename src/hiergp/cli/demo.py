"""hiergp demo."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from hiergp.cli.job import Job
from hiergp.cli.options import SEED, Seed
from hiergp.report.escaping import printable

_FOLDER = Path("hiergp-demo")


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the results.")] = _FOLDER,
    seed: Seed = SEED,
) -> None:
    """Fit both models to simulated data, and write their reports."""
    from hiergp import simulate
    from hiergp.edm.gpedm.model import GPEDM
    from hiergp.report.csv import write_csv
    from hiergp.trajectories.model import TrajectoryGP

    cases: dict[str, tuple[Any, Any]] = {
        "trajectories": (
            TrajectoryGP(y="volume", time="time", group="patient", arm="arm"),
            simulate.tumours(16, 10, arms={"control": 1, "treated": 0.6}, seed=seed),
        ),
        "dynamics": (
            GPEDM(y="abundance", time="time", group="population"),
            simulate.theta_logistic(seed=seed),
        ),
    }
    for name, (model, table) in cases.items():
        job = Job(file=out / name / "simulated.csv", out=out / name)
        with job.running():
            fit = model.fit(table, seed=seed)
            job.finish(fit, files={job.file.name: partial(write_csv, table)})
        print()
    print("Open these in a browser:")
    for name in cases:
        print(printable(f"  {out / name / 'report.html'}"))
    print("For your own data, see `hiergp trajectories --help` and `hiergp dynamics --help`.")

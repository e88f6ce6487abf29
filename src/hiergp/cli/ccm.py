"""hiergp ccm"""

from typing import Annotated, Literal

from typer import Option

from hiergp.cli.job import Job
from hiergp.cli.options import SEED, Group, Level, Seed, Time, column

Columns = Annotated[
    list[str],
    Option(
        "--column", "--y", metavar="COL", show_default=False, help="A variable. Give two or more."
    ),
]
Targets = Annotated[
    list[str] | None, column("--target", "Test only what drives this column. Repeatable.")
]
Null = Annotated[
    Literal["auto", "seasonal", "phase", "shuffle"],
    Option(
        "--null",
        help="What surrogates keep: autocorrelation (phase), the season too, or values (shuffle).",
    ),
]


def _count(flag: str, meaning: str) -> object:
    return Option(flag, metavar="N", help=meaning)


def ccm(
    job: Job,
    columns: Columns,
    time: Time,
    group: Group = None,
    targets: Targets = None,
    dimension: Annotated[int | None, _count("-E", "Lags in a state. By default, chosen.")] = None,
    tau: Annotated[int, _count("--tau", "Time steps between lags.")] = 1,
    lag: Annotated[
        int, _count("--lag", "The delay at which rho is given. The tests search it too.")
    ] = 0,
    sizes: Annotated[
        list[int] | None, _count("--library-size", "Rows in a library. Repeatable.")
    ] = None,
    samples: Annotated[int, _count("--samples", "Random libraries of each size.")] = 100,
    exclude: Annotated[int, _count("--exclude", "Steps excluded on each side of a row.")] = 0,
    surrogates: Annotated[
        int, _count("--surrogates", "Surrogates in each test; 0 for none.")
    ] = 199,
    null: Null = "auto",
    season: Annotated[float | None, _count("--season", "Time steps in a seasonal cycle.")] = None,
    level: Level = 0.95,
    keep_outliers: Annotated[
        bool, Option("--keep-outliers", help="Keep values that look like gross errors.")
    ] = False,
    seed: Seed = SEED,
) -> None:
    """Test which variables drive which, by convergent cross mapping."""
    from hiergp.data.table import select
    from hiergp.edm.ccm import model, report

    measured = [*columns, *(targets or ())]
    table = select(job.read(), numbers=measured, labels=group or (), time=time)
    result = model.ccm(
        table,
        columns,
        time=time,
        group=group,
        targets=targets,
        E="auto" if dimension is None else dimension,
        tau=tau,
        lag=lag,
        library_sizes=sizes,
        samples=samples,
        exclude=exclude,
        surrogates=surrogates,
        null=null,
        season=season,
        level=level,
        keep_outliers=keep_outliers,
        seed=seed,
    )
    job.publish(report.overview(result, table), report.sections(result))

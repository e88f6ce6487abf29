"""The options of the commands that fit a GP to points: dynamics and regress."""

from typing import Annotated, Literal

from typer import Option

Method = Annotated[
    Literal["map", "auto", "nuts"],
    Option(help="The posterior mode; or draws, by the fastest sampler that is right or by NUTS."),
]
Solver = Annotated[
    Literal["auto", "exact", "inducing"], Option(help="auto is exact up to 3,000 rows.")
]
Inducing = Annotated[int | None, Option(metavar="N", help="Use at most N inducing points.")]

"""hiergp predict."""

import inspect
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hiergp.cli.job import Input
from hiergp.cli.options import Level
from hiergp.cli.output import OutFile, emit
from hiergp.errors import SettingError


def predict(
    saved: Annotated[Path, Argument(metavar="FIT", help="A saved fit, such as DIR/fit.hiergp.")],
    table: Input,
    out: OutFile = None,
    level: Level = 0.95,
    noise: Annotated[bool, Option(help="Include measurement noise in the intervals.")] = True,
    given: Annotated[
        Path | None,
        Option(metavar="FILE", help="New measurements to condition on (trajectories only)."),
    ] = None,
) -> None:
    """Predict each row of FILE from a saved fit, as CSV."""
    from hiergp.loading import load

    fit = load(saved)
    settings: dict[str, Any] = {"level": level, "include_noise": noise}
    if given is not None:
        if "given" not in inspect.signature(fit.predict).parameters:
            raise SettingError("--given is for trajectories. Put the new rows in FILE instead.")
        settings["given"] = table.read(given)
    emit(fit.predict(table.read(), **settings), out, [saved, *table.inputs])

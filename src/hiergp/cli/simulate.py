"""hiergp simulate."""

import ast
import inspect
from typing import Annotated, Any, Literal

from typer import Argument, Option

from hiergp.cli.options import SEED, Seed
from hiergp.cli.output import OutFile, emit
from hiergp.errors import SettingError, require_choice

System = Literal[
    "tumours", "hastings-powell", "theta-logistic", "ricker", "ricker-harvest", "ricker-network",
    "logistic", "henon", "trend",
]  # fmt: skip


def simulate(
    system: Annotated[System, Argument(metavar="SYSTEM", help="What to simulate.")],
    out: OutFile = None,
    settings: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="NAME=VALUE",
            help="An argument of the simulator, such as steps=500, theta=2,3 or "
            "arms=control:1,treated:0.6. Repeatable.",
        ),
    ] = None,
    truth: Annotated[
        str | None,
        Option(metavar="TABLE", help="Write this table of the truth instead, such as states."),
    ] = None,
    seed: Seed = SEED,
) -> None:
    """Simulate an example system, as CSV."""
    from hiergp import simulate as simulators

    simulator = getattr(simulators, system.replace("-", "_"))
    known = [name for name in inspect.signature(simulator).parameters if name != "seed"]
    arguments = dict(_setting(text, known) for text in settings or ())
    try:
        if truth is None:
            table = simulator(**arguments, seed=seed)
        else:
            tables = simulator.with_truth(**arguments, seed=seed).truth
            require_choice("--truth", truth, tables)
            table = tables[truth]
    except TypeError:
        raise SettingError(f"{system} cannot use the values in {settings}.") from None
    emit(table, out)


def _setting(text: str, known: list[str]) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    name = name.strip().replace("-", "_")
    require_choice("The name in --set", name, known)
    try:
        if ":" in value and "{" not in value:
            pairs = (part.rsplit(":", 1) for part in value.split(","))
            return name, {key.strip(): float(number) for key, number in pairs}
        return name, ast.literal_eval({"true": "True", "false": "False"}.get(value, value))
    except (ValueError, SyntaxError):
        raise SettingError(
            f"--set {text} needs a number, true or false, a list such as 2,3, or pairs such as "
            "control:1,treated:0.6."
        ) from None

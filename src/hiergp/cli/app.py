"""The list of commands."""

import atexit
import gc
import io
import sys
from importlib import import_module
from typing import Annotated

import typer

from hiergp import __version__
from hiergp.cli.running import command

app = typer.Typer(
    name="hiergp",
    help="Hierarchical Gaussian processes for related time series. Start with: hiergp demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
)

# Each is the function of that name in the module of that name.
COMMANDS = ("demo", "trajectories", "dynamics", "ccm", "regress", "predict", "simulate")
for name in COMMANDS:
    app.command(name)(command(getattr(import_module(f"hiergp.cli.{name}"), name)))


def _show_version(requested: bool) -> None:
    if requested:
        print(f"hiergp {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every terminal can show R² or a user's µ
        sys.stdout.reconfigure(errors="backslashreplace")
    # The collector would spend a fifth of a short run on the libraries' long-lived objects.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    app(prog_name="hiergp", windows_expand_args=False)  # a * in an argument is text

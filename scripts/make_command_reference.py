"""Write docs/commands.md from the commands' own help."""

import inspect
from collections import Counter
from pathlib import Path

from typer import Context
from typer.main import get_command

from hiergp.cli.app import app
from hiergp.cli.job import Input

OPENING = """# Commands

`hiergp COMMAND --help` shows all of a command's options together. `python -m hiergp` is the same as
`hiergp`. The [tutorials](cohorts.md#all-of-it-at-once) end with examples.

A command exits with status 0 on success, 1 if the data or a setting cannot be used, 2 if its
options cannot be understood, and 130 after Ctrl-C. `HIERGP_DEBUG=1` shows the traceback behind
a message.
"""
ROOT_COMMAND = get_command(app)
READING = set(inspect.signature(Input).parameters) - {"file"}
"""docs/files.md explains these, so this page only names them."""


def entry(option):
    usage, meaning = option.get_help_record(Context(ROOT_COMMAND))
    usage = usage.removesuffix(" <path>").replace("<list[", "<").replace("]>", ">")
    return f"- `{usage}`: {' '.join(meaning.split())}"


def flag(option):
    name = option.opts[0]
    return f"`{name if name.startswith('-') else option.metavar}`"


def section(name, command, shared):
    options = sorted(command.params, key=lambda option: option.opts[0].startswith("-"))
    reads = any(option.name in READING for option in options)
    options = [option for option in options if option.name not in READING]
    parts = [f"## hiergp {name}", inspect.cleandoc(command.help)]
    if common := [flag(option) for option in options if entry(option) in shared]:
        reading = " and the reading options" if reads else ""
        parts.append(f"[Shared options](#shared-options): {', '.join(common)}{reading}.")
    panels = {}
    for option in options:
        if entry(option) not in shared:
            panels.setdefault(option.rich_help_panel, []).append(entry(option))
    for title in sorted(panels, key=bool):
        if title:
            parts.append(f"### {title}")
        parts.append("\n".join(panels[title]))
    return "\n\n".join(parts) + "\n"


def page():
    commands = ROOT_COMMAND.commands
    options = [option for command in commands.values() for option in command.params]
    uses = Counter(entry(option) for option in options if option.name not in READING)
    shared = [line for line, count in uses.items() if count > 2]
    reading = dict.fromkeys(flag(option) for option in options if option.name in READING)
    return "\n".join(
        [
            OPENING,
            *(section(name, command, shared) for name, command in commands.items()),
            "## Shared options\n",
            *shared,
            f"\n[Tables and files](files.md) explains the reading options: {', '.join(reading)}.\n",
        ]
    )


if __name__ == "__main__":
    (Path(__file__).resolve().parents[1] / "docs" / "commands.md").write_text(page(), "utf-8")

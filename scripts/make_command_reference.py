"""Write docs/commands.md from the commands' own help."""

import inspect
from pathlib import Path

from typer import Context
from typer.main import get_command

from hiergp.cli.app import app
from hiergp.cli.job import Input, Job

OPENING = """# Commands

`hiergp COMMAND --help` shows this in a terminal. `python -m hiergp` is the same as `hiergp`.
[Tables and files](files.md) says what is read and written.

A command exits with status 0 on success, 1 with a short message if the data or a setting cannot be
used, 2 if its options cannot be understood, and 130 after Ctrl-C. `HIERGP_DEBUG=1` shows the
traceback behind a message.
"""
READING = set(inspect.signature(Input).parameters) - {"file"}
RUNNING = set(inspect.signature(Job).parameters) - READING - {"file", "out"}
SHARED = {"Reading options": READING, "Parallel options": RUNNING}


def table(command, options):
    context = Context(command)
    lines = ["| Option | Meaning |", "| --- | --- |"]
    for option in sorted(options, key=lambda option: option.opts[0].startswith("-")):
        usage, meaning = (part.replace("|", "\\|") for part in option.get_help_record(context))
        lines.append(f"| `{usage}` | {' '.join(meaning.split())} |")
    return "\n".join(lines)


def section(name, command):
    names = {option.name for option in command.params}
    taken = {title: shared for title, shared in SHARED.items() if shared <= names}
    own = [o for o in command.params if not any(o.name in shared for shared in taken.values())]
    links = [f"[{title.lower()}](#{title.lower().replace(' ', '-')})" for title in taken]
    also = f"\n\nIt also takes the {' and the '.join(links)}." if links else ""
    return f"## hiergp {name}\n\n{inspect.cleandoc(command.help)}\n\n{table(command, own)}{also}\n"


def page():
    commands = get_command(app).commands
    sections = [section(name, command) for name, command in commands.items()]
    for title, shared in SHARED.items():
        options = [option for option in commands["dynamics"].params if option.name in shared]
        sections.append(f"## {title}\n\n{table(commands['dynamics'], options)}\n")
    return "\n".join([OPENING, *sections])


if __name__ == "__main__":
    (Path(__file__).resolve().parents[1] / "docs" / "commands.md").write_text(page(), "utf-8")

"""Outputs that appear whole or not at all, and never in place of an input."""

import hashlib
import itertools
import json
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from hiergp.errors import SettingError

PathName: TypeAlias = str | os.PathLike[str]
Writer: TypeAlias = Callable[[Path], object]

_LEDGER = ".hiergp-files.json"
_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet"}


def write_file(path: PathName, write: Writer, inputs: Collection[Path] = ()) -> Path:
    """Have `write` fill a scratch file, and then move it to `path` in one step."""
    target = Path(path).expanduser()
    require_replaceable(target, inputs)
    real = target.resolve()
    with _staging(real.parent) as stage:
        write(stage / real.name)
        _move(stage / real.name, real)
    return target


def write_folder(
    folder: Path, writers: Mapping[str, Writer], inputs: Collection[Path]
) -> dict[Path, Path]:
    """Write every file or none, in place of the last run's results.

    A file of the user's that is in the way is renamed; the old and new names are returned.
    """
    for name in writers:
        require_replaceable(folder / name, inputs)
    with _staging(folder) as stage:
        for name, write in writers.items():
            write(stage / name)
        ledger = {name: _digest(stage / name) for name in writers}
        (stage / _LEDGER).write_text(json.dumps(ledger, indent=1))
        earlier = _earlier_results(folder)
        theirs = [folder / name for name in writers if folder / name not in earlier]
        with _uninterrupted():
            renamed = {path: path.rename(_spare_name(path)) for path in theirs if path.exists()}
            for name in [*writers, _LEDGER]:
                _move(stage / name, folder / name)
            for path in earlier:
                if path.name not in writers and not _among(path, inputs):
                    path.unlink()
    return renamed


def require_replaceable(path: Path, inputs: Collection[Path]) -> None:
    if path.is_dir():
        raise SettingError(f"{path} is a folder. Give the name of a file.")
    if _among(path, inputs):
        raise SettingError(f"Writing {path} would overwrite an input. Choose another --out.")


def require_folder(folder: Path) -> None:
    """Fail now, not after the work, if `folder` cannot be made or written to."""
    nearest = next(path for path in [folder, *folder.absolute().parents] if path.exists())
    if not nearest.is_dir():
        raise SettingError(f"{nearest} is a file, and --out needs a folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise SettingError(f"{nearest} cannot be written to. Choose another --out.")


def require_not_a_table(path: PathName, suffix: str) -> None:
    """Keep a slip such as `fit.save("data.csv")` from destroying the data."""
    target = Path(path).expanduser()
    if target.suffix.lower() in _TABLE_SUFFIXES and target.exists():
        raise SettingError(f"{target} is a table. Choose a name that ends in {suffix}.")


def _among(path: Path, others: Collection[Path]) -> bool:
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)


def _earlier_results(folder: Path) -> list[Path]:
    """The files that the last run wrote here. One that has been edited since is the user's."""
    try:
        ledger = dict(json.loads((folder / _LEDGER).read_text()))
    except (OSError, ValueError, TypeError):
        return []
    listed = [path for path in folder.iterdir() if path.name in ledger]
    return [path for path in listed if path.is_file() and _digest(path) == ledger[path.name]]


def _spare_name(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.kept{number}") for number in itertools.count(1))
    return next(name for name in names if not name.exists())


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _move(source: Path, target: Path) -> None:
    with source.open("r+b") as file:
        os.fsync(file.fileno())
    if target.exists():
        source.chmod(target.stat().st_mode)  # a result that was made private stays private
    source.replace(target)


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """A scratch folder inside `folder`, so on the same disk. A failure leaves no new folder."""
    new = [path for path in [folder, *folder.parents] if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".hiergp-", dir=folder) as stage:
            yield Path(stage)
    finally:
        for path in new:
            if not any(path.iterdir()):
                path.rmdir()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ignore Ctrl-C for the moment in which old and new results stand side by side."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)

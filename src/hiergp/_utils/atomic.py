"""Outputs that appear whole or not at all, and never in place of an input."""

import hashlib
import itertools
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from hiergp.errors import SettingError

PathName: TypeAlias = str | os.PathLike[str]
Writer: TypeAlias = Callable[[Path], object]

_CHECKSUMS = ".hiergp-files.json"
_LOCK = ".hiergp.lock"
_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet"}


def write_file(path: PathName, write: Writer, inputs: Collection[Path] = ()) -> Path:
    """Have `write` fill a scratch file, and then move it to `path` in one step."""
    target = Path(path).expanduser()
    require_replaceable(target, inputs)
    real = target.resolve()
    with _staging_folder(real.parent) as stage:
        _write_staged(write, stage / real.name, real)
        (stage / real.name).replace(real)
    return target


def write_folder(
    folder: Path, writers: Mapping[str, Writer], inputs: Collection[Path]
) -> dict[Path, Path]:
    """Write every file or none, in place of the last run's results.

    A file of the user's that is in the way is renamed; the old and new names are returned.
    """
    from filelock import FileLock

    for name in writers:
        require_replaceable(folder / name, inputs)
    with _staging_folder(folder) as stage:
        for name, write in writers.items():
            _write_staged(write, stage / name, folder / name)
        checksums = {name: _checksum(stage / name) for name in writers}
        (stage / _CHECKSUMS).write_text(json.dumps(checksums, indent=1))
        with FileLock(folder / _LOCK):
            earlier = [path for path in _earlier_results(folder) if not _among(path, inputs)]
            targets = [folder / name for name in writers]
            renamed = {p: _spare_name(p) for p in targets if p.exists() and p not in earlier}
            # In this order the folder never mixes two runs, even if the process is killed.
            _move_all_or_none(
                [
                    *((path, stage / f"{path.name}.old") for path in earlier),
                    *renamed.items(),
                    *((stage / name, folder / name) for name in [_CHECKSUMS, *writers]),
                ]
            )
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
    """Keep a mistake such as `fit.save("data.csv")` from destroying the data."""
    target = Path(path).expanduser()
    if target.suffix.lower() in _TABLE_SUFFIXES and target.exists():
        raise SettingError(f"{target} is a table. Choose a name that ends in {suffix}.")


def _among(path: Path, others: Collection[Path]) -> bool:
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)


def _earlier_results(folder: Path) -> list[Path]:
    """The last run's files, and then their list. One that has been edited since is the user's."""
    try:
        checksums = dict(json.loads((folder / _CHECKSUMS).read_text()))
    except (OSError, ValueError, TypeError):
        return []
    listed = [path for path in folder.iterdir() if path.name in checksums and path.is_file()]
    unedited = [path for path in listed if _checksum(path) == checksums[path.name]]
    return [*unedited, folder / _CHECKSUMS]


def _spare_name(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.kept{number}") for number in itertools.count(1))
    return next(name for name in names if not name.exists())


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _write_staged(write: Writer, staged: Path, target: Path) -> None:
    write(staged)
    with staged.open("r+b") as file:
        os.fsync(file.fileno())
    if target.exists():
        shutil.copymode(target, staged)  # a result that was made private stays private


def _move_all_or_none(moves: list[tuple[Path, Path]]) -> None:
    started = []
    try:
        for source, target in moves:
            started.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(started):
            if not source.exists():
                target.rename(source)
        raise


@contextmanager
def _staging_folder(folder: Path) -> Iterator[Path]:
    """A hidden folder inside `folder`. Those whose lock is free were left by a killed process."""
    from filelock import FileLock

    folder.mkdir(parents=True, exist_ok=True)
    for abandoned in filter(_is_staging_folder, list(folder.glob(".hiergp-*"))):
        with suppress(OSError):  # in use, or another user's
            with FileLock(f"{abandoned}.lock", timeout=0):
                shutil.rmtree(abandoned, ignore_errors=True)
            Path(f"{abandoned}.lock").unlink()
    stage = folder / f".hiergp-{uuid.uuid4().hex[:8]}"
    try:
        with FileLock(f"{stage}.lock"):
            stage.mkdir()  # not mkdtemp, whose owner-only permissions files inherit on Windows
            try:
                yield stage
            finally:
                shutil.rmtree(stage, ignore_errors=True)
    finally:
        with suppress(OSError):
            Path(f"{stage}.lock").unlink()


def _is_staging_folder(path: Path) -> bool:
    return bool(re.fullmatch(r"\.hiergp-\w{8}", path.name)) and path.is_dir()

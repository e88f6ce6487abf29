"""The container: a zip of `manifest.json` and the arrays that it names."""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from hiergp import __version__
from hiergp._utils.memory import require_memory
from hiergp._utils.records import Record
from hiergp.errors import DataError, SettingError
from hiergp.io.saved.decoding import Decoder, Functions
from hiergp.io.saved.encoding import Encoder
from hiergp.io.saved.records import ClassFinder, SavedRecord, build, map_records
from hiergp.io.saved.upgrades import FORMAT, upgrade

_MANIFEST = "manifest.json"
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, TypeError, LookupError,
    AttributeError, RuntimeError, MemoryError, OverflowError,
)  # fmt: skip


class Contents(NamedTuple):
    root: Any
    probe: Any
    checksummed: bool
    """False for format 1, whose manifest may have been edited unnoticed."""


def write(path: Path, root: Record, probe: Callable[[], Any]) -> None:
    """Save `root`. If it holds a user's function, `probe()` is kept to recognise that by."""
    try:
        with zipfile.ZipFile(path, "w") as archive:
            encoder = Encoder(archive)
            manifest = {"format": FORMAT, "hiergp": __version__, "fit": encoder.encode(root)}
            manifest["probe"] = encoder.encode(probe() if encoder.functions else None)
            text = _as_json(manifest | {"checksum": _checksum(manifest)})
            archive.writestr(zipfile.ZipInfo(_MANIFEST), text, zipfile.ZIP_DEFLATED, 1)
        with zipfile.ZipFile(path) as archive:  # a file that would not open must fail now
            Decoder(archive, lambda name: probe).decode(json.loads(text)["fit"])
    except (DataError, SettingError):
        raise
    except (ValueError, TypeError, LookupError, NotImplementedError) as error:
        raise SettingError(
            f"This fit cannot be saved so that it opens again ({error}). Use text, numbers or "
            "dates in the table's columns and index."
        ) from error


def read(path: Path, find_class: ClassFinder, functions: Functions) -> Contents:
    """What was saved. `find_class` looks up a record's tag."""
    with path.open("rb") as file, reporting_damage(path), zipfile.ZipFile(file) as archive:
        manifest = _manifest(archive, path)
        checksummed = manifest["format"] > 1
        if checksummed and manifest["checksum"] != _checksum(manifest):
            raise ValueError("The manifest has been changed.")
        decoder = Decoder(archive, functions)
        tree = upgrade(decoder.decode(manifest["fit"]), manifest["format"])
        if isinstance(tree, SavedRecord):
            find_class(tree.tag)  # the fit's own model brings the records inside it
        root = map_records(partial(build, find_class), tree)
        return Contents(root, decoder.decode(manifest["probe"]), checksummed)


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (DataError, SettingError):
        raise
    except _DAMAGE as error:
        raise DataError(
            f"{path} is damaged, or is not a fit saved by hiergp. Use another copy, or fit and "
            "save again."
        ) from error


def _checksum(manifest: dict[str, Any]) -> str:
    return hashlib.sha256(_as_json([manifest["fit"], manifest["probe"]]).encode()).hexdigest()


def _as_json(node: Any) -> str:
    return json.dumps(node, allow_nan=False, separators=(",", ":"))


def _manifest(archive: zipfile.ZipFile, path: Path) -> dict[str, Any]:
    unpacked = sum(member.file_size for member in archive.infolist())
    needed = 2 * unpacked + 20 * archive.getinfo(_MANIFEST).file_size  # parsed JSON is bulky
    require_memory(needed, f"Opening {path}", "Open it on a machine with more.")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] > FORMAT:
        raise DataError(
            f"{path} was saved by a newer hiergp, in format {manifest['format']}. Version "
            f"{__version__} reads formats up to {FORMAT}: upgrade hiergp."
        )
    return dict(manifest)

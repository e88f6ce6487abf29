"""The container: a zip of `manifest.json` and the arrays that it names."""

import json
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from hiergp import __version__
from hiergp._utils.memory import require_memory
from hiergp._utils.records import Record
from hiergp.errors import DataError, SettingError
from hiergp.io.saved.decoding import Decoder
from hiergp.io.saved.encoding import Encoder
from hiergp.io.saved.records import ClassFinder, build, map_records
from hiergp.io.saved.upgrades import FORMAT, upgrade

_MANIFEST = "manifest.json"
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, TypeError, LookupError,
    AttributeError, RuntimeError, MemoryError, OverflowError,
)  # fmt: skip


def write(path: Path, root: Record, probe: Callable[[], Any]) -> None:
    """Save `root`. If it holds a user's function, `probe()` is kept to recognise that by."""
    with zipfile.ZipFile(path, "w") as archive:
        encoder = Encoder(archive)
        manifest = {"format": FORMAT, "hiergp": __version__, "fit": encoder.encode(root)}
        manifest["probe"] = encoder.encode(probe() if encoder.functions else None)
        text = json.dumps(manifest, allow_nan=False, separators=(",", ":"))
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text, zipfile.ZIP_DEFLATED, compresslevel=1)


def read(path: Path, find_class: ClassFinder, mean: Any) -> tuple[Any, Any]:
    """The saved tree and its probe. `find_class` looks up a tag; `mean` is the user's."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = _manifest(archive, path)
                decoder = Decoder(archive, mean)
                tree = upgrade(decoder.decode(manifest["fit"]), manifest["format"])
                root = map_records(partial(build, find_class), tree)
                return root, decoder.decode(manifest["probe"])
        except (DataError, SettingError):
            raise
        except _DAMAGE as error:
            raise DataError(
                f"{path} is damaged, or is not a fit saved by hiergp. Use another copy, or fit "
                "and save again."
            ) from error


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

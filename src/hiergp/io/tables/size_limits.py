"""How far a compressed file may unpack."""

from pathlib import Path

from hiergp._utils.memory import require_memory
from hiergp.errors import DataError

_MAX_RATIO = 50  # real tables compress less, and a file that is made to fill memory far more
_ALWAYS_ALLOWED_BYTES = 100_000_000  # so little harms no computer, however well it was packed


def unpacked_limit(path: Path) -> int:
    return max(_ALWAYS_ALLOWED_BYTES, _MAX_RATIO * path.stat().st_size)


def require_unpackable(path: Path, unpacked_bytes: int, remedy: str) -> None:
    if unpacked_bytes > (limit := unpacked_limit(path)):
        raise DataError(
            f"{path} unpacks to over {limit / 1e6:,.0f} MB, the limit for a file of its size. "
            + remedy
        )
    require_memory(8 * unpacked_bytes, f"Reading {path}", "Save it as Parquet.")

"""Refusal of jobs that are too large, before they start."""

import psutil

from hiergp.errors import DataError


def require_memory(needed_bytes: float, job: str, remedy: str) -> None:
    """Refuse `job` (a noun phrase) unless its estimated peak memory is free."""
    free = psutil.virtual_memory().available
    if needed_bytes > free:
        raise DataError(
            f"{job} needs about {needed_bytes / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB "
            f"is free. {remedy}"
        )

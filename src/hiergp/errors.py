"""What the library raises and warns, and the checks of settings that all models share."""

from collections.abc import Collection, Sequence
from numbers import Integral, Real


class DataError(ValueError):
    """The table cannot be used. The message names the column, the rows and the remedy."""


class SettingError(ValueError):
    """An argument cannot be used. The message names it and says what would do."""


class FitWarning(UserWarning):
    """A fit finished but should not be trusted as it stands. The message says what to do."""


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    if not any(value is choice or value == choice for choice in choices):
        allowed = in_words([repr(choice) for choice in choices], "or", most=len(choices))
        raise SettingError(f"{name} must be {allowed}, not {value!r}.")


def require_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise SettingError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def require_between(name: str, value: object, low: float = 0, high: float = float("inf")) -> None:
    """Require low < value < high."""
    if not isinstance(value, Real) or not low < float(value) < high:
        span = f"above {low:g}" if high == float("inf") else f"between {low:g} and {high:g}"
        raise SettingError(f"{name} must be a number {span}, not {value!r}.")


def in_words(items: Sequence[object], conjunction: str = "and", most: int = 5) -> str:
    """A list as a sentence has it: '3, 7 and 9', or '1, 2, 3, 4, 5 and 12 more'."""
    words = [str(item) for item in items[:most]]
    if len(items) > most:
        words.append(f"{len(items) - most:,} more")
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}"

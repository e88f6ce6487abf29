"""What the library raises and warns, and the checks of settings that all models share."""

from collections.abc import Collection, Sequence
from decimal import Decimal
from numbers import Integral, Real


class DataError(ValueError):
    """The table cannot be used. The message names the column, the rows and the remedy.

    A job that is past a limit on memory or work raises it too.

    Examples
    --------
    >>> import hiergp as hg
    >>> try:
    ...     hg.GPRegression(y="size", x="day").fit({"day": [1, 2], "sise": [3, 4]})
    ... except hg.DataError as error:
    ...     print(error)
    There is no column 'size'. Did you mean 'sise'? The table has 'day' and 'sise'.
    """


class SettingError(ValueError):
    """An argument cannot be used. The message names it and the values that can.

    Examples
    --------
    >>> import hiergp as hg
    >>> try:
    ...     hg.simulate.ricker(steps=0)
    ... except hg.SettingError as error:
    ...     print(error)
    steps must be a whole number of at least 1, not 0.
    """


class FitWarning(UserWarning):
    """A fit finished but should not be trusted as it stands. The message says what to do.

    Examples
    --------
    To make such fits fail instead:

    >>> import warnings
    >>> import hiergp as hg
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", hg.FitWarning)
    ...     fit = hg.GPRegression(y="y", x="x").fit(hg.simulate.trend(30))
    """


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    if not any(value is choice or value == choice for choice in choices):
        allowed = in_words([repr(choice) for choice in choices], "or", most=len(choices))
        raise SettingError(f"{name} must be {allowed}, not {value!r}.")


def require_count(name: str, value: object, least: int = 1, most: int | None = None) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise SettingError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if most is not None and int(value) > most:
        raise SettingError(f"{name} is {int(value):,}, and the limit is {most:,}. Lower it.")


def require_within_limit(amount: float, limit: float, job: str, unit: str, remedy: str) -> None:
    """Refuse `job` (a noun phrase) if it needs more than `limit` of `unit` (a plural noun).

    Call it before the work starts. Every limit is listed in docs/parallel.md.
    """
    if amount > limit:
        raise DataError(
            f"{job} needs {_rounded(amount)} {unit}, and the limit is {_rounded(limit)}. {remedy}"
        )


def _rounded(amount: float) -> str:
    return f"{round(amount):,}" if amount < 1e12 else f"{Decimal(str(amount)):.1e}"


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


def plural(noun: str, count: float) -> str:
    """`noun`, with an s unless `count` is 1."""
    return noun if count == 1 else f"{noun}s"

"""The errors that input can cause, and the wording that they share."""

from collections.abc import Iterable, Sequence


class QsemError(Exception):
    """The root of every error that input can cause."""


class DataError(QsemError):
    """A file or table cannot be read or written as it is."""


class ModelError(QsemError):
    """The model cannot be built, or these data cannot estimate it."""


class ConvergenceError(QsemError):
    """The maximum of the likelihood was not found."""


class SlowFitWarning(UserWarning):
    """The fit that is about to start will take long."""


def listing(values: Iterable[object], limit: int = 20) -> str:
    """Quote values for a message, cutting a long list short."""
    quoted = [quote(value) for value in values]
    rest = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def first_and_more(names: Sequence[object]) -> str:
    """One name for several files."""
    return str(names[0]) + f" and {len(names) - 1:,} more" * (len(names) > 1)


def quote(value: object) -> str:
    """Quote a user's value, with control characters made visible."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

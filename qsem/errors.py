"""The errors that input can cause, and helpers for wording their messages."""

from collections.abc import Collection, Iterable, Sequence

_LONGEST_QUOTE = 60
_ELLIPSIS = "..."


class QsemError(Exception):
    """The base class of every error that input can cause. Catch it to catch them all.

    Examples
    --------
    >>> import qsem
    >>> try:
    ...     qsem.simulate.q_model(0)
    ... except qsem.QsemError as error:
    ...     print(type(error).__name__)
    ModelError
    """


class DataError(QsemError):
    """A file or a table cannot be read or written as it is.

    Examples
    --------
    >>> import qsem
    >>> papers = qsem.simulate.q_model(20, seed=1)
    >>> papers.loc[0, "citations"] = -5
    >>> try:
    ...     qsem.read(papers)
    ... except qsem.DataError:
    ...     print("A count cannot be negative.")
    A count cannot be negative.
    """


class ModelError(QsemError):
    """The model cannot be built, or these data cannot estimate it.

    Examples
    --------
    >>> import qsem
    >>> papers = qsem.simulate.q_model(20, seed=1)
    >>> try:
    ...     qsem.sem("citations ~ year +", papers)
    ... except qsem.ModelError as error:
    ...     print(error)
    Model syntax, line 1, column 19: expected a variable name.
      citations ~ year +
                        ^
    """


class ConvergenceError(QsemError):
    """The maximum of the likelihood was not found, so there are no estimates.

    Examples
    --------
    Skip the samples of a simulation whose fit does not converge.

    >>> import qsem
    >>> fits = []
    >>> for seed in (1, 2):
    ...     papers = qsem.simulate.q_model(50, seed=seed)
    ...     try:
    ...         fits.append(qsem.fit(papers))
    ...     except qsem.ConvergenceError:
    ...         continue
    >>> len(fits)
    2
    """


class FetchError(QsemError):
    """OpenAlex could not be reached, or did not give what was asked for. What was fetched is kept.

    Examples
    --------
    >>> import qsem
    >>> try:
    ...     careers = qsem.fetch(["0000-0002-1825-0097"], folder="careers", baselines=False)
    ... except qsem.FetchError as error:
    ...     print(f"Run this again later. {error}")
    """


class SlowFitWarning(UserWarning):
    """The fit that is about to start will take long, as a large one with semopy does.

    Examples
    --------
    Turn the warning into an error, so that a slow fit never starts. This fit is fast.

    >>> import qsem
    >>> import warnings
    >>> papers = qsem.simulate.q_model(50, seed=1)
    >>> with warnings.catch_warnings(action="error", category=qsem.SlowFitWarning):
    ...     fit = qsem.fit(papers)
    >>> len(fit.scores())
    50
    """


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse an argument that is not one of the choices."""
    if not isinstance(value, str) or value not in choices:
        raise ModelError(f"{name} must be one of {listing(choices)}, not {quote(value)}.")


def listing(values: Iterable[object], limit: int = 20) -> str:
    """Return the values in quotes, for a message. Past the `limit`, say only how many are left."""
    quoted = [quote(value) for value in values]
    text = ", ".join(quoted[:limit])
    if len(quoted) > limit:
        text += f" and {len(quoted) - limit:,} more"
    return text


def first_and_more(names: Sequence[object]) -> str:
    """Return one name for one or several files, such as "a.csv and 2 more"."""
    first = str(names[0])
    if len(names) == 1:
        return first
    return f"{first} and {len(names) - 1:,} more"


def quote(value: object) -> str:
    """Return a user's value in quotes. Cut a long one short, and make control characters visible."""
    text = str(value)
    if len(text) > _LONGEST_QUOTE:
        text = text[: _LONGEST_QUOTE - len(_ELLIPSIS)] + _ELLIPSIS
    return repr(text)


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 paper" or "1,200 papers"."""
    if number == 1:
        return f"{number:,} {noun}"
    return f"{number:,} {plural(noun)}"


def plural(noun: str) -> str:
    """Return a noun's plural, such as "papers" or "faculties"."""
    return f"{noun[:-1]}ies" if noun.endswith(("ty", "ry")) else f"{noun}s"

"""The error raised for anything a user can put right, and the wording that many share."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the place and the remedy, and is shown without a traceback."""


class NewerFormat(InputError):
    """A stored file is from a later release."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing when no known word is close."""
    close = difflib.get_close_matches(word, sorted(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def check_format(found: object, supported: int, place: str) -> None:
    """Refuse a stored file whose format version this release does not know."""
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{place}: format must be a version number (got {found!r}).")
    if found > supported:
        raise NewerFormat(
            f"{place}: written in format {found}, but this release reads up to format "
            f"{supported}. Upgrade brierlab to open it."
        )


def needs_extra(what: str, extra: str) -> str:
    """The package is not on PyPI, where its name could be a stranger's."""
    return (
        f"{what} needs the {extra} extra. In brierlab's checkout, run: uv tool install '.[{extra}]'"
    )

"""Making text from elsewhere safe to store and show."""

import functools
import json
import os
import re
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

from brierlab_strategy.errors import InputError

SHORTEST_SECRET = 8  # anything shorter may be an ordinary word or number
SHORTEST_PIECE = 12
_SECRET_HEADER = re.compile(
    r"^[^:\n]*(?:key|token|secret|auth)[^:\n]*:(?: *Bearer)?(.*)", re.I | re.M
)
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL|MNEMONIC", re.IGNORECASE)
_PEM_KEY = re.compile(r"BEGIN [A-Z ]*PRIVATE KEY-----(.*?)(?:-----END|$)", re.DOTALL)
_named: set[str] = set()
_values: set[str] = set()


def keep_secret(variable: str | None) -> None:
    """Treat this variable as a key from now on, whatever it is called."""
    if variable:
        _named.add(variable)


def keep_secret_value(secret: str) -> None:
    """The same for a key that is not in the environment."""
    _values.add(secret)


def keep_secret_pem(text: str) -> None:
    """The same for the private keys in a PEM file."""
    _values.update(_pem_lines(text))


def environment_without_secrets() -> dict[str, str]:
    """For a child process: without any variable that may hold a key, or the way to one."""
    return {
        name: value
        for name, value in os.environ.items()
        if not (name in _named or _SECRET_NAME.search(name) or _PEM_KEY.search(value))
    }


def without_secrets(text: str) -> str:
    """A message without any key or token that it echoes: whole, escaped, or cut short."""
    secrets = _secrets()
    text, pieces = _without_whole(text, secrets), _pieces(secrets)
    shown, end = list[str](), 0
    for start in range(len(text) - SHORTEST_PIECE + 1) if pieces else ():
        if text[start : start + SHORTEST_PIECE] in pieces:
            if start > end or not shown:
                shown += [text[end:start], "[secret]"]
            end = start + SHORTEST_PIECE
    return "".join(shown) + text[end:]


def storable(text: str) -> str:
    """A reply or a page. Only whole keys go, since part of one may be ordinary words."""
    return storable_text(_without_whole(text, _secrets()))


def storable_text(text: str) -> str:
    """JSON can carry half a surrogate pair, which nothing downstream can encode."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def error_text(error: Exception) -> str:
    """Ours and the system's errors are sentences; any other needs its kind said."""
    return without_secrets(str(error) if isinstance(error, InputError | OSError) else repr(error))


def fits_a_header(key: str) -> bool:
    return bool(re.fullmatch(r"[!-~]*", key))


def _secrets() -> frozenset[str]:
    found = []
    for name, value in os.environ.copy().items():
        if name in _named or name.endswith(("KEY", "KEY_ID", "TOKEN", "SECRET", "PASSWORD")):
            found.append(value)
        found += _pem_lines(value)  # such as a key pasted where its file's path belongs
    found += _SECRET_HEADER.findall(os.environ.get("ANTHROPIC_CUSTOM_HEADERS", ""))
    stripped = (secret.strip() for secret in (*found, *_values))
    return frozenset(secret for secret in stripped if len(secret) >= SHORTEST_SECRET)


def _pem_lines(text: str) -> list[str]:
    """Line by line, since a key is quoted with its line breaks kept, escaped or dropped."""
    return [line for body in _PEM_KEY.findall(text) for line in body.replace("\\n", " ").split()]


def _without_whole(text: str, secrets: frozenset[str]) -> str:
    for form in _forms(secrets):
        text = text.replace(form, "[secret]")
    return text


@functools.lru_cache(maxsize=4)
def _forms(secrets: frozenset[str]) -> list[str]:
    """The longest first, as one may hold another. What was quoted may be quoted again."""
    once = {form for secret in secrets for form in _escaped(secret)}
    twice = {form for escaped in once for form in _escaped(escaped)}
    return sorted(twice, key=lambda form: (-len(form), form))


@functools.lru_cache(maxsize=4)
def _pieces(secrets: frozenset[str]) -> set[str]:
    return {
        form[start : start + SHORTEST_PIECE]
        for form in _forms(secrets)
        for start in range(len(form) - SHORTEST_PIECE + 1)
    }


def _escaped(secret: str) -> Iterator[str]:
    raw, as_json = secret.encode(errors="replace"), json.dumps(secret)[1:-1]
    yield from (secret, repr(secret)[1:-1], repr(raw)[2:-1], as_json, as_json.replace("/", "\\/"))
    for encoded in (quote(raw), quote(raw, ""), quote_plus(raw)):
        yield encoded
        yield re.sub("%..", lambda escape: escape[0].lower(), encoded)

"""Small disposable files beside the journal, for what must be noted when it cannot be written.

Each is padded to whole blocks, so that on a full disk it can still be rewritten where it lies.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from brierlab.core.checkpoint import adapter
from brierlab.core.files import write_text

BLOCK_BYTES = 16_384

# What no disk would take, so that a runner at least does not repeat itself.
_unsaved: dict[Path, str] = {}


def load[T](path: Path, kind: type[T]) -> T:
    """A missing or damaged file gives the record's defaults."""
    with suppress(OSError, ValueError):
        record: T = adapter(cast(Any, kind)).validate_json(_unsaved.get(path) or path.read_bytes())
        return record
    return kind()


def save(path: Path, record: Any) -> None:
    body = adapter(cast(Any, type(record))).dump_json(record)
    text = body.decode() + " " * (BLOCK_BYTES - len(body) % BLOCK_BYTES)
    _unsaved.pop(path, None)
    try:
        write_text(path, text)
    except OSError:
        _unsaved[path] = text
        with suppress(OSError):
            if len(body) <= (size := path.stat().st_size):
                with path.open("r+b", buffering=0) as file:
                    if file.write(body.ljust(size)) >= len(body):
                        del _unsaved[path]

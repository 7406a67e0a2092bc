"""Making text from elsewhere safe to store and show."""

import os
import re

from brierlab_strategy.errors import InputError


def without_secrets(text: str) -> str:
    """``text`` without the value of any key or token in the environment, should one be echoed."""
    for name in os.environ:
        if name.endswith(("KEY", "TOKEN", "SECRET", "PASSWORD")) and len(os.environ[name]) >= 8:
            text = text.replace(os.environ[name], "[secret]")
    return text


def storable(text: str) -> str:
    return storable_text(without_secrets(text))


def storable_text(text: str) -> str:
    """JSON can carry half a surrogate pair, which nothing downstream can encode."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def error_text(error: Exception) -> str:
    """Ours and the system's errors are sentences; any other needs its kind said."""
    return without_secrets(str(error) if isinstance(error, InputError | OSError) else repr(error))

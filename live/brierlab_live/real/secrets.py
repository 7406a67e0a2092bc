"""Keeping secrets out of the journal, of messages and of Pearl's scripts."""

import os
import re

from brierlab.core.secrets import without_secrets

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL|MNEMONIC", re.IGNORECASE)
# A broker may quote a secret that we never held, such as an RPC address or a session token.
_SECRET_SHAPE = re.compile(r"\w+://\S+|\bBearer\s+\S+|(?=[\w+/=-]*\d)[\w+/=-]{20,}")
LONGEST_MESSAGE = 300


def scrub(text: str, *more_secrets: str) -> str:
    """A broker's words, made fit to store and show."""
    for secret in filter(None, more_secrets):
        text = text.replace(secret, "[hidden]")
    return " ".join(_SECRET_SHAPE.sub("[hidden]", without_secrets(text)).split())[:LONGEST_MESSAGE]


def pearl_environment() -> dict[str, str]:
    """This process's environment without any secret that is not Pearl's own."""
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith("PEARL_") or not _SECRET_NAME.search(name)
    }

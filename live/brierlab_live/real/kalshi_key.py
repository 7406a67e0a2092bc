"""The user's Kalshi key, and the headers that sign a request with it.

No message here quotes a variable's value, since the key may have been pasted into either.
"""

import base64
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

from brierlab.core.secrets import fits_a_header, keep_secret_pem
from brierlab_live.real.broker import Stop
from brierlab_strategy.errors import needs_extra

ID_VARIABLE, FILE_VARIABLE = "KALSHI_API_KEY_ID", "KALSHI_PRIVATE_KEY_PATH"
LONGEST_ID = 100  # Kalshi's are UUIDs
LONGEST_FILE = 20_000  # a 4,096-bit RSA key takes 3,300 bytes
_THE_FILE = f"The file that {FILE_VARIABLE} names"
_REMEDY = "Use the file that Kalshi gave you when you made the key."


@dataclass(frozen=True, repr=False)
class Key:
    id: str
    sign: Callable[[bytes], bytes]

    def headers(self, method: str, path: str) -> dict[str, str]:
        """``path`` starts at the host's root, and has no query. They are good for seconds only."""
        milliseconds = str(time.time_ns() // 1_000_000)
        signature = self.sign(f"{milliseconds}{method}{path}".encode())
        return {
            "KALSHI-ACCESS-KEY": self.id,
            "KALSHI-ACCESS-TIMESTAMP": milliseconds,
            "KALSHI-ACCESS-SIGNATURE": base64.b64encode(signature).decode(),
        }


def read_key() -> Key:
    key_id, place = (os.environ.get(name, "").strip() for name in (ID_VARIABLE, FILE_VARIABLE))
    if not key_id:
        raise Stop(f"{ID_VARIABLE} is not set. Set it to the id that Kalshi shows for your key.")
    if not fits_a_header(key_id) or len(key_id) > LONGEST_ID:
        raise Stop(f"{ID_VARIABLE} is not a key's id. Set it to the id that Kalshi shows.")
    if not place:
        raise Stop(f"{FILE_VARIABLE} is not set. Set it to the path of your private key's file.")
    if "-----" in place:
        raise Stop(f"{FILE_VARIABLE} holds a key. Put that in a file, and give the file's path.")
    return Key(key_id, _signer(_content(place)))


def _content(place: str) -> bytes:
    try:
        with Path(place).expanduser().open("rb") as file:
            return file.read(LONGEST_FILE)
    except OSError as error:
        why = error.strerror
    except RuntimeError:  # from ~nobody
        why = "no such home folder"
    raise Stop(f"{_THE_FILE} cannot be read ({why}). Give the full path of your private key.")


@lru_cache(maxsize=1)  # Each order opens the broker afresh, and checking an RSA key is slow.
def _signer(pem: bytes) -> Callable[[bytes], bytes]:
    keep_secret_pem(pem.decode("latin-1"))
    try:
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives import hashes, serialization
        from cryptography.hazmat.primitives.asymmetric import ed25519, padding, rsa
    except ImportError:
        raise Stop(needs_extra("Signing for Kalshi", "kalshi")) from None
    try:
        key = serialization.load_pem_private_key(pem, password=None)
    except TypeError:
        raise Stop(f"{_THE_FILE} is locked with a password. {_REMEDY}") from None
    except ValueError, UnsupportedAlgorithm:
        what = "a public key" if b"PUBLIC KEY" in pem else "no whole private key in PEM form"
        raise Stop(f"{_THE_FILE} holds {what}. {_REMEDY}") from None
    if isinstance(key, ed25519.Ed25519PrivateKey):
        return key.sign
    if isinstance(key, rsa.RSAPrivateKey):
        pss = padding.PSS(padding.MGF1(hashes.SHA256()), padding.PSS.DIGEST_LENGTH)
        return partial(key.sign, padding=pss, algorithm=hashes.SHA256())
    raise Stop(f"{_THE_FILE} holds a key that is neither RSA nor Ed25519. {_REMEDY}")

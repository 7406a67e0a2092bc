"""Throwaway Kalshi keys, and the exchange's check of a signed request.

RSA-PSS is checked by hand from RFC 8017, so that it shares no parameter with the broker's signer.
"""

import base64
import functools
import hashlib
import uuid
from dataclasses import dataclass

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa

DIGEST = 32  # SHA-256's length, which Kalshi also asks of the salt


@dataclass(frozen=True)
class ThrowawayKey:
    id: str
    pem: str
    public: rsa.RSAPublicKey | ed25519.Ed25519PublicKey

    @property
    def secrets(self) -> list[str]:
        return [self.id, *(line for line in self.pem.splitlines()[1:-1] if len(line) > 20)]

    def signed(self, message: bytes, signature: str) -> bool:
        try:
            raw = base64.b64decode(signature, validate=True)
            if isinstance(self.public, rsa.RSAPublicKey):
                return _pss_holds(self.public, message, raw)
            self.public.verify(raw, message)
        except ValueError, InvalidSignature:
            return False
        return True


@functools.cache
def throwaway_key(kind="ed25519", owner="us") -> ThrowawayKey:
    """Each is in the form that Kalshi hands out."""
    if kind == "rsa":
        private = rsa.generate_private_key(65537, 2048)
        form = serialization.PrivateFormat.TraditionalOpenSSL
    else:
        private, form = ed25519.Ed25519PrivateKey.generate(), serialization.PrivateFormat.PKCS8
    pem = private.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())
    name = uuid.uuid5(uuid.NAMESPACE_OID, f"simulated {kind} key of {owner}")
    return ThrowawayKey(str(name), pem.decode(), private.public_key())


def _pss_holds(public: rsa.RSAPublicKey, message: bytes, signature: bytes) -> bool:
    numbers, size = public.public_numbers(), public.key_size // 8
    encoded = pow(int.from_bytes(signature), numbers.e, numbers.n).to_bytes(size)
    masked, digest, trailer = encoded[: -DIGEST - 1], encoded[-DIGEST - 1 : -1], encoded[-1]
    mask = b"".join(hashlib.sha256(digest + n.to_bytes(4)).digest() for n in range(size // DIGEST))
    block = bytearray(a ^ b for a, b in zip(masked, mask, strict=False))
    block[0] &= 0x7F
    padding, salt = block[:-DIGEST], block[-DIGEST:]
    expected = hashlib.sha256(bytes(8) + hashlib.sha256(message).digest() + salt).digest()
    return trailer == 0xBC and padding == bytes(len(padding) - 1) + b"\x01" and digest == expected

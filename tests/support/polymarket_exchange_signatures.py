"""Polymarket's three signatures, checked from EIP-712 and ERC-7739 with nothing from its SDK."""

import base64
import hashlib
import hmac

from eth_hash.auto import keccak
from eth_keys.datatypes import Signature

CHAIN = 137
CTF = "0xE111180000d2663C0091e4f400237545B87B996B"
NEG_RISK = "0xe2222d279d744050d28e00520010520000310F59"
PROTOCOL_V2 = "0xe3333700cA9d93003F00f0F71f8515005F6c00Aa"
DEPOSIT_WALLET = 3  # the signature type; 0 is a plain account, 1 a proxy and 2 a safe
ORDER = (
    "Order(uint256 salt,address maker,address signer,uint256 tokenId,uint256 makerAmount,"
    "uint256 takerAmount,uint8 side,uint8 signatureType,uint256 timestamp,bytes32 metadata,"
    "bytes32 builder)"
)
_DOMAIN = "string name,string version,uint256 chainId"
_SESSION_MARK = bytes.fromhex("6492" * 16)


def _word(kind, value) -> bytes:
    if kind == "string":
        return keccak(value.encode())
    if isinstance(value, bytes):
        return value
    return (int(value) if kind.startswith("uint") else int(value, 16)).to_bytes(32)


def _struct(declaration: str, *values) -> bytes:
    fields = declaration.partition("(")[2].partition(")")[0].split(",")
    words = (_word(f.split()[0], value) for f, value in zip(fields, values, strict=True))
    return keccak(keccak(declaration.encode()) + b"".join(words))


def _digest(domain: bytes, message: bytes) -> bytes:
    return keccak(b"\x19\x01" + domain + message)


def _recover(digest: bytes, signature: bytes) -> str:
    parsed = Signature(signature[:64] + bytes([signature[64] - 27]))
    return parsed.recover_public_key_from_msg_hash(digest).to_address()


def login_signer(headers) -> str:
    """Whose key made a request's level 1 signature."""
    message = _struct(
        "ClobAuth(address address,string timestamp,uint256 nonce,string message)",
        headers["poly_address"], headers["poly_timestamp"], headers["poly_nonce"],
        "This message attests that I control the given wallet",
    )  # fmt: skip
    domain = _struct(f"EIP712Domain({_DOMAIN})", "ClobAuthDomain", "1", CHAIN)
    return _recover(_digest(domain, message), bytes.fromhex(headers["poly_signature"][2:]))


def request_signature(secret: str, timestamp: str, method: str, path: str, body: bytes) -> str:
    """What a request's level 2 signature must be."""
    message = f"{timestamp}{method}{path}".encode() + body
    mac = hmac.digest(base64.urlsafe_b64decode(secret), message, hashlib.sha256)
    return base64.urlsafe_b64encode(mac).decode()


def check_order(order: dict, contract: str) -> tuple[str, str | None]:
    """The order's id at this contract, and whose key signed it: None if its wrapping is wrong."""
    domain = _struct(
        f"EIP712Domain({_DOMAIN},address verifyingContract)",
        "Polymarket CTF Exchange", "3" if contract == PROTOCOL_V2 else "2", CHAIN, contract,
    )  # fmt: skip
    fields = order | {"side": ("BUY", "SELL").index(order["side"])}
    contents = _struct(ORDER, *(fields[f.split()[1]] for f in ORDER[6:-1].split(",")))
    digest, signature = _digest(domain, contents), bytes.fromhex(order["signature"][2:])
    order_id = f"0x{digest.hex()}"
    if order["signatureType"] != DEPOSIT_WALLET:
        return order_id, _recover(digest, signature)
    named = None
    if signature.endswith(_SESSION_MARK):
        named, length = f"0x{signature[12:32].hex()}", int.from_bytes(signature[96:128])
        signature = signature[128 : 128 + length]
    nested = _struct(
        f"TypedDataSign(Order contents,{_DOMAIN},address verifyingContract,bytes32 salt){ORDER}",
        contents, "DepositWallet", "1", CHAIN, order["maker"], bytes(32),
    )  # fmt: skip
    signer = _recover(_digest(domain, nested), signature)
    wrapped = signature[65:] == domain + contents + ORDER.encode() + len(ORDER).to_bytes(2)
    return order_id, signer if wrapped and named in (None, signer) else None

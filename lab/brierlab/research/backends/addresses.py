"""Where an ``openai`` recipe's calls go, and which variable's key may go with them."""

import ipaddress
from typing import NamedTuple
from urllib.parse import urlsplit

from brierlab_strategy.recipe import Endpoint

OPENAI = "https://api.openai.com/v1"
OPENROUTER = "https://openrouter.ai/api/v1"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/openai"
VENDOR_KEYS = {
    OPENAI: "OPENAI_API_KEY",
    GEMINI: "GEMINI_API_KEY",
    OPENROUTER: "OPENROUTER_API_KEY",
}


class Address(NamedTuple):
    url: str
    key_name: str | None

    @classmethod
    def of(cls, endpoint: Endpoint) -> Address:
        url = (endpoint.base_url or OPENAI).rstrip("/").removesuffix("/chat/completions")
        return cls(url, endpoint.api_key_env or VENDOR_KEYS.get(url))

    @property
    def is_standard(self) -> bool:
        """A vendor's own URL with its usual variable."""
        return self.url in VENDOR_KEYS and VENDOR_KEYS[self.url] == self.key_name

    @property
    def is_loopback(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

"""The one HTTP helper: limits on rate, time and size, retries, and errors without secrets."""

import functools
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote, quote_plus, urlsplit

# Imported on first use, since offline commands load the venues too, for their fees.
lazy import httpx2
lazy from tenacity import RetryCallState

from brierlab.core.http_limits import Throttle, read_within, total_time
from brierlab.core.secrets import without_secrets
from brierlab.core.version import __version__

# Statuses under 500 that mean "try again": timeout, restarting, rate limit.
TRANSIENT = frozenset({408, 425, 429})
LONGEST_WAIT_SECONDS = 30.0
# Several times the largest page that any service here sends.
MAX_BYTES = 32 * 2**20
MAX_REDIRECTS = 10

_heard: ContextVar[list[httpx2.Response] | None] = ContextVar("heard", default=None)


class Outage(OSError):
    """A service gave no usable answer. ``status`` is None if no reply arrived."""

    def __init__(self, message: str, status: int | None = None, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class Refused(Outage):
    """The service understood and said no (4xx), so asking again will not help."""


class TooLarge(Outage):
    """The reply passed its size limit, as it would again."""


@dataclass(eq=False, repr=False)
class Http:
    """One service at one base URL. Safe to share between threads.

    ``timeout_seconds`` bounds each attempt as a whole, and ``max_bytes`` a decompressed reply.
    Errors name the path but never the query, and ``secrets`` are blanked from quoted replies.
    """

    name: str
    base_url: str
    per_second: float = 10.0
    attempts: int = 3
    timeout_seconds: float = 20.0
    backoff_seconds: float = 1.0
    secrets: Sequence[str] = ()
    max_bytes: int = MAX_BYTES

    def __post_init__(self) -> None:
        self._throttle = Throttle(self.per_second)
        secrets = filter(None, (secret.strip() for secret in self.secrets))
        self._secrets = [form for s in secrets for form in (s, quote(s, ""), quote_plus(s))]

    def get(self, path: str, params: Mapping[str, Any] | None = None) -> Any:
        """The JSON at a path. Parameters that are None are left out; a list repeats its key."""
        return self.json(self.request("GET", path, params=params))

    def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        json: Any = None,
        headers: Mapping[str, str] | None = None,
        retry: bool | None = None,
    ) -> httpx2.Response:
        """A 2xx reply, or Outage. Only GET is retried unless ``retry`` says otherwise."""
        from tenacity import Retrying, retry_if_exception, stop_after_attempt

        retry = method == "GET" if retry is None else retry
        retrying = Retrying(
            stop=stop_after_attempt(self.attempts if retry else 1),
            retry=retry_if_exception(lambda error: type(error) is Outage),
            wait=self._wait,
            reraise=True,
        )
        query = {key: value for key, value in (params or {}).items() if value is not None}
        return retrying(self._send, method, path, query, json, headers)

    def json(self, reply: httpx2.Response) -> Any:
        """A reply's JSON. A maintenance page served with status 200 is an outage too."""
        try:
            return reply.json()
        except ValueError:
            problem = f"{self.name} sent something other than JSON: {self._excerpt(reply.text)}"
        except RecursionError:
            problem = f"{self.name} sent JSON that is nested too deeply to read."
        raise Outage(problem, reply.status_code)

    def download(self, max_bytes: int) -> bytes:
        """The base URL's content, after any redirects, within a size and a total time."""
        reply = self._exchange("GET", self.base_url, self.place(), max_bytes, MAX_REDIRECTS)
        if not reply.is_success:
            raise Outage(f"{self.place()} answered {reply.status_code}.", reply.status_code)
        return reply.content

    def place(self, path: str = "") -> str:
        host = urlsplit(self.base_url).netloc.rpartition("@")[2]
        return self._excerpt(f"{self.name} ({host}{path.partition('?')[0]})")

    def _send(
        self,
        method: str,
        path: str,
        query: dict[str, Any],
        body: Any,
        headers: Mapping[str, str] | None,
    ) -> httpx2.Response:
        self._throttle.wait()
        url, parts = self.base_url.rstrip("/") + path, {"json": body, "headers": headers}
        reply = self._exchange(
            method, url, self.place(path), self.max_bytes, 0, params=query, **parts
        )
        if self.attempts > 1:  # A caller that does its own retrying sets its own pace.
            self._throttle.adapt(too_fast=reply.status_code == 429)
        if (heard := _heard.get()) is not None:
            heard.append(reply)
        if reply.is_success:
            return reply
        status = reply.status_code
        kind = Outage if status >= 500 or status in TRANSIENT else Refused
        message = f"{self.place(path)} answered {status}: {self._excerpt(reply.text)}"
        raise kind(message, status, retry_after(reply))

    def _exchange(
        self, method: str, url: str, place: str, max_bytes: int, redirects: int, **parts: Any
    ) -> httpx2.Response:
        client, seconds = _client(), self.timeout_seconds
        try:
            with total_time(seconds) as extensions:
                request = client.build_request(
                    method, url, timeout=seconds, extensions=extensions, **parts
                )
                # Followed here, because the library would read a redirect's body without limit.
                while (streamed := client.send(request, stream=True)).next_request and redirects:
                    streamed.close()
                    request, redirects = streamed.next_request, redirects - 1
                with closing(streamed):
                    reply = read_within(streamed, max_bytes)
        except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError, UnicodeError) as error:
            # Not chained, and only its kind is told: the original holds the whole URL.
            raise Outage(f"{place} did not answer ({type(error).__name__}).") from None
        if reply is None:
            raise TooLarge(f"{place} sent over {max_bytes:,} bytes.", streamed.status_code)
        return reply

    def _wait(self, state: RetryCallState) -> float:
        error = state.outcome and state.outcome.exception()
        asked = error.retry_after if isinstance(error, Outage) else 0.0
        backoff = self.backoff_seconds * 2.0 ** (state.attempt_number - 1)
        return min(max(asked, backoff), LONGEST_WAIT_SECONDS)

    def _excerpt(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        words = " ".join(without_secrets(text[:10_000]).split())[:300]
        return "".join(letter if letter.isprintable() else "?" for letter in words)


@contextmanager
def replies() -> Iterator[list[httpx2.Response]]:
    """Every reply, good or bad, that this thread receives within the block."""
    heard: list[httpx2.Response] = []
    outer = _heard.get()
    token = _heard.set(heard)
    try:
        yield heard
    finally:
        _heard.reset(token)
        if outer is not None:
            outer += heard


def sent_at(reply: httpx2.Response) -> datetime | None:
    """The server's time by its Date header, plus the time that the reply lay in a cache."""
    from email.utils import parsedate_to_datetime

    age = reply.headers.get("age", "")
    try:
        date = parsedate_to_datetime(reply.headers.get("date", ""))
        date = date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)
        return date + timedelta(seconds=int(age) if age.isdecimal() else 0)
    except ValueError, OverflowError:
        return None


def retry_after(reply: httpx2.Response) -> float:
    """The seconds that a reply asks us to wait, as a number or a date. 0 if it does not say."""
    from email.utils import parsedate_to_datetime

    asked = reply.headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(asked))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(asked).timestamp() - time.time())
    return 0.0


@functools.cache
def _client() -> httpx2.Client:
    """One connection pool for the process, because loading the trust store is slow."""
    # The library logs each URL, query and all, at INFO.
    logging.getLogger("httpx2").addFilter(lambda record: "apiKey=" not in record.getMessage())
    return httpx2.Client(headers={"User-Agent": f"brierlab/{__version__}"})

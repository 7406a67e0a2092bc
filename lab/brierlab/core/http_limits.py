"""What bounds an HTTP request: its turn, its total time and its decoded size."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

lazy import httpx2

_deadline: ContextVar[float] = ContextVar("deadline")


class Throttle:
    """A token bucket that holds one second's requests."""

    def __init__(self, per_second: float) -> None:
        self._per_second = self._fastest = per_second
        self._tokens = max(per_second, 1.0)
        self._filled_at = time.monotonic()
        self._lock = threading.Lock()

    def wait(self) -> None:
        with self._lock:
            now = time.monotonic()
            earned = (now - self._filled_at) * self._per_second
            self._tokens = min(self._tokens + earned, max(self._per_second, 1.0)) - 1.0
            self._filled_at = now
            owed = -self._tokens / self._per_second
        if owed > 0.0:
            time.sleep(owed)

    def adapt(self, too_fast: bool) -> None:
        """Halve the rate when the service objects, and win it back slowly."""
        with self._lock:
            rate = self._per_second * (0.5 if too_fast else 1.01)
            self._per_second = min(max(rate, 1.0), self._fastest)


@contextmanager
def total_time(seconds: float) -> Iterator[dict[str, Any]]:
    """Gives the extensions for a request. Its connection raises TimeoutError after ``seconds``.

    The library's own timeout starts again with each byte, so a trickle would never meet it.
    """
    token = _deadline.set(time.monotonic() + seconds)
    try:
        yield {"trace": _bound_new_connection}
    finally:
        _deadline.reset(token)


def _bound_new_connection(event: str, details: dict[str, Any]) -> None:
    if event.endswith(("connect_tcp.complete", "start_tls.complete")):
        stream = details["return_value"]
        stream.read, stream.write = _in_time(stream.read), _in_time(stream.write)


def _in_time(transfer: Callable[..., Any]) -> Callable[..., Any]:
    def bounded(*data: Any, timeout: float | None = None, **named: Any) -> Any:
        # Connections are pooled, so the deadline is that of whichever request holds this one.
        left = _deadline.get() - time.monotonic()
        if left <= 0.0:
            raise TimeoutError
        return transfer(*data[:1], timeout=left, **named)

    return bounded


def read_within(reply: httpx2.Response, max_bytes: int) -> httpx2.Response | None:
    """A streamed reply, decoded and held whole; or None as soon as it passes ``max_bytes``."""
    chunks, size = [], 0
    for chunk in reply.iter_bytes():  # The library decompresses a megabyte at a time.
        if (size := size + len(chunk)) > max_bytes:
            return None
        chunks.append(chunk)
    headers = [pair for pair in reply.headers.raw if pair[0].lower() != b"content-encoding"]
    return httpx2.Response(
        reply.status_code, headers=headers, content=b"".join(chunks), request=reply.request
    )

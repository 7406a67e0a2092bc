"""Polymarket, Kalshi and Manifold on one loopback port, with hand-made markets.

    with FakeVenues(now=START) as venues:
        venues.configure(workspace)                    # writes config/venues.toml
        rain = venues.add("kalshi", price=0.40, question="Rain tomorrow?", tags=("weather",))
        venues.now += timedelta(hours=1)               # or pass clock=lambda: ...
        venues.move(rain, 0.55)                        # also adds to its price history
        venues.resolve(rain, 1.0)                      # None is void (Manifold); then reopen(rain)
        venues.down.add("kalshi")                      # 503 until discarded
        venues.skew["kalshi"] = timedelta(hours=1)     # its Date header runs ahead; None sends none
        venues.page_size, venues.repeat_pages = 100, True
        venues.route("POST", "/clob/order", lambda request: {"success": True})
        venues.fill()                                  # as many markets as the real venues have
        venues.pace(workspace)                         # and their rate limits, with 429s

The services are under /gamma, /clob, /data, /kalshi and /manifold: see `url`. A handler returns
JSON, a `Reply`, or `HANG_UP` to close the connection unanswered. `requests` lists what arrived.
"""

import contextlib
import json
import re
import threading
import time
import tomllib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import tomli_w

from brierlab.venues.registry import VENUES
from support.venue_market import HANG_UP, Market, Reply
from support.venue_routes import ROUTES

__all__ = ["HANG_UP", "FakeVenues", "Market", "Reply", "Request"]

SERVICES = {"gamma": "polymarket", "clob": "polymarket", "data": "polymarket"}
# Requests a second. Kalshi publishes no limit for reads without a key; this is what users report.
REAL_RATES = {"gamma": 30, "clob": 50, "data": 20, "kalshi": 4, "manifold": 500 / 60}


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, list[str]]
    headers: dict[str, str]  # names in lower case
    body: bytes
    groups: tuple[str, ...] = field(default=())  # what the route's pattern captured

    @property
    def json(self):
        return json.loads(self.body)

    def get(self, name, default=None):
        return self.query.get(name, [default])[0]


class FakeVenues:
    def __init__(self, now=datetime(2026, 8, 1, tzinfo=UTC), clock=None):
        self.now = now
        self.clock = clock or (lambda: self.now)
        self.markets: dict[str, Market] = {}
        self.down: set[str] = set()
        self.skew: dict[str, timedelta | None] = {}
        self.page_size: int | None = None
        self.repeat_pages = False
        self.requests: list[Request] = []
        self.crowd = None
        self.fee_changes: list[
            tuple[str, datetime, str, float]
        ] = []  # series, when, type, multiple
        self.throttled: Counter[str] = Counter()  # the 429s sent, by service
        self._rates: dict[str, float] = {}
        self._full_at: dict[str, float] = {}
        self._lock = threading.Lock()
        self._routes = [
            (method, re.compile(path), lambda request, serve=serve: serve(self, request))
            for method, path, serve in ROUTES
        ]
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.answer = self._answer
        self._server.date = self._date
        self._server.closed = False
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._server.closed = True
        self._server.shutdown()
        self._server.server_close()

    def url(self, service=""):
        return f"http://127.0.0.1:{self._server.server_port}/{service}".rstrip("/")

    def configure(self, workspace, **settings):
        """Point a workspace at this server, without waits."""
        fast = {"per_second": 1e6}
        polymarket = {f"{service}_url": self.url(service) for service in SERVICES}
        config = {
            "backoff_seconds": 0,
            "polymarket": polymarket | fast,
            "kalshi": {"url": self.url("kalshi"), "demo_url": self.url("kalshi-demo"), **fast},
            "manifold": {"url": self.url("manifold"), **fast},
        }
        (workspace.root / "config").mkdir(parents=True, exist_ok=True)
        (workspace.root / "config" / "venues.toml").write_text(tomli_w.dumps(config | settings))

    def route(self, method: str, pattern: str, handler: Callable[[Request], Any]):
        """Serve the paths that match a regular expression, ahead of every earlier route.

        A handler that returns None passes the request on.
        """
        self._routes.insert(0, (method, re.compile(pattern), handler))

    def add(self, venue="polymarket", price=0.4, **fields) -> Market:
        """List a market; ``fields`` are `Market`'s. It is two days old and has a week to run."""
        number, now = len(self.markets) + 1, self.clock()
        # Kalshi marks a game by a date and teams in its event's ticker.
        teams = "".join(chr(65 + int(digit)) for digit in f"{number:04}")
        ticker = f"KX{number}-26AUG01{teams}" if fields.get("starts_at") else f"KX{number}-E"
        ids = {"polymarket": str(1000 + number), "kalshi": f"{ticker}-M"}
        defaults = {
            "id": ids.get(venue, f"m{number}"),
            "question": f"Will simulated thing {number} happen?",
            "created_at": now - timedelta(days=2, milliseconds=number),
            "deadline": now + timedelta(days=7),
            "event": ticker if venue == "kalshi" else str(5000 + number),
        }
        market = Market(venue=venue, price=price, **(defaults | fields))
        market.history = list(fields.get("history", [(market.created_at, price)]))
        self.markets[market.id] = market
        return market

    def tamper(self, pattern: str, reply=lambda body: body, ignoring=()):
        """Have a route ignore some parameters, or pass its JSON through ``reply``."""
        routes = list(self._routes)

        def handler(request):
            query = {name: v for name, v in request.query.items() if name not in ignoring}
            body = _serve(routes, replace(request, query=query))
            return body if isinstance(body, Reply) else reply(body)

        for method in ("GET", "POST"):
            self.route(method, pattern, handler)

    def fill(self, scale=1.0):
        """Put a `Crowd` behind the hand-made markets on Kalshi and Polymarket."""
        from support.venue_crowd import Crowd

        self.crowd = Crowd(self.clock(), scale)

    def pace(self, workspace, speed=1.0, **limits):
        """Answer 429 beyond the real limits, and leave the clients at their default rates.

        ``speed`` multiplies both. ``limits`` replace a service's requests a second.
        """
        self._rates = {service: rate * speed for service, rate in (REAL_RATES | limits).items()}
        self.configure(workspace)
        path = workspace.root / "config" / "venues.toml"
        config = tomllib.loads(path.read_text()) | {"backoff_seconds": 1 / speed}
        for name, venue in VENUES.items():
            config[name]["per_second"] = venue.settings_model().per_second * speed
        path.write_text(tomli_w.dumps(config))

    def find(self, market_id: str, with_history=False) -> Market | None:
        found = self.markets.get(market_id)
        return found or (self.crowd and self.crowd.find(market_id, with_history))

    def named(self, venue: str, ids) -> list[Market]:
        return [m for m in map(self.find, dict.fromkeys(ids)) if m and m.venue == venue]

    def move(self, market: Market, price: float, bids=None, asks=None):
        """Reprice a market. ``bids`` and ``asks``, as (price, shares), replace the made-up book."""
        market.price, market.bids, market.asks = price, bids, asks
        market.history.append((self.clock(), price))

    def resolve(self, market: Market, payout: float | None, at: datetime | None = None):
        market.closed_at, market.resolved, market.payout = at or self.clock(), True, payout

    def halt(self, market: Market):
        """Stop trading without a result."""
        market.closed_at = self.clock()

    def reopen(self, market: Market):
        market.closed_at, market.resolved, market.payout = None, False, None

    def of(self, venue: str) -> list[Market]:
        return [market for market in list(self.markets.values()) if market.venue == venue]

    def page(self, items: list, cursor, limit) -> tuple[list, str | None]:
        start = 0 if self.repeat_pages else int(cursor or 0)
        end = start + min(int(limit), self.page_size or int(limit))
        return items[start:end], str(end) if end < len(items) else None

    def _date(self, request: Request) -> dict[str, str]:
        service = request.path.split("/")[1]
        skew = self.skew.get(SERVICES.get(service, service), timedelta())
        return (
            {}
            if skew is None
            else {"date": formatdate((self.clock() + skew).timestamp(), usegmt=True)}
        )

    def _too_fast(self, service: str) -> bool:
        with self._lock:
            now = time.monotonic()
            full_at = max(self._full_at.get(service, now), now)
            if full_at - now >= 1.0:
                self.throttled[service] += 1
                return True
            self._full_at[service] = full_at + 1 / self._rates[service]
            return False

    def _answer(self, request: Request):
        self.requests.append(request)
        service = request.path.split("/")[1]
        if self.down & {service, SERVICES.get(service)}:
            return Reply(503, {"error": "down"})
        if service in self._rates and self._too_fast(service):
            return Reply(429, {"error": "too many requests"})
        return _serve(self._routes, request)


def _serve(routes, request: Request):
    for method, pattern, handler in routes:
        if method == request.method and (match := pattern.fullmatch(request.path)):
            request.groups = match.groups()
            if (reply := handler(request)) is not None:
                return reply
    return Reply(404, {"error": "not found"})


class _Server(ThreadingHTTPServer):
    request_queue_size = 64  # The default of 5 makes a client's eighth thread wait a second.


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, unquote(url.path), parse_qs(url.query), headers, body)
        reply = HANG_UP if self.server.closed else self.server.answer(request)
        if reply is HANG_UP:
            self.close_connection = True
            return
        status, content, extra = reply if isinstance(reply, Reply) else Reply(200, reply)
        data = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.send_response_only(status)
        usual = {"content-type": "application/json", **self.server.date(request)}
        for name, value in (usual | {k.lower(): v for k, v in (extra or {}).items()}).items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_DELETE = _serve

    def handle(self):
        with contextlib.suppress(ConnectionError):  # tests kill their clients
            super().handle()

    def log_message(self, *_):
        pass

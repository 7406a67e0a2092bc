"""Kalshi's real and demo exchanges on the loopback port, each with its own key and account.

    exchange = KalshiExchange(venues, monkeypatch)     # KalshiDemoExchange for the demo
    broker = exchange.broker(workspace)                # pointed at it
    exchange.skew_seconds = 60                         # its clock runs ahead of this computer's
    exchange.hidden.add("fills")                       # that list lags, until discarded
    exchange.cutoff = venues.now                       # earlier rows move to /historical
    demo.own[market.id] = replace(market, price=0.7)   # or None, if the demo lacks the market

The rest is `support.contract.Exchange`. Signatures carry this computer's time, not the simulated.
"""

import time
from datetime import UTC, datetime
from decimal import Decimal
from email.utils import formatdate

from brierlab_live.real import kalshi
from brierlab_live.real.kalshi import KalshiBroker, KalshiBrokerSettings
from support import venue_kalshi
from support.contract import Received
from support.kalshi_exchange_engine import Account, Rejected, exact
from support.kalshi_exchange_keys import throwaway_key
from support.venue_market import HANG_UP, Reply, iso

TOLERANCE_SECONDS = 10
HEADERS = ("kalshi-access-key", "kalshi-access-timestamp", "kalshi-access-signature")


class KalshiExchange:
    venue, fee_rate = "kalshi", 0.07
    name, root = "real", "/kalshi"

    def __init__(self, venues, monkeypatch, kind="ed25519"):
        self.venues, self._monkeypatch = venues, monkeypatch
        self.key, self.account = throwaway_key(kind, self.name), Account(venues.clock)
        self.received: list[Received] = []
        self.signatures: list[str] = []
        self.hidden: set[str] = set()
        self.skew_seconds, self.cutoff, self._fault = 0.0, datetime(2020, 1, 1, tzinfo=UTC), None
        monkeypatch.setattr(kalshi, "LIST_WAITS_SECONDS", (0.0, 0.0))
        monkeypatch.setenv("KALSHI_API_KEY_ID", self.key.id)
        venues.route("GET", f"{self.root}/historical/cutoff", self._cutoff)
        for method, path, handler in (
            ("GET", "/account/limits", lambda request: {"usage_tier": "basic"}),
            ("GET", "/portfolio/balance", self._balance),
            ("GET", "/(portfolio|historical)/(orders|fills)", self._history),
            ("GET", "/portfolio/positions", self._positions),
            ("GET", "/portfolio/settlements", self._settlements),
            ("POST", "/portfolio/events/orders", self._order),
        ):
            venues.route(method, self.root + path, lambda r, h=handler: self._signed(h, r))

    @property
    def secrets(self):
        return (*self.key.secrets, *self.signatures)

    def settings(self, workspace) -> dict:
        path = workspace.root.parent / f"kalshi-{self.name}.key"
        path.write_text(self.key.pem)
        self._monkeypatch.setenv("KALSHI_PRIVATE_KEY_PATH", str(path))
        return {"enabled": True, "exchange": self.name}

    def broker(self, workspace, attempts=1) -> KalshiBroker:
        self.venues.configure(workspace, attempts=attempts)
        return KalshiBroker(workspace, KalshiBrokerSettings(**self.settings(workspace)))

    def find(self, ticker, with_history=False):
        return self.venues.find(ticker, with_history)

    def cash(self) -> float:
        return float(sum(self.account.balances.values()))

    def held(self, market, side) -> float:
        position = self.account.positions[market.id]
        return float(max(position if side == "yes" else -position, 0))

    def set_rules(self, market, tick, least_shares):
        market.raw["price_ranges"] = [{"start": "0.0000", "end": "1.0000", "step": f"{tick:.4f}"}]
        if least_shares < 1:
            return tick, 0.01
        market.raw["fractional_trading_enabled"] = False
        self.account.whole_contracts.add(market.id)
        return tick, 1.0

    def fail_next_order(self, fault):
        self._fault = fault

    def pay_out(self, market):
        self.account.settle(market)

    def buy_by_hand(self, market, shares, side="bid"):
        """With ``side`` "ask" it sells YES, or buys NO."""
        bid, ask = market.touch()
        order = {
            "side": side,
            "count": f"{shares:.2f}",
            "price": f"{(bid, ask)[side == 'bid']:.4f}",
        }
        terms = {"time_in_force": "fill_or_kill", "self_trade_prevention_type": "maker"}
        return self.account.place(market, order | terms)["order_id"]

    def sell_by_hand(self, market, shares):
        self.buy_by_hand(market, shares, "ask")

    def _signed(self, handler, request):
        now = time.time() + self.skew_seconds
        key_id, stamp, signature = (request.headers.get(name, "") for name in HEADERS)
        self.signatures += filter(None, [signature])
        try:
            if not (key_id and stamp.isdecimal() and signature):
                raise Rejected(401, "token_authentication_failure")
            if abs(int(stamp) / 1000 - now) > TOLERANCE_SECONDS:
                raise Rejected(401, "header_timestamp_expired")
            if key_id != self.key.id:
                raise Rejected(401, "authentication_error", "NOT_FOUND")
            if not self.key.signed(f"{stamp}{request.method}{request.path}".encode(), signature):
                raise Rejected(401, "authentication_error", "INCORRECT_API_KEY_SIGNATURE")
            return handler(request)
        except Rejected as no:
            error = {"code": no.code, "message": no.code.replace("_", " ")}
            error |= {"details": no.details} if no.details else {}
            return Reply(no.status, {"error": error}, {"date": formatdate(now, usegmt=True)})

    def _order(self, request):
        body, (fault, self._fault) = request.json, (self._fault, None)
        is_sale = body.get("reduce_only") is True
        side = "yes" if (body.get("side") == "bid") != is_sale else "no"
        price = Decimal(body["price"]) if "price" in body else None
        limit = None if price is None else float(price if side == "yes" else 1 - price)
        seen = Received(body.get("ticker"), "sell" if is_sale else "buy", side, limit)
        self.received.append(seen)
        if fault == "refused":
            raise Rejected(409, "trading_is_paused")
        if fault == "down":
            raise Rejected(
                500, "internal_server_error", " ".join(map(request.headers.get, HEADERS))
            )
        half = round(Decimal(body["count"]) / 2, 2) if fault == "partial" else None
        cash = sum(self.account.balances.values())
        reply = self.account.place(self.find(body.get("ticker")), body, half)
        seen.shares = float(reply["fill_count"])
        seen.cash = float(sum(self.account.balances.values()) - cash)
        return HANG_UP if fault == "lost" else Reply(201, reply)

    def _balance(self, request):
        total, shards = exact(self.cash()), self.account.balances.items()
        return {
            "balance": int(total * 100), "balance_dollars": f"{total:.4f}",
            "portfolio_value": int(sum(self.account.exposure.values()) * 100),
            "updated_ts": int(self.venues.clock().timestamp()),
            "balance_breakdown": [{"exchange_index": n, "balance": f"{b:.4f}"} for n, b in shards],
        }  # fmt: skip

    def _cutoff(self, request):
        own = dict.fromkeys(("trades_created_ts", "orders_updated_ts"), iso(self.cutoff))
        return venue_kalshi.cutoff(self.venues, request) | own

    def _history(self, request):
        tier, key = request.groups
        return self._page(request, key, getattr(self.account, key), "created_time", tier)

    def _settlements(self, request):
        return self._page(request, "settlements", self.account.settlements, "settled_time")

    def _positions(self, request):
        rows = [
            {"ticker": ticker, "position_fp": f"{count:.2f}"}
            | {"market_exposure_dollars": f"{self.account.exposure[ticker]:.6f}"}
            for ticker, count in self.account.positions.items()
            if count or request.get("count_filter") != "position"
        ]
        return self._page(request, "market_positions", rows) | {"event_positions": []}

    def _page(self, request, key, rows, dated=None, tier="portfolio"):
        """Newest first."""
        if not 1 <= int(limit := request.get("limit", 100)) <= 1000:
            raise Rejected(400, "bad_request", "limit")
        first, last = venue_kalshi.between(request, "min_ts", "max_ts")

        def listed(row):
            at = dated and datetime.fromisoformat(row[dated])
            if at and (at < self.cutoff) != (tier == "historical"):
                return False
            names = (name for name in ("ticker", "order_id") if name in request.query)
            in_time = not at or first < at.timestamp() < last
            return in_time and all(row[name] == request.get(name) for name in names)

        rows = [] if key in self.hidden else [row for row in reversed(rows) if listed(row)]
        rows, cursor = self.venues.page(rows, request.get("cursor"), limit)
        return {key: rows, "cursor": cursor or ""}


class KalshiDemoExchange(KalshiExchange):
    """It lists the real exchange's markets at the same prices, but for those in ``own``."""

    name, root = "demo", "/kalshi-demo"
    crowd = None

    def __init__(self, venues, monkeypatch, kind="ed25519"):
        self.own, self.page = {}, venues.page
        for method, path, serve in venue_kalshi.ROUTES:
            if "cutoff" not in path and "fee_changes" not in path:
                own_path = path.replace("/kalshi", self.root, 1)
                venues.route(method, own_path, lambda request, serve=serve: serve(self, request))
        super().__init__(venues, monkeypatch, kind)

    def find(self, ticker, with_history=False):
        return self.own[ticker] if ticker in self.own else super().find(ticker, with_history)

    def of(self, venue):
        return self.named(venue, [*self.venues.markets, *self.own])

    def named(self, venue, ids):
        return [m for m in map(self.find, dict.fromkeys(ids)) if m and m.venue == venue]

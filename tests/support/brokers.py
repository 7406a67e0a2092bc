"""A Manifold account and a stand-in Pearl Connect, trading the markets of a `FakeVenues`.

    brokers = FakeBrokers(venues)
    brokers.configure(workspace, max_bet_usd=5.0)   # writes config/real.toml, switched on
    monkeypatch.setenv("MANIFOLD_API_KEY", KEY)
    brokers.faults["order"] = "lost"                # once; see FAULTS
    brokers.hooks["preview"] = lambda: ...          # runs once, after that step

The steps are account, history, preview, top-up, return, order, cancel, sweep, redeem, comment,
terms and mech. ``sent`` lists every order that arrived, and ``fills`` what each traded, with a
sale's shares and stake negative: the truth to test against.
Pearl's scripts are one shell script that forwards its arguments to the same loopback port.
"""

import json
import math
import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlsplit

import tomli_w

from support.venue_routes import clob_row
from support.venues import HANG_UP, FakeVenues, Reply

KEY = "simulated-manifold-key-0123456789"
TOKEN = "simulated-pearl-token"
RPC_URL = "https://rpc.example/simulated-rpc-secret"
MECH = "0x" + "ab" * 20
USER = "our-bot"
FAULTS = {
    "down": "nothing happens, and the error quotes every secret that the broker knows",
    "lost": "it happens, and the reply is lost",
    "garbage": "it happens, and the reply is nonsense",
    "timeout": "it happens, and the reply takes `slow_seconds`",
    "late": "the reply is lost, and it happens at the next `catch_up`",
    "refused": "nothing happens, and the broker says so",
    "partial": "half of a limit order fills",
}
SCRIPT = r"""#!/usr/bin/env bash
exec 3<>/dev/tcp/127.0.0.1/PORT
body="${1##*/} ${*:2}|${!MANIFOLD@}"
printf 'POST /pearl/run HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s' "${#body}" "$body" >&3
while read -r line <&3 && [ "$line" != $'\r' ]; do :; done
read -r code <&3 || exit 1
read -r text <&3
if [ "$code" = 0 ]; then echo "$text"; else echo "$text" >&2; fi
exit "$code"
"""


@dataclass
class Fill:
    venue: str
    market_id: str
    at: datetime
    side: str
    stake: float
    fee: float
    shares: float


class Rejected(Exception):
    pass


class FakeBrokers:
    def __init__(self, venues: FakeVenues):
        self.venues = venues
        self.faults, self.hooks, self.steps, self._late = {}, {}, [], []
        self.slow_seconds = 0.0
        self.sent: list[dict] = []
        self.fills: list[Fill] = []
        # Manifold
        self.mana, self.bets, self.comments, self.honours_dry_runs = 1000.0, [], [], True
        self.rows_listed = 0
        # Pearl, whose indexer shows only what `index` last saw
        self.indexed, self.paid = [], defaultdict(float)
        self.health = {"is_healthy": True}
        self.safe_usd, self.deposit_usd = 1000.0, 0.0
        self.safe, self.deposit = defaultdict(float), defaultdict(float)
        self.tick, self.least_shares, self.lacks, self.unredeemable = 0.01, 5, set(), set()
        self.quote_extras, self.leaked_variables = {}, set()
        self.mech_terms = {"payment_type": "NATIVE", "max_delivery_rate": str(10**16)}
        self.mech_answer, self.mech_requests = {"p_yes": 0.7, "p_no": 0.3}, []
        for method, path, handler in (
            ("GET", "/manifold/me", self._me),
            ("GET", "/manifold/(bets|comments)", self._history),
            ("POST", "/manifold/bet", self._bet),
            ("POST", "/manifold/comment", self._comment),
            ("GET", "/clob/book", self._book),
            ("GET", "/signer/healthcheck", lambda request: self.health),
            ("POST", "/signer/mcp/", self._tool),
            ("POST", "/pearl/run", self._script),
        ):
            venues.route(method, path, handler)

    def configure(self, workspace, *, comments=0, mech=None, **limits):
        config = {
            "enabled": True,
            "pearl": {"folder": str(self.install_pearl(workspace))},
            "manifold": {"enabled": True, "max_comments_per_day": comments},
            **limits,
        }
        if mech is not None:
            config["mech"] = {"enabled": True, "address": MECH, "tool": "prediction", **mech}
        (workspace.root / "config").mkdir(exist_ok=True)
        (workspace.root / "config" / "real.toml").write_text(tomli_w.dumps(config))

    def catch_up(self):
        """Let late requests arrive."""
        while self._late:
            try:
                self._late.pop(0)()
            except Rejected:
                continue

    def install_pearl(self, workspace) -> Path:
        folder = workspace.root.parent / "pearl"
        scripts = folder / ".claude/skills/connect-polymarket/scripts"
        python = folder / ".venv/bin/python"
        for path in (scripts, python.parent):
            path.mkdir(parents=True, exist_ok=True)
        for name in ("trade", "funds", "positions", "redeem"):
            (scripts / f"{name}.py").touch()
        python.write_text(SCRIPT.replace("PORT", str(urlsplit(self.venues.url()).port)))
        python.chmod(0o755)
        server = {
            "url": f"{self.venues.url('signer')}/mcp/",
            "headers": {"Authorization": f"Bearer {TOKEN}"},
        }
        (folder / ".mcp.json").write_text(json.dumps({"mcpServers": {"pearl-connect": server}}))
        return folder

    def _step(self, name, act, secret=TOKEN):
        """Do one step under its fault. ``act`` takes whether to fill only half."""
        self.steps.append(name)
        fault = self.faults.pop(name, None)
        if fault == "down":
            return Reply(500, f"Failed for ({secret}) at {RPC_URL}")
        if fault == "refused":
            return Reply(403, {"message": "Not allowed."})
        if fault == "late":
            self._late.append(lambda: act(False))
            return HANG_UP
        try:
            reply = act(fault == "partial")
        except Rejected as error:
            return Reply(400, {"error": str(error)})
        self.hooks.pop(name, lambda: None)()
        if fault == "timeout":
            time.sleep(self.slow_seconds)
        return {"lost": HANG_UP, "garbage": Reply(200, '{"shares": NaN, "id": 7}')}.get(
            fault, reply
        )

    def _as_us(self, request, name, act):
        if request.headers.get("authorization") != f"Key {KEY}":
            return Reply(401, {"message": f"Bad key: {request.headers.get('authorization')}"})
        return self._step(name, act, KEY)

    def _me(self, request):
        return self._as_us(request, "account", lambda _: {"id": USER, "balance": self.mana})

    def _history(self, request):
        if request.get("userId") != USER:
            return None
        rows = self.bets if request.groups[0] == "bets" else self.comments
        wanted, after = request.get("contractId"), int(request.get("afterTime", 0))
        ours = [r for r in rows if wanted in (None, r["contractId"]) and r["createdTime"] > after]
        ours = ours[::-1][: int(request.get("limit", 1000))]
        self.rows_listed += len(ours)
        return self._step("history", lambda _: ours, KEY)

    def _millis(self):
        return round(self.venues.clock().timestamp() * 1000)

    def _bet(self, request):
        body = request.json
        dry = body.get("dryRun", False)
        if not dry:
            market, other = self.venues.markets[body["contractId"]], body["outcome"] == "YES"
            nets = self.on_manifold(market, "no" if other else "yes") > 0.01
            self.sent.append(body := {"market_id": market.id, "nets": nets, **body})
        pretend = dry and self.honours_dry_runs
        step = "preview" if dry else "order"
        return self._as_us(request, step, lambda half: self.bet_on_pool(body, pretend, half))

    def bet_on_pool(self, body, pretend=False, half=False):
        market, yes = self.venues.markets[body["contractId"]], body["outcome"] == "YES"
        if round(body["limitProb"], 2) != body["limitProb"] or body["amount"] < 1:
            raise Rejected("limitProb is in whole points, and the least amount is 1")
        price = market.price if yes else 1 - market.price
        limit = body["limitProb"] if yes else 1 - body["limitProb"]
        ours, other = market.depth * (1 - price), market.depth * price
        room = math.sqrt(ours * other * limit / (1 - limit)) - other
        stake = max(min(body["amount"] / (2 if half else 1), room), 0)
        left = ours * other / (other + stake)
        after = (other + stake) / (other + stake + left)
        bet = {
            "contractId": market.id, "outcome": body["outcome"], "orderAmount": body["amount"],
            "amount": stake, "shares": ours + stake - left if stake else 0,
            "probBefore": market.price, "probAfter": after if yes else 1 - after,
            "isFilled": stake == body["amount"], "isCancelled": False,
        }  # fmt: skip
        if pretend:
            return {**bet, "betId": "dry-run"}
        self.mana -= stake
        made = {"userId": USER, "createdTime": self._millis(), "isApi": True}
        self.bets.append({**bet, "id": f"bet{len(self.bets)}", **made})
        reply, side = {**bet, "betId": self.bets[-1]["id"]}, "no" if yes else "yes"
        # Manifold pays back M$1 for each pair of opposite shares, and lists that as two bets.
        if pairs := min(bet["shares"], self.on_manifold(market, side)):
            self.mana += pairs
            for outcome in ("YES", "NO"):
                row = {"contractId": market.id, "outcome": outcome, "isRedemption": True, **made}
                row |= {"id": f"bet{len(self.bets)}", "shares": -pairs, "amount": -pairs / 2}
                self.bets.append(row)
        if pairs > 0.01:
            self._fill(body, market, side, stake - pairs, 0.0, -pairs)
        else:
            self._fill(body, market, body["outcome"].lower(), stake, 0.0, bet["shares"])
        return reply

    def on_manifold(self, market, side):
        own = (market.id, side.upper())
        return sum(b["shares"] for b in self.bets if (b["contractId"], b.get("outcome")) == own)

    def _book(self, request):
        """Only where a test has set other rules than the usual ones."""
        token = request.get("token_id")
        if (self.tick, self.least_shares) != (0.01, 5) and token[:-1] in self.venues.markets:
            rules = {"tick_size": str(self.tick), "min_order_size": str(self.least_shares)}
            return clob_row(self.venues.markets[token[:-1]], token) | rules
        return None

    def _comment(self, request):
        def post(_):
            self.mana -= 1
            row = {"id": f"ours{len(self.comments)}", "userId": USER, "userName": "Our bot"}
            row["createdTime"] = self._millis()
            self.comments.append(row | request.json)
            self.venues.markets[request.json["contractId"]].comments.append(self.comments[-1])
            return self.comments[-1]

        return self._as_us(request, "comment", post)

    def _fill(self, order, market, side, stake, fee, shares):
        if stake:
            now = self.venues.clock()
            self.fills.append(Fill(market.venue, market.id, now, side, stake, fee, shares))
            order["fill"] = self.fills[-1]

    def _script(self, request):
        command, _, variables = request.body.decode().partition("|")
        self.leaked_variables.update(variables.split())
        _, action, *words = command.split()
        options = {name[2:]: value for name, value in zip(words[::2], words[1::2], strict=True)}
        if action in self.lacks:
            return Reply(200, f"2\nerror: argument command: invalid choice: '{action}'\n")
        if action in ("buy", "sell", "limit"):
            options |= {"market_id": options["token-id"][:-1], "action": action}
            self.sent.append(options)
        step, act = {
            "balances": ("account", lambda _: self._balances()),
            "positions": ("history", lambda _: self._positions(options.get("token-ids", ""))),
            "quote": ("preview", lambda _: self._quote(options["token-id"], float(options["usd"]))),
            "top-up": ("top-up", lambda _: self._top_up(float(options["amount"]))),
            "return-position": ("return", lambda _: self._return(options)),
            "limit": ("order", lambda half: self._limit_order(options, half)),
            "cancel": ("cancel", lambda _: {"canceled": [options["id"]], "not_canceled": {}}),
            "sweep": ("sweep", lambda _: self._sweep()),
            "all": ("redeem", lambda _: self._redeem()),
        }[action]
        reply = self._step(step, act)
        if reply is HANG_UP:
            return Reply(200, "1\nplacement uncertain\n")
        status, body, _ = reply if isinstance(reply, Reply) else Reply(200, reply)
        text = body if isinstance(body, str) else json.dumps(body)
        return Reply(200, f"{int(status != 200)}\n{text}\n")

    def _balances(self):
        return {"safe": {"pusd": self.safe_usd}, "deposit_wallet": {"pusd": self.deposit_usd}}

    def index(self):
        """Let Pearl's indexer catch up with the safe."""
        self.indexed = [
            {
                "token_id": token, "size": size, "avg_price": self.paid[token],
                "title": self.venues.markets[token[:-1]].question,
                "redeemable": bool(self.venues.markets[token[:-1]].resolved),
            }
            for token, size in self.safe.items()
            if size
        ]  # fmt: skip

    def _positions(self, asked):
        held = [
            {"token_id": token, "size": wallet[token], "location": name}
            for name, wallet in (("requested_wallet", self.safe), ("deposit_wallet", self.deposit))
            for token in (asked.split(",") if asked else [*self.deposit])
            if wallet.get(token)
        ]
        return {"positions": self.indexed, "onchain_check": {"held": held}}

    def _terms(self, token, selling=False):
        """The market, side, price and fee for each dollar staked."""
        market = self.venues.markets[token[:-1]]
        (bid, ask), yes = market.touch(), token == market.assets[0]
        if selling:
            bid, ask = ask, bid
        price, rate = ask if yes else round(1 - bid, 6), market.fee_rate
        return market, "yes" if yes else "no", price, (0.05 if rate is None else rate) * (1 - price)

    def _quote(self, token, usd):
        _, _, price, fee = self._terms(token)
        return {
            "fill_price": price, "estimated_shares": usd / price, "estimated_fee_usd": usd * fee,
            "blocked": self.deposit_usd < usd * (1 + fee),
        } | self.quote_extras  # fmt: skip

    def _top_up(self, amount):
        self.safe_usd = round(self.safe_usd - amount, 6)
        self.deposit_usd = round(self.deposit_usd + amount, 6)
        return {"topped_up": amount, "status": 1}

    def _return(self, options):
        token, shares = options["token-id"], float(options["shares"])
        if shares > self.safe[token] + 1e-9:
            raise Rejected("the safe holds fewer")
        self.safe[token] = round(self.safe[token] - shares, 6)
        self.deposit[token] = round(self.deposit[token] + shares, 6)
        return {"returned_shares": shares, "status": 1}

    def _limit_order(self, options, half):
        token, selling = options["token-id"], options["side"] == "sell"
        market, side, price, fee = self._terms(token, selling)
        limit, size = Decimal(options["price"]), Decimal(options["size"])
        if size < self.least_shares or (limit * size < 1 and not selling):
            raise Rejected("under the minimum")
        if size % Decimal("0.01") or limit % Decimal(str(self.tick)):
            raise Rejected("off the tick")
        crosses = price >= float(limit) if selling else price <= float(limit)
        shares = round(crosses * float(size) / (2 if half else 1), 6)
        fee = math.floor(shares * price * fee * 1e5) / 1e5
        shares *= -1 if selling else 1
        if shares * price + fee > self.deposit_usd + 1e-9 or self.deposit[token] + shares < -1e-9:
            raise Rejected("not enough balance")
        self.deposit_usd = round(self.deposit_usd - shares * price - fee, 6)
        self.deposit[token] = round(self.deposit[token] + shares, 6)
        self.paid[token] = self.paid[token] if selling else price
        self._fill(options, market, side, shares * price, fee, shares)
        return {"success": True, "status": "matched" if shares else "live", "orderID": "0x1"}

    def _sweep(self):
        self._top_up(-self.deposit_usd)
        for token in list(self.deposit):
            self.safe[token] += self.deposit.pop(token)
        return {"swept": True}

    def _redeem(self):
        for token in list(self.safe):
            market = self.venues.markets[token[:-1]]
            if market.resolved and token not in self.unredeemable:
                payout = market.payout if token == market.assets[0] else 1 - market.payout
                self.safe_usd = round(self.safe_usd + self.safe.pop(token) * payout, 6)
        return {"redeemed": [], "failed": 0}

    def _tool(self, request):
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            return Reply(401, {"detail": "bad token"})
        call = request.json["params"]

        def answer(_):
            report = self.mech_terms
            if call["name"] == "mech_request":
                self.mech_requests.append(call["arguments"])
                report = {"delivery_results": {"0x1": {"result": json.dumps(self.mech_answer)}}}
            result = {"content": [{"type": "text", "text": json.dumps(report)}], "isError": False}
            return Reply(200, f"event: message\r\ndata: {json.dumps({'result': result})}\r\n\r\n")

        return self._step("mech" if call["name"] == "mech_request" else "terms", answer)

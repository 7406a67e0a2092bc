"""Manifold, for play money: limit orders that expire at once, and comments.

Its route for selling takes no limit, so a sale buys the other side, and each pair pays back M$1.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any

from pydantic import Field

from brierlab.core.clock import from_micros, to_micros
from brierlab.core.display import counted
from brierlab.core.http import Refused
from brierlab.core.secrets import fits_a_header
from brierlab.journal.real import Activity, Intent, Order, Outcome, Purpose
from brierlab.record.real_book import money
from brierlab.venues.registry import venue_settings
from brierlab.workspace import Workspace
from brierlab_live.real.broker import (
    Broker,
    BrokerReply,
    BrokerSettings,
    Preview,
    Stop,
    TooSmall,
    ceiling,
    limit_on_tick,
    refused,
    require_private,
    scrub,
    whole_cents,
)
from brierlab_live.real.halt import halt
from brierlab_strategy.records import Side

KEY_VARIABLE = "MANIFOLD_API_KEY"
LARGEST_MOVE = 0.05
TRIM = 0.75
TICK = 0.01
# A sale aims this far under its shares, since any over would be a position on the other side.
SALE_MARGIN_SHARES, SALE_DRY_RUNS = 0.004, 8
SMALLEST_ORDER_USD = 1.0
# From here up, a twin bought at 0.50 can be sold at any price to 0.90.
SELLABLE_STAKE_USD = 5.0
EXPIRES_MILLISECONDS = 1000
COMMENT_MANA = 1.0
LARGEST_PAGE = {"limit": 1000}
SIDES: dict[str, Side] = {"YES": "yes", "NO": "no"}


class ManifoldBrokerSettings(BrokerSettings):
    enabled: bool = False
    max_comments_per_day: Annotated[int, ceiling(50)] = 0

    def why_off(self) -> str | None:
        return None if self.enabled else "manifold.enabled is false"


class _User(BrokerReply):
    id: str = Field(min_length=1)
    balance: float


class _Row(BrokerReply):
    id: str = Field(min_length=1)


class _Rows(BrokerReply):
    rows: list[dict[str, Any]]


class _Bet(BrokerReply):
    contractId: str
    outcome: str
    amount: float = Field(ge=0)
    shares: float = Field(ge=0)
    probBefore: float
    probAfter: float


class _Listed(_Row):
    """A bet or a comment. A sale's amount and shares are negative."""

    contractId: str
    outcome: str = ""
    createdTime: int | None = None
    amount: float = 0.0
    shares: float = 0.0
    isApi: bool | None = None
    isRedemption: bool | None = None


class ManifoldBroker(Broker):
    name = venue = "manifold"
    settings_model = ManifoldBrokerSettings

    def __init__(self, workspace: Workspace, settings: ManifoldBrokerSettings) -> None:
        super().__init__(workspace, settings)
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not key:
            raise Stop(f"{KEY_VARIABLE} is not set.")
        if not fits_a_header(key):
            raise Stop(f"{KEY_VARIABLE} holds a space or another character that no key has.")
        self._most_comments = settings.max_comments_per_day
        self._headers = {"Authorization": f"Key {key}"}
        venues = venue_settings(workspace)
        require_private(venues.of("manifold").url, "manifold.url")
        self._http = venues.service("manifold", key)

    def cash_usd(self) -> float:
        return self._user().balance

    def health(self) -> str:
        cash, comments = money("manifold", self.cash_usd()), counted(self._most_comments, "comment")
        return f"The key works, with {cash}; at most {comments} a day."

    def checkup(self, largest_stake_usd: float) -> str | None:
        if not SMALLEST_ORDER_USD <= largest_stake_usd < SELLABLE_STAKE_USD:
            return None
        return (
            f"A sale is a bet of at least M$1 on the other side, so at M${largest_stake_usd:g} a "
            f"bet many twins cannot be sold: one bought at 0.50, at no price over "
            f"{1 - 0.5 / largest_stake_usd:.2f}. To follow most sales, raise max_bet_usd, "
            f"max_event_usd and max_daily_usd to {SELLABLE_STAKE_USD:g} or more."
        )

    def preview(self, order: Order) -> Preview:
        order = replace(order, limit_price=limit_on_tick(order, TICK))
        user = self._user().id
        bets = self._listed("/bets", user, {"contractId": order.market_id})
        before = {"user": user, "ids": list(bets)}
        if order.action == "buy":
            return self._preview_purchase(order, before)
        side = (order.market_id, order.side.upper())
        held = sum(bet.shares for bet in bets.values() if (bet.contractId, bet.outcome) == side)
        return self._preview_sale(order, before | {"held": held})

    def send_order(self, intent: Intent) -> Outcome | None:
        assert intent.order is not None
        try:
            reply = self._call("POST", "/bet", json=_body(intent.order, _amount(intent)))
        except Refused as error:
            return _refusal(intent, error)
        bet = _read_bet(intent.order, reply, "Manifold's reply")
        # The rest of a partial fill could still be taken before it expires.
        return _outcome(intent, bet, reply["betId"]) if reply.get("isFilled") is True else None

    def find(self, intent: Intent, settled: bool) -> Outcome | None:
        """The one bet or comment of ours that is new since the intent and has its terms."""
        order = intent.order
        path = "/bets" if order else "/comments"
        rows = self._ours(path, intent.market_id, intent.before["user"])
        new = [row for row in rows if row["id"] not in intent.before["ids"]]
        if order:
            new = [row for row in new if not row.get("isRedemption")]
        if not new:
            return Outcome(id=intent.id, filled=False) if settled else None
        if order is None:
            return _posted(intent, new[0])
        terms = (_side_bought(order), _amount(intent))
        if len(new) > 1 or (new[0].get("outcome"), new[0].get("orderAmount")) != terms:
            raise Stop("The account has other new bets on this market, so ours is not certain.")
        bet = _read_bet(order, new[0], "Manifold's list of bets")
        final = settled or new[0].get("isFilled") is True or new[0].get("isCancelled") is True
        return _outcome(intent, bet, new[0]["id"]) if final else None

    def statement(self, since: datetime | None, held: Sequence[Activity]) -> list[Activity]:
        user = self._user().id
        after = {"afterTime": since and to_micros(since) // 1000 - 1, **LARGEST_PAGE}
        bets, comments = (self._listed(path, user, after) for path in ("/bets", "/comments"))
        # The account's own list leaves out older bets, and those on unlisted markets.
        for market_id in sorted({one.market_id for one in held if one.reference not in bets}):
            bets |= self._listed("/bets", user, {"contractId": market_id})
        return [
            *(
                _activity(row, "order")
                for row in bets.values()
                if row.shares and not row.isRedemption
            ),
            *(_activity(row, "comment") for row in comments.values()),
        ]

    def comments_before(self, market_id: str) -> dict[str, Any]:
        user = self._user().id
        return {
            "user": user,
            "ids": [row["id"] for row in self._ours("/comments", market_id, user)],
        }

    def send_comment(self, intent: Intent) -> Outcome:
        # As plain text, so that nothing in it becomes a link, an image or a mention.
        paragraphs = [
            {"type": "paragraph", "content": [{"type": "text", "text": line}]}
            for line in intent.text.splitlines()
            if line.strip()
        ]
        body = {"contractId": intent.market_id, "content": {"type": "doc", "content": paragraphs}}
        if thread := intent.before["thread"]:
            body["replyToCommentId"] = thread
        try:
            return _posted(intent, self._call("POST", "/comment", json=body))
        except Refused as error:
            return _refusal(intent, error)

    def _preview_purchase(self, order: Order, before: dict[str, Any]) -> Preview:
        """Dry runs, trimmed until all of the stake fills and moves the price under five points."""
        stake = order.stake_usd
        while True:
            bet = self._dry_run(order, stake)
            whole = bet.shares > 0 and bet.amount >= stake - 1e-6
            if whole and abs(bet.probAfter - bet.probBefore) < LARGEST_MOVE:
                return Preview(
                    stake_usd=round(bet.amount, 6), price=bet.amount / bet.shares,
                    limit_price=order.limit_price, shares=bet.shares, fee_usd=0.0, before=before,
                )  # fmt: skip
            if stake <= SMALLEST_ORDER_USD:
                why = "moves the price five points" if whole else "does not fill within the limit"
                raise Stop(f"Even M$1 {why}.")
            stake = max(whole_cents(stake * TRIM), SMALLEST_ORDER_USD)

    def _preview_sale(self, order: Order, before: dict[str, Any]) -> Preview:
        """Dry runs, closing in on the amount that buys just as many shares of the other side."""
        shares = min(order.shares, before["held"])
        amount = round(shares * (1.0 - order.limit_price), 6)
        for tried in range(SALE_DRY_RUNS):
            if amount < SMALLEST_ORDER_USD:
                # After a dry run the amount rests on today's price, which may yet fall.
                raise (Stop if tried else TooSmall)(
                    f"Selling {shares:.2f} shares within the limit takes a bet under Manifold's "
                    "minimum of M$1. Larger stakes avoid this."
                )
            bet = self._dry_run(order, amount)
            if not bet.shares:
                raise Stop(f"The price is now under the limit of {order.limit_price:g}.")
            if bet.shares <= shares and bet.amount >= SMALLEST_ORDER_USD:
                return Preview(
                    stake_usd=0.0, price=1.0 - bet.amount / bet.shares, shares=bet.shares,
                    limit_price=order.limit_price, fee_usd=0.0,
                    before=before | {"amount": round(bet.amount, 6)},
                )  # fmt: skip
            amount = round(bet.amount * min((shares - SALE_MARGIN_SHARES) / bet.shares, 1.0), 6)
        raise Stop("The price kept moving, so no amount was found that sells just these shares.")

    def _dry_run(self, order: Order, amount: float) -> _Bet:
        reply = self._call("POST", "/bet", json={**_body(order, amount), "dryRun": True})
        bet = _read_bet(order, reply, "Manifold's dry run")
        if reply.get("betId") != "dry-run":
            halt("Manifold took a dry run as a real bet.", workspace=self.workspace)
            raise Stop("Manifold took a dry run as a real bet. Check your account.")
        return bet

    def _user(self) -> _User:
        return _User.read(self._call("GET", "/me"), "Manifold's account")

    def _ours(self, path: str, market_id: str, user: str) -> list[dict[str, Any]]:
        rows = self._rows(path, user, {"contractId": market_id})
        return [row for row in rows if row.get("contractId") == market_id]

    def _listed(self, path: str, user: str, params: dict[str, Any]) -> dict[str, _Listed]:
        rows = self._rows(path, user, params)
        return {row["id"]: _Listed.read(row, f"Manifold's {path}") for row in rows}

    def _rows(self, path: str, user: str, params: dict[str, Any]) -> list[dict[str, Any]]:
        reply = self._call("GET", path, params={**params, "userId": user})
        rows = _Rows.read({"rows": reply}, f"Manifold's {path}").rows
        for row in rows:
            _Row.read(row, f"Manifold's {path}")
        return [row for row in rows if row.get("userId") == user]

    def _call(self, method: str, path: str, **parts: Any) -> Any:
        return self._http.json(self._http.request(method, path, headers=self._headers, **parts))


def _activity(row: _Listed, purpose: Purpose) -> Activity:
    comment = purpose == "comment"
    return Activity(
        venue="manifold", market_id=row.contractId, reference=row.id, purpose=purpose,
        shares=row.shares, cost_usd=COMMENT_MANA if comment else round(max(row.amount, 0.0), 6),
        at=None if row.createdTime is None else from_micros(row.createdTime * 1000),
        open=row.shares > 0, by_hand=row.isApi is False, side=SIDES.get(row.outcome),
        proceeds_usd=round(max(-row.amount, 0.0), 6),
    )  # fmt: skip


def _side_bought(order: Order) -> str:
    return "YES" if (order.side == "yes") == (order.action == "buy") else "NO"


def _amount(intent: Intent) -> float:
    assert intent.order is not None
    return float(intent.before.get("amount", intent.order.stake_usd))


def _body(order: Order, amount: float) -> dict[str, Any]:
    limit = order.limit_price if order.side == "yes" else 1.0 - order.limit_price
    return {
        "contractId": order.market_id,
        "outcome": _side_bought(order),
        "amount": amount,
        "limitProb": round(limit, 2),
        "expiresMillisAfter": EXPIRES_MILLISECONDS,
    }


def _read_bet(order: Order, reply: Any, what: str) -> _Bet:
    bet = _Bet.read(reply, what)
    if (bet.contractId, bet.outcome) != (order.market_id, _side_bought(order)):
        raise Stop(f"{what} is for another market or side.")
    return bet


def _outcome(intent: Intent, bet: _Bet, reference: str) -> Outcome:
    outcome = Outcome(id=intent.id, filled=bet.amount > 0, reference=str(reference))
    if "held" not in intent.before:
        return replace(outcome, cost_usd=round(bet.amount, 6), shares=bet.shares)
    # A price that has just moved our way buys more than there is to pair off. The audit finds it.
    pairs = min(bet.shares, intent.before["held"])
    return replace(outcome, shares=pairs, proceeds_usd=round(pairs - bet.amount, 6))


def _refusal(intent: Intent, error: Refused) -> Outcome:
    """Manifold checks before it acts. A redirect comes from something else, and proves nothing."""
    if (error.status or 0) < 400:
        raise error
    return refused(intent, scrub(str(error)))


def _posted(intent: Intent, comment: Any) -> Outcome:
    reference = _Row.read(comment, "Manifold's comment").id
    return Outcome(id=intent.id, filled=True, cost_usd=intent.max_cost_usd, reference=reference)

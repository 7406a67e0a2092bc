"""Polymarket directly, with the user's own key, through its official client.

The venue has no client order id. So an order is signed in its preview, its hash goes into the
intent, and that very order is posted, once. The signature is never stored.
"""

import os
import re
import time
from collections.abc import Sequence
from datetime import datetime
from importlib.util import find_spec
from typing import Self

from pydantic import model_validator
lazy from polymarket import SignedOrder

from brierlab.core.display import usd
from brierlab.core.secrets import keep_secret_value
from brierlab.journal.real import Activity, Intent, Order, Outcome
from brierlab.venues.registry import venue_settings
from brierlab.workspace import Workspace
from brierlab_live.real.broker import (
    Broker,
    BrokerSettings,
    Preview,
    Stop,
    refused,
    require_private,
    scrub,
)
from brierlab_live.real.pearl import USUAL_LEAST_SHARES
from brierlab_live.real.polymarket_fills import SLACK_SHARES, Pending, outcome_of, proves_refusal
from brierlab_strategy.errors import needs_extra

# The SDK is an extra, and takes a second to import.
lazy from brierlab_live.real.polymarket_orders import NOT_APPROVED, prepare
lazy from brierlab_live.real.polymarket_sdk import Account, Login, Rejected, logged_in
lazy from brierlab_live.real.polymarket_statement import statement

KEY_VARIABLE = "POLYMARKET_PRIVATE_KEY"
WINNINGS = "brierlab redeems nothing: claim winnings on polymarket.com."
# A match is confirmed on the chain some seconds later.
CONFIRMATION_WAITS_SECONDS: tuple[float, ...] = (0.0, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0)


class PolymarketBrokerSettings(BrokerSettings):
    enabled: bool = False
    wallet: str = ""

    def why_off(self) -> str | None:
        return None if self.enabled else "polymarket.enabled is false"

    # On the table, since a field's error would quote a key that was pasted here by mistake.
    @model_validator(mode="after")
    def _wallet_is_an_address(self) -> Self:
        if (self.enabled or self.wallet) and not re.fullmatch("0x[0-9a-fA-F]{40}", self.wallet):
            raise ValueError(
                "wallet must be the address on your Polymarket profile: 0x and 40 hex digits"
            )
        return self


class PolymarketBroker(Broker):
    name = venue = "polymarket"
    settings_model = PolymarketBrokerSettings

    def __init__(self, workspace: Workspace, settings: PolymarketBrokerSettings) -> None:
        super().__init__(workspace, settings)
        if find_spec("polymarket") is None:
            raise Stop(needs_extra("Trading on Polymarket", "polymarket"))
        key, urls = _private_key(), venue_settings(workspace).of(self.venue)
        require_private(urls.clob_url, "polymarket.clob_url")
        self._login = Login(urls.clob_url, urls.data_url, settings.wallet.lower(), key)
        self._signed: dict[str, SignedOrder] = {}
        self.account = self._login.wallet[:10]

    @property
    def _account(self) -> Account:
        return logged_in(self._login)

    def cash_usd(self) -> float:
        return self._account.balance().amount

    def health(self) -> str:
        account = self._account
        cash = account.balance()
        if cash.allowed and not any(cash.allowed.values()):
            raise Stop(f"Check polymarket.wallet. {NOT_APPROVED}")
        kind = (
            "It is not the wallet's owner, so it is used as a session key, which cannot withdraw."
        )
        if account.is_owner:
            kind = "It is the owner's key, which can withdraw everything: a session key is safer."
        return f"The key logs in, with {usd(cash.amount)}. {kind} {WINNINGS}"

    def checkup(self, largest_stake_usd: float) -> str | None:
        warnings = []
        if won := sum(row.current_value for row in self._account.positions() if row.redeemable):
            warnings.append(f"{usd(float(won))} is waiting to be claimed.")
        if largest_stake_usd < USUAL_LEAST_SHARES:
            dearest = largest_stake_usd / USUAL_LEAST_SHARES
            warnings.append(
                f"A sale needs {USUAL_LEAST_SHARES:g} shares, so at {usd(largest_stake_usd)} a "
                f"bet, any bought at over {dearest:.2f} is held until it resolves. To follow every "
                "sale, raise max_bet_usd and max_event_usd to 5."
            )
        return " ".join(warnings) or None

    def preview(self, order: Order) -> Preview:
        seen, signed = prepare(self._account, order)
        self._signed = {seen.before["order_hash"]: signed}
        return seen

    def send_order(self, intent: Intent) -> Outcome | None:
        order_id = intent.before["order_hash"]
        if (signed := self._signed.pop(order_id, None)) is None:
            raise Stop("Only the order that was just previewed can be sent, and only once.")
        try:
            reply = self._account.send_signed(signed)
        except Rejected as error:
            if proves_refusal(error.status, error.said):
                return refused(intent, str(error))
            raise
        if not reply.ok and reply.code not in ("unmatched", "unknown"):
            return refused(intent, f"Polymarket said: {scrub(reply.message)}")
        pending = None
        for seconds in CONFIRMATION_WAITS_SECONDS:
            time.sleep(seconds)
            try:
                if reply.ok:
                    return self._look_up(intent, reply.order_id, False, reply.trade_ids)
                return self._look_up(intent, order_id, False)
            except Pending as why:
                pending = why
        raise Stop(str(pending) if reply.ok else f"Polymarket said: {scrub(reply.message)}")

    def find(self, intent: Intent, settled: bool) -> Outcome | None:
        if intent.before["signer"] != self._account.signer:
            raise Stop(
                "Polymarket shows an order only to the key that sent it. Put that key back in "
                f"{KEY_VARIABLE}."
            )
        try:
            outcome = self._look_up(intent, intent.before["order_hash"], settled)
        except Pending:
            if settled:
                raise
            return None
        if not outcome.filled:
            self._require_same_shares(intent)
        return outcome

    def statement(self, since: datetime | None, held: Sequence[Activity]) -> list[Activity]:
        return statement(self._account, self.workspace, held)

    def _require_same_shares(self, intent: Intent) -> None:
        """A second witness that nothing filled, in case the trade is listed under another id."""
        assert intent.order is not None
        change = self._account.balance(intent.order.token_id).amount - intent.before["shares"]
        if (change if intent.order.action == "buy" else -change) > SLACK_SHARES:
            raise Stop(
                f"Polymarket lists no trade for it, but the wallet changed by {change:+.2f} shares."
            )

    def _look_up(
        self, intent: Intent, order_id: str, settled: bool, promised: Sequence[str] = ()
    ) -> Outcome:
        """``promised`` are the trades that the venue's reply named."""
        assert intent.order is not None
        # In this order, so that the trades are no older than the status that calls them complete.
        placed = self._account.order(order_id)
        listed = self._account.trades(intent.order.token_id)
        trades = [one for one in listed if one.taker_order_id.lower() == order_id.lower()]
        if not {one.id for one in trades}.issuperset(promised):
            raise Pending("Polymarket matched it, and has not listed all of its trades yet.")
        return outcome_of(intent, trades, placed, settled or bool(promised))


def _private_key() -> str:
    key = os.environ.get(KEY_VARIABLE, "").strip().removeprefix("0x")
    if not key:
        raise Stop(f"{KEY_VARIABLE} is not set.")
    keep_secret_value(key)
    if not re.fullmatch("[0-9a-fA-F]{64}", key):
        raise Stop(f"{KEY_VARIABLE} is not a private key, which is 0x and 64 hex digits.")
    return f"0x{key}"

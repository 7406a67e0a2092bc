"""Polymarket through Pearl Connect, whose signer holds the key. We only run its scripts.

Funds rest in Pearl's safe and visit its deposit wallet for one trade. What an order did is read
from the chain, never from a script's reply: one can fail after a fill, or succeed before it.
"""

import json
import os
import re
import subprocess
import time
from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from pydantic import Field

from brierlab.core.display import usd
from brierlab.core.http import Http
from brierlab.core.secrets import keep_secret_value
from brierlab.journal.real import Activity, Intent, Order, Outcome
from brierlab.workspace import Workspace
from brierlab_live.real.broker import (
    MICRO,
    BrokerReply,
    BrokerSettings,
    Preview,
    Stop,
    WalletBroker,
    micro_units,
    scrub,
    whole_cents,
)
from brierlab_strategy.rule import fee_per_share

SCRIPTS = ".claude/skills/connect-polymarket/scripts"
SCRIPT_SECONDS = 300.0
LIMIT_ORDER_SECONDS = 240
SMALLEST_LIMIT_SHARES = 5.0
SMALLEST_ORDER_USD = 1.0
HIGHEST_FEE_RATE = 0.07
# A match reaches the chain a few seconds later.
CHAIN_WAITS_SECONDS: tuple[float, ...] = (0.0, 3.0, 5.0, 10.0)


_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL|MNEMONIC", re.IGNORECASE)


class PearlSettings(BrokerSettings):
    folder: str = ""

    def why_off(self) -> str | None:
        return None if self.folder else "pearl.folder is empty"


class _Server(BrokerReply):
    url: str
    headers: dict[str, str]


class _Wallet(BrokerReply):
    pusd: float = Field(ge=0)


class _Balances(BrokerReply):
    safe: _Wallet
    deposit_wallet: _Wallet | None = None


class _Quote(BrokerReply):
    fill_price: float = Field(gt=0, lt=1)
    estimated_shares: float
    estimated_fee_usd: float
    blocked: bool
    token_id: str | None = None
    warning: Any = None


class _Holding(BrokerReply):
    token_id: str
    size: float = Field(ge=0)


class _OnChain(BrokerReply):
    held: list[_Holding]


class _Indexed(BrokerReply):
    token_id: str
    title: str | None = None
    avg_price: float | None = None
    redeemable: bool | None = None


class _Positions(BrokerReply):
    onchain_check: _OnChain


class _Portfolio(_Positions):
    positions: list[_Indexed]


class PearlBroker(WalletBroker):
    name, venue = "pearl", "polymarket"
    settings_model = PearlSettings

    def __init__(self, workspace: Workspace, settings: PearlSettings) -> None:
        super().__init__(workspace, settings)
        self._folder = workspace.root / Path(settings.folder).expanduser()
        path = self._folder / ".mcp.json"
        try:
            entry = json.loads(path.read_bytes())["mcpServers"]["pearl-connect"]
        except OSError, ValueError, LookupError, TypeError, RecursionError:
            raise Stop(f"{path} names no pearl-connect server. Check pearl.folder.") from None
        server = _Server.read(entry, str(path))
        self.headers = {name: value.strip() for name, value in server.headers.items()}
        self._secrets = [value.removeprefix("Bearer ") for value in self.headers.values()]
        for secret in self._secrets:
            keep_secret_value(secret)
        self.signer = Http(
            "Pearl's signer",
            server.url.rstrip("/").removesuffix("/mcp"),
            attempts=1,
            timeout_seconds=SCRIPT_SECONDS,
            secrets=self._secrets,
        )

    def check_signer(self) -> None:
        health = self.signer.get("/healthcheck")
        if not isinstance(health, dict) or health.get("is_healthy") is not True:
            raise Stop("Pearl's signer is not healthy. Start the Connect agent in Pearl.")
        if "rounds" in health:
            raise Stop("Another Pearl agent holds the signer's port. Start Connect instead.")

    def cash_usd(self) -> float:
        self.check_signer()
        return sum(self._balances())

    def health(self) -> str:
        return f"The signer is healthy, with {usd(self.cash_usd())}."

    def preview(self, order: Order) -> Preview:
        if not (order.token_id and order.token_id.isdecimal()):
            raise Stop("The market has no asset id to buy.")
        held, funded = self.held_shares([order.token_id]), self._balances()[1]
        reply = self._run("trade", "quote", token_id=order.token_id, usd=order.stake_usd)
        quote = _Quote.read(reply, "Pearl's quote")
        short = max(micro_units(order.max_cost_usd) - micro_units(funded), 0) / MICRO
        if quote.token_id not in (None, order.token_id):
            raise Stop("Pearl's quote is for another asset.")
        # Until the top-up, every quote is blocked for want of funds.
        if quote.warning or (quote.blocked and not short):
            said = quote.warning or reply.get("blocked_reason") or "blocked"
            raise Stop(f"Pearl's quote warns: {self.scrub(str(said))}")
        return Preview(
            stake_usd=order.stake_usd, price=quote.fill_price, shares=quote.estimated_shares,
            fee_usd=quote.estimated_fee_usd, top_up_usd=short, limit_price=order.limit_price,
            before={"shares": held, "funded_usd": funded},
        )  # fmt: skip

    def send_order(self, intent: Intent) -> Outcome | None:
        order = intent.order
        assert order is not None
        if size := limit_shares(order):
            self._run(
                "trade", "limit", token_id=order.token_id, side="buy", price=order.limit_price,
                size=size, order_type="gtd", expires_in=LIMIT_ORDER_SECONDS,
            )  # fmt: skip
        else:
            self._run(
                "trade", "buy", token_id=order.token_id, usd=order.stake_usd, order_type="fok"
            )
        for seconds in CHAIN_WAITS_SECONDS:
            time.sleep(seconds)
            if outcome := self.find(intent, settled=False):
                return outcome
        return None

    def find(self, intent: Intent, settled: bool) -> Outcome | None:
        order = intent.order
        assert order is not None and order.token_id is not None
        shares = round(self.held_shares([order.token_id]) - intent.before["shares"], 6)
        # The rest of a limit order can fill until it expires.
        if not settled and (shares <= 0 or shares < limit_shares(order)):
            return None
        spent = round(intent.before["funded_usd"] - self._balances()[1], 6)
        if shares > 0 and spent > 0:
            return Outcome(id=intent.id, filled=True, cost_usd=spent, shares=shares)
        if shares == 0 and spent == 0:
            return Outcome(id=intent.id, filled=False)
        raise Stop(
            f"The wallets changed by {shares:+g} shares and {-spent:+g} pUSD, "
            "which this order alone cannot explain."
        )

    def statement(self, since: datetime | None, held: Sequence[Activity]) -> list[Activity]:
        """The indexer lags, so it only suggests which assets to read from the chain."""
        listed = _Portfolio.read(self._run("positions", "positions"), "Pearl's positions")
        indexed = {row.token_id: row for row in listed.positions}
        wanted = {one.reference for one in held}
        wanted |= {holding.token_id for holding in listed.onchain_check.held}
        wanted |= {row.token_id for row in listed.positions if not row.redeemable}
        shares = self._on_chain(filter(str.isdecimal, wanted))
        return [
            _holding(indexed.get(token) or _Indexed(token_id=token), size)
            for token, size in shares.items()
            if size
        ]

    def held_shares(self, token_ids: Iterable[str]) -> float:
        return sum(self._on_chain(token_ids).values())

    def send_top_up(self, amount_usd: float) -> None:
        self._run("funds", "top-up", amount=amount_usd)

    def send_sweep(self) -> None:
        self._run("funds", "sweep")

    def send_redeem(self) -> None:
        self._run("redeem", "all")

    def scrub(self, text: str) -> str:
        return scrub(text, *self._secrets)

    def _on_chain(self, token_ids: Iterable[str]) -> dict[str, float]:
        """The shares of each asset in the safe and the deposit wallet together."""
        shares = dict.fromkeys(sorted(token_ids), 0.0)
        if shares:
            reply = self._run("positions", "positions", token_ids=",".join(shares))
            for holding in _Positions.read(reply, "Pearl's on-chain check").onchain_check.held:
                if holding.token_id in shares:
                    shares[holding.token_id] += holding.size
        return shares

    def _balances(self) -> tuple[float, float]:
        """The pUSD in the safe and in the deposit wallet."""
        balances = _Balances.read(self._run("funds", "balances"), "Pearl's balances")
        if balances.deposit_wallet is None:
            raise Stop("Pearl has no deposit wallet. Run its deposit_wallet.py ensure.")
        return balances.safe.pusd, balances.deposit_wallet.pusd

    def _run(self, script: str, action: str, **options: Any) -> dict[str, Any]:
        python, path = self._folder / ".venv/bin/python", self._folder / SCRIPTS / f"{script}.py"
        for needed in (python, path):
            if not needed.exists():
                raise Stop(f"{needed} is missing. Start Connect, then run its bootstrap_env.sh.")
        command, name = [str(python), str(path), action], f"Pearl's {script}.py {action}"
        for option, value in options.items():
            text = decimal_text(value) if isinstance(value, float) else str(value)
            command += [f"--{option.replace('_', '-')}", text]
        try:
            # In its own session, so that Ctrl-C here does not cut a transfer short.
            done = subprocess.run(
                command, cwd=self._folder, env=pearl_environment(), stdin=subprocess.DEVNULL,
                capture_output=True, text=True, errors="replace", timeout=SCRIPT_SECONDS,
                start_new_session=True,
            )  # fmt: skip
        except subprocess.TimeoutExpired:
            raise Stop(f"{name} did not finish in time.") from None
        if done.returncode:
            said = done.stderr.strip().rpartition("\n")[2] or done.stdout
            raise Stop(f"{name} failed: {self.scrub(said)}")
        if action == "quote" and "WARNING" in done.stderr:
            raise Stop(f"{name} warns: {self.scrub(done.stderr)}")
        try:
            reply = json.loads(done.stdout)
        except ValueError, RecursionError:
            reply = None
        if not isinstance(reply, dict) or "error" in reply:
            raise Stop(f"{name} answered: {self.scrub(done.stdout) or 'nothing'}")
        return reply


def _holding(row: _Indexed, shares: float) -> Activity:
    """At the most that it can have cost: Pearl gives no fee, and no price until it is indexed."""
    price = row.avg_price if row.avg_price and 0 < row.avg_price < 1 else 1.0
    return Activity(
        venue=PearlBroker.venue, market_id="", reference=row.token_id, title=row.title or "",
        shares=round(shares, 6), open=not row.redeemable,
        cost_usd=round(shares * (price + fee_per_share(price, HIGHEST_FEE_RATE)), 6),
    )  # fmt: skip


def limit_shares(order: Order) -> float:
    """The size of a limit order for this stake, or 0 if the venue would take none so small.

    Only Pearl's limit orders carry a price. Its market order is the fallback, and fills whole.
    """
    size = whole_cents(
        micro_units(order.stake_usd) * MICRO // micro_units(order.limit_price) / MICRO
    )
    worth = micro_units(size * order.limit_price)
    return size if size >= SMALLEST_LIMIT_SHARES and worth >= SMALLEST_ORDER_USD * MICRO else 0.0


def pearl_environment() -> dict[str, str]:
    """This process's environment without any secret that is not Pearl's own."""
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith("PEARL_") or not _SECRET_NAME.search(name)
    }


def decimal_text(amount: float) -> str:
    return format(Decimal(micro_units(amount)) / MICRO, "f")

"""What is read from Pearl's scripts, and from Polymarket's book for its tick and minimum."""

from typing import Any

from pydantic import Field

from brierlab_live.real.broker import BrokerReply


class Level(BrokerReply):
    price: float
    size: float


class Book(BrokerReply):
    bids: list[Level]
    tick_size: float = Field(ge=1e-6, lt=1)
    min_order_size: float = Field(ge=0)


class Wallet(BrokerReply):
    pusd: float = Field(ge=0)


class Balances(BrokerReply):
    safe: Wallet
    deposit_wallet: Wallet | None = None


class Quote(BrokerReply):
    fill_price: float = Field(gt=0, lt=1)
    estimated_shares: float
    estimated_fee_usd: float
    blocked: bool
    token_id: str | None = None
    warning: Any = None


class Holding(BrokerReply):
    token_id: str
    size: float = Field(ge=0)
    location: str = ""


class OnChain(BrokerReply):
    held: list[Holding]


class Indexed(BrokerReply):
    token_id: str
    title: str | None = None
    avg_price: float | None = None
    redeemable: bool | None = None


class Positions(BrokerReply):
    onchain_check: OnChain


class Portfolio(Positions):
    positions: list[Indexed]

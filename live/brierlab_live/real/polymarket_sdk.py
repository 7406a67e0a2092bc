"""All that brierlab asks of ``polymarket-client``. It is imported only when the broker is on.

The SDK's ``create`` may deploy a wallet, and its ``place_*`` methods may grant an unlimited
allowance and then post again. Neither is used, and it is given no relayer and no node.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from eth_account.messages import encode_typed_data
from eth_utils.crypto import keccak
from polymarket import (
    ClobTrade,
    OpenOrder,
    OrderResponse,
    Position,
    RedeemActivity,
    SecureClient,
    SignedOrder,
    errors,
)
from polymarket._internal.actions.orders.context import resolve_order_exchange_address
from polymarket._internal.actions.orders.typed_data import build_order_typed_data
from polymarket._internal.actions.orders.types import UnsignedOrder
from polymarket._internal.environment import PRODUCTION_CONFIG, create_environment
from polymarket._internal.protocol import is_v2_position_id
from polymarket.models.types import TokenId

from brierlab.core.secrets import keep_secret_value
from brierlab.venues.books import make_book
from brierlab_live.real.broker import MICRO, Stop, scrub
from brierlab_strategy.records import Book

GEOBLOCKED = "Polymarket takes no such order from where this machine is."

# At DEBUG, the HTTP/2 library logs every header, and one of ours is the passphrase.
for _name in ("hpack.hpack", "hpack.table"):
    logging.getLogger(_name).addFilter(lambda record: False)


class Rejected(Stop):
    """The venue answered with an error. ``said`` is its own text, scrubbed."""

    def __init__(self, status: int, said: str) -> None:
        blocked = status == 403 and "region" in said
        super().__init__(GEOBLOCKED if blocked else f"Polymarket answered {status}: {said}")
        self.status, self.said = status, said


@dataclass(frozen=True)
class Login:
    clob_url: str
    data_url: str
    wallet: str
    key: str

    def __repr__(self) -> str:
        return f"Login({self.wallet})"


class Terms(NamedTuple):
    """One asset's book and rules. Its fee is shares × rate × (p × (1 − p)) ** exponent."""

    book: Book
    tick: float
    least_shares: float
    fee_rate: float
    fee_exponent: float
    contract: str


class Balance(NamedTuple):
    """``allowed`` is how much each contract, by its address in lower case, may move."""

    amount: float
    allowed: dict[str, float]


class Account:
    """One key's view of one wallet. Each method raises Stop, with nothing secret in it."""

    def __init__(self, login: Login) -> None:
        self._login = login
        # Every other host becomes a path that does not exist, so nothing can be transacted.
        urls = (field.name for field in fields(PRODUCTION_CONFIG) if field.name.endswith("_url"))
        hosts: dict[str, Any] = dict.fromkeys(urls, f"{login.clob_url.rstrip('/')}/unused")
        hosts |= {"clob_url": login.clob_url, "data_url": login.data_url}
        environment = create_environment(
            name="brierlab", config=replace(PRODUCTION_CONFIG, **hosts)
        )
        with self._asking():
            self._client = SecureClient._create(
                private_key=login.key, wallet=login.wallet, environment=environment
            )
        for secret in self._client.credentials.model_dump().values():
            keep_secret_value(secret)
        self.signer = self._client.signer.lower()
        self.is_owner = self._client._ctx.signer_type == "OWNER"
        self.expired = False

    def close(self) -> None:
        self._client.close()

    def balance(self, asset: str | None = None) -> Balance:
        """The wallet's shares of an asset, or else its cash."""
        with self._asking():
            if asset is None:
                found = self._client.get_balance_allowance(asset_type="COLLATERAL")
            else:
                found = self._client.get_balance_allowance(
                    asset_type="CONDITIONAL-V2" if is_v2_position_id(asset) else "CONDITIONAL",
                    asset_id=asset,
                )
        allowed = {name.lower(): units / MICRO for name, units in found.allowances.items()}
        return Balance(found.balance / MICRO, allowed)

    def terms(self, asset: str) -> Terms:
        """Read afresh, which also renews what the SDK will sign with."""
        context = self._client._ctx
        with self._asking():
            book = self._client.get_order_book(asset_id=asset)
            market = context.order_metadata.fetch_current_market(context, token_id=TokenId(asset))
        if book.asset_id != asset:
            raise Stop("Polymarket sent the book of another asset.")
        bids, asks = (
            [(float(level.price), float(level.size)) for level in side]
            for side in (book.bids, book.asks)
        )
        contract = resolve_order_exchange_address(
            PRODUCTION_CONFIG, asset_id=asset, neg_risk=market.neg_risk
        )
        return Terms(
            make_book(bids, asks), float(market.tick_size), float(book.min_order_size),
            float(market.fee_info.rate), float(market.fee_info.exponent), contract.lower(),
        )  # fmt: skip

    def sign_purchase(self, asset: str, stake_usd: float, limit: float) -> SignedOrder | None:
        """None if the venue's decimals cannot hold this stake to this limit."""
        with self._asking():
            try:
                return self._client.create_market_order(
                    asset_id=asset, side="BUY", amount=_exact(stake_usd), max_price=_exact(limit),
                    order_type="FAK",
                )  # fmt: skip
            except errors.UserInputError as error:
                if "Cannot preserve max_price" not in str(error):
                    raise
        return None

    def sign_sale(self, asset: str, shares: float, limit: float) -> SignedOrder:
        with self._asking():
            return self._client.create_market_order(
                asset_id=asset, side="SELL", shares=_exact(shares), min_price=_exact(limit),
                order_type="FAK",
            )  # fmt: skip

    def send_signed(self, signed: SignedOrder) -> OrderResponse:
        with self._asking():
            return self._client.post_order(signed)

    def order(self, order_id: str) -> OpenOrder | None:
        """None proves nothing: the venue forgets finished orders, and answers 404 or null."""
        with self._asking():
            try:
                return self._client.get_order(order_id=order_id)
            except errors.UnexpectedResponseError:
                return None
            except errors.RequestRejectedError as error:
                if error.status != 404:
                    raise
        return None

    def trades(self, asset: str | None = None, since: datetime | None = None) -> list[ClobTrade]:
        """Only this key's: an owner does not see a session key's trades, nor the reverse."""
        after = str(int(since.timestamp())) if since else None
        with self._asking():
            pages = self._client.list_account_trades(asset_id=asset, after=after)
            # A trade that arrives between two pages pushes one row onto both.
            return list({(t.id, t.bucket_index): t for t in pages.iter_items()}.values())

    def positions(self) -> list[Position]:
        """The whole wallet's, from an indexer that may lag."""
        with self._asking():
            return list(self._client.list_positions().iter_items())

    def redemptions(self) -> list[RedeemActivity]:
        with self._asking():
            pages = self._client.list_activity(activity_types=["REDEEM"], page_size=1000)
            return [row for row in pages.iter_items() if isinstance(row, RedeemActivity)]

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """Nothing is chained, since the SDK's errors hold whole requests and replies."""
        try:
            yield
        except errors.RequestRejectedError as error:
            self.expired = error.status == 401
            raise Rejected(error.status, scrub(str(error))) from None
        except errors.TransportError as error:
            raise Stop(f"Polymarket did not answer ({type(error.__cause__).__name__}).") from None
        except (errors.PolymarketError, RecursionError) as error:
            raise Stop(f"Polymarket's client stopped: {scrub(str(error))}") from None


_open: dict[Login, Account] = {}


def logged_in(login: Login) -> Account:
    """Kept between orders, since logging in costs two requests and ten connection pools."""
    if login not in _open or _open[login].expired:
        while _open:
            _open.popitem()[1].close()
        _open[login] = Account(login)
    return _open[login]


def order_hash(signed: SignedOrder, contract: str) -> str:
    """The id that the venue will give the order: the EIP-712 hash of its terms alone."""
    terms = {f.name: getattr(signed, f.name) for f in fields(signed)}
    del terms["signature"], terms["post_only"]
    unsigned = UnsignedOrder(
        chain_id=PRODUCTION_CONFIG.chain_id, exchange_address=contract,  # type: ignore[arg-type]
        protocol_version="3" if is_v2_position_id(signed.token_id) else "2", **terms,
    )  # fmt: skip
    data = build_order_typed_data(unsigned)
    # A deposit wallet signs the order inside an envelope, which is no part of its id.
    message = encode_typed_data(
        data["domain"], {"Order": data["types"]["Order"]},
        data["message"].get("contents", data["message"]),
    )  # fmt: skip
    return f"0x{keccak(b'\x19' + message.version + message.header + message.body).hex()}"


def _exact(amount: float) -> Decimal:
    return Decimal(str(amount))

"""A simulated Polymarket account, spoken to by the real SDK. It is a `support.contract.Exchange`.

    exchange = PolymarketExchange(venues, monkeypatch)   # with a session key; see `use_key`
    exchange.settles_as = "MINED"                        # new trades wait there, until...
    exchange.settle("CONFIRMED")                         # ...this, or "FAILED"
    exchange.delays = True                               # new orders wait, until `release`
    exchange.next_reply = Reply(403, {...})              # answers the next order, placing nothing

Like the venue, it shows each key only its own orders and trades, and shows holdings to anyone.
"""

import base64
import hashlib
import time
from collections import defaultdict
from decimal import Decimal

from eth_keys.datatypes import PrivateKey

from support import polymarket_exchange_rows as rows
from support.contract import Received
from support.polymarket_exchange_engine import (
    AMOUNT_DECIMALS,
    MICRO,
    Rejected,
    Rules,
    Terms,
    cash_change,
    enforce,
    match,
)
from support.polymarket_exchange_signatures import (
    CTF,
    DEPOSIT_WALLET,
    NEG_RISK,
    PROTOCOL_V2,
    check_order,
    login_signer,
    request_signature,
)
from support.venue_routes import clob_row, trading
from support.venues import HANG_UP, Reply

NOT_MATCHED = (
    "no orders found to match with FAK order. "
    "FAK orders are partially filled or killed if no match is found."
)
NOT_FILLED = "order couldn't be fully filled. FOK orders are fully filled or killed."


def _made_up(name: str) -> bytes:
    return hashlib.sha256(f"simulated {name}".encode()).digest()


WALLET = f"0x{_made_up('wallet')[:20].hex()}"


class PolymarketExchange:
    venue, fee_rate = "polymarket", 0.05

    def __init__(self, venues, monkeypatch):
        from brierlab_live.real import polymarket

        monkeypatch.setattr(polymarket, "CONFIRMATION_WAITS_SECONDS", (0.0,))
        self.venues, self._monkeypatch = venues, monkeypatch
        self.received, self.orders, self.trades, self.redemptions = [], {}, [], []
        self.balance, self.shares = Decimal(1000), defaultdict(Decimal)
        self.rules = defaultdict(Rules)  # by market id
        self.approved = {CTF, NEG_RISK, PROTOCOL_V2}
        self.settles_as, self.delays, self.next_reply = "CONFIRMED", False, None
        self.secrets, self.signatures = (), []
        self._logins, self._fault, self._delayed, self._unsettled = {}, None, [], []
        self.use_key("session")
        for method, path, handler in (
            ("POST", "/clob/auth/api-key", self._login),
            ("GET", "/clob/auth/derive-api-key", self._login),
            ("GET", "/clob/book", self._book),
            ("GET", r"/clob/markets-by-token/(\d+)", self._condition),
            ("GET", r"/clob/clob-markets/(\w+)", self._market),
            ("GET", "/clob/balance-allowance", self._signed(self._balance)),
            ("POST", "/clob/order", self._signed(self._order)),
            ("GET", r"/clob/data/order/(\w+)", self._signed(self._find_order)),
            ("GET", "/clob/data/trades", self._signed(self._list_trades)),
            ("GET", "/data/v2/positions", self._positions),
            ("GET", "/data/v2/activity", self._activity),
        ):
            venues.route(method, path, handler)

    def use_key(self, name, wallet_of=lambda address: WALLET, signature_type=DEPOSIT_WALLET):
        """Make a throwaway key the one that may trade, and put it in the environment."""
        key = PrivateKey(_made_up(name))
        self.signer, self.signature_type = key.public_key.to_address(), signature_type
        self.wallet = wallet_of(self.signer).lower()
        self.secrets += (key.to_hex()[2:], *self._credentials(self.signer).values())
        self._monkeypatch.setenv("POLYMARKET_PRIVATE_KEY", key.to_hex())

    def settings(self, workspace):
        return {"enabled": True, "wallet": self.wallet}

    def cash(self):
        return float(self.balance)

    def held(self, market, side):
        return float(self.shares[market.assets[side == "no"]])

    def set_rules(self, market, tick, least_shares):
        rules = self.rules[market.id]
        rules.tick = Decimal(min(AMOUNT_DECIMALS, key=lambda one: abs(float(one) - tick)))
        rules.least_shares = Decimal(str(least_shares))
        return float(rules.tick), least_shares

    def fail_next_order(self, fault):
        self._fault = fault

    def pay_out(self, market):
        """Redeem, as the venue does for a wallet that has let it."""
        for asset, price in zip(market.assets, (market.payout, 1 - market.payout), strict=True):
            if shares := self.shares.pop(asset, 0):
                paid = (shares * Decimal(str(price))).quantize(MICRO)
                self.balance += paid
                row = rows.redemption(self.wallet, market, asset, paid, self._now())
                self.redemptions.append(row)

    def buy_by_hand(self, market, shares):
        legs = [(Decimal(str(market.touch()[1])), Decimal(str(shares)))]
        self.balance += self._cash_change(market, True, legs)
        self.shares[market.assets[0]] += legs[0][1]

    def sell_by_hand(self, market, shares):
        legs = [(Decimal(str(market.touch()[0])), Decimal(str(shares)))]
        self.balance += self._cash_change(market, False, legs)
        self.shares[market.assets[0]] -= legs[0][1]

    def settle(self, status):
        while self._unsettled:
            trade, received, shares, cash = self._unsettled.pop(0)
            trade["status"] = f"TRADE_STATUS_{status}"
            if status == "CONFIRMED":
                self.balance += cash
                self.shares[trade["asset_id"]] += shares if trade["side"] == "BUY" else -shares
                received.shares, received.cash = float(shares), float(cash)

    def release(self):
        while self._delayed:
            self._delayed.pop(0)()

    def _now(self):
        return int(self.venues.clock().timestamp())

    def _cash_change(self, market, buying, legs):
        rate = Decimal(str(self._rate(market)))
        return cash_change(buying, legs, rate, self.rules[market.id].fee_exponent)

    def _rate(self, market):
        return self.fee_rate if market.fee_rate is None else market.fee_rate

    @staticmethod
    def _credentials(address):
        return {
            "apiKey": _made_up(f"id {address}").hex()[:32],
            "secret": base64.urlsafe_b64encode(_made_up(f"secret {address}")).decode(),
            # No digits, so that hiding it cannot rest on its looking like a secret.
            "passphrase": "".join(chr(97 + byte % 26) for byte in _made_up(f"phrase {address}")),
        }

    def _login(self, request):
        address = request.headers["poly_address"].lower()
        if login_signer(request.headers) != address or not _recent(request):
            return Reply(401, {"error": "Invalid L1 Request headers"})
        if (address in self._logins) == (request.method == "POST"):
            return Reply(400, {"error": "Could not create api key"})
        return self._logins.setdefault(address, self._credentials(address))

    def _signed(self, handler):
        def serve(request):
            sent = request.headers
            login = self._logins.get(sent.get("poly_address", "").lower())
            path = request.path.removeprefix("/clob")
            if login and _recent(request):
                signature = request_signature(
                    login["secret"], sent["poly_timestamp"], request.method, path, request.body
                )
                shown = [sent[f"poly_{name}"] for name in ("api_key", "passphrase", "signature")]
                if shown == [login["apiKey"], login["passphrase"], signature]:
                    return handler(request, login["apiKey"])
            return Reply(401, {"error": "Unauthorized/Invalid api key"})

        return serve

    def _book(self, request):
        if market := trading(self.venues, asset := request.get("token_id")):
            rules = self.rules[market.id]
            published = {"tick_size": str(rules.tick), "min_order_size": str(rules.least_shares)}
            return clob_row(market, asset) | published | {"neg_risk": rules.neg_risk}
        return None

    def _condition(self, request):
        market = self.venues.find(request.groups[0][:-1])
        return market and {"condition_id": market.condition_id}

    def _market(self, request):
        market = self.venues.find(str(int(request.groups[0], 16)))
        return market and rows.market(market, self.rules[market.id], self._rate(market))

    def _balance(self, request, owner):
        asset, kind = request.get("token_id"), request.get("asset_type")
        is_v2 = asset and Rules().contract(asset) == PROTOCOL_V2
        if kind != ("CONDITIONAL-V2" if is_v2 else "CONDITIONAL" if asset else "COLLATERAL"):
            return Reply(400, {"error": "Invalid asset type"})
        ours = int(request.get("signature_type")) == self.signature_type
        amount = (self.shares[asset] if asset else self.balance) * ours
        allowed = {
            one: str((2**256 - 1) * (one in self.approved)) for one in (CTF, NEG_RISK, PROTOCOL_V2)
        }
        return {"balance": str(int(amount / MICRO)), "allowances": allowed}

    def _order(self, request, owner):
        order, fault, reply = request.json["order"], self._fault, self.next_reply
        self._fault = self.next_reply = None
        asset, terms = order["tokenId"], Terms.of(order)
        market = self.venues.find(asset[:-1])
        side = "yes" if asset == market.assets[0] else "no"
        received = Received(market.id, order["side"].lower(), side, float(terms.limit))
        self.received.append(received)
        self.signatures.append(order["signature"])
        if reply or fault == "refused":
            return reply or Reply(400, {"error": NOT_MATCHED})
        if fault == "down":
            return Reply(500, {"error": f"Failed: {' '.join(self.secrets)} {order['signature']}"})
        try:
            order_id = self._admit(request.json, owner, market, terms)
            reply = self._place(request.json, order_id, market, received, fault == "partial")
        except Rejected as error:
            reply = Reply(400, {"error": str(error)})
        return HANG_UP if fault == "lost" else reply

    def _admit(self, body, owner, market, terms):
        order, rules = body["order"], self.rules[market.id]
        contract = rules.contract(order["tokenId"])
        order_id, signer = check_order(order, contract)
        named = self.wallet if self.signature_type == DEPOSIT_WALLET else self.signer
        parties = (order["maker"].lower(), order["signer"].lower(), order["signatureType"])
        if body["owner"] != owner:
            raise Rejected("the order owner has to be the owner of the API KEY")
        if signer != self.signer or parties != (self.wallet, named, self.signature_type):
            raise Rejected("invalid signature")
        if order_id in self.orders:
            raise Rejected(f"order {order_id} is invalid. Duplicated.")
        if body["orderType"] not in ("FAK", "FOK") or order["expiration"] != "0":
            raise Rejected("this simulation takes no resting orders")
        if market.closed_at:
            raise Rejected("the market is not yet ready to process new orders")
        enforce(terms, rules, order_id)
        funds, needed = self.shares[order["tokenId"]], terms.offered
        if terms.buying:
            funds, needed = (
                self.balance,
                -self._cash_change(market, True, [(terms.price, terms.asked)]),
            )
        if funds < needed or contract not in self.approved:
            raise Rejected("not enough balance / allowance")
        return order_id

    def _place(self, body, order_id, market, received, halved):
        asset, terms = body["order"]["tokenId"], Terms.of(body["order"])
        row = self.orders[order_id] = rows.order(body, order_id, market, terms, self._now())
        reply = {"success": True, "errorMsg": "", "orderID": order_id}

        def execute():
            amount = round(terms.offered / 2, 2) if halved else terms.offered
            legs, left = match(market, asset, terms, amount)
            if not legs or (body["orderType"] == "FOK" and (left or halved)):
                row["status"] = "ORDER_STATUS_CANCELED"
                return None
            trade = rows.trade(row, market, legs, self.settles_as, self._now())
            self.trades.append(trade)
            row["status"], row["size_matched"] = "ORDER_STATUS_MATCHED", trade["size"]
            row["associate_trades"] = [trade["id"]]
            cash = self._cash_change(market, terms.buying, legs)
            self._unsettled.append((trade, received, Decimal(trade["size"]), cash))
            if self.settles_as in ("CONFIRMED", "FAILED"):
                self.settle(self.settles_as)
            worth = str(sum(price * shares for price, shares in legs).quantize(MICRO))
            made, taken = (worth, trade["size"]) if terms.buying else (trade["size"], worth)
            amounts = {"makingAmount": made, "takingAmount": taken}
            return reply | amounts | {"status": "matched", "tradeIDs": [trade["id"]]}

        if self.delays:
            self._delayed.append(execute)
            return reply | {"status": "delayed", "makingAmount": "", "takingAmount": ""}
        if matched := execute():
            return matched
        raise Rejected(NOT_FILLED if body["orderType"] == "FOK" else NOT_MATCHED)

    def _find_order(self, request, owner):
        row = self.orders.get(request.groups[0])
        return row if row and row["owner"] == owner else Reply(404, {"error": "Order not found"})

    def _list_trades(self, request, owner):
        own = [
            trade
            for trade in reversed(self.trades)
            if trade["owner"] == owner
            and request.get("asset_id") in (None, trade["asset_id"])
            and int(trade["match_time"]) > int(request.get("after", 0))
        ]
        page, cursor = self.venues.page(own, request.get("next_cursor"), 100)
        return {"limit": 100, "count": len(page), "data": page, "next_cursor": cursor or "LTE="}

    def _positions(self, request):
        held = [
            rows.position(self.wallet, self.venues.find(asset[:-1]), asset, shares)
            for asset, shares in self.shares.items()
            if shares
        ]
        return self._public(request, held)

    def _activity(self, request):
        return self._public(request, self.redemptions[::-1])

    def _public(self, request, found):
        found = found if request.get("user").lower() == self.wallet else []
        page, cursor = self.venues.page(found, request.get("cursor"), request.get("limit", 100))
        return {"data": page, "pagination": {"has_more": bool(cursor), "next_cursor": cursor}}


def _recent(request):
    """The SDK signs with the machine's clock, whatever time the simulation keeps."""
    return abs(int(request.headers["poly_timestamp"]) - time.time()) < 300

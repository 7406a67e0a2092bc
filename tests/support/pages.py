"""A hand-written paper record, a dashboard over it, and a facilitator: all on loopback."""

import json
import socket
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import tomli_w

from brierlab.journal.paper import (
    Correction,
    RecordedRollout,
    RecordedSnapshot,
    Resolved,
    Tick,
    line,
)
from brierlab.journal.promotion import Promotion
from brierlab.journal.real import Intent, Order, Outcome, Refusal
from brierlab.record.accounts import Account
from brierlab.report.server import dashboard
from brierlab_live.fills import AT_QUOTE
from brierlab_live.positions import Holdings
from brierlab_live.trade import AnsweredSnapshot, RunningGenome, decide_tick, settlement
from brierlab_strategy.genome import raw
from brierlab_strategy.records import Answer, Evidence, Quote, Resolution, Snapshot

NOW = datetime(2026, 3, 1, tzinfo=UTC)
NETWORK, WALLET = "eip155:84532", "0x" + "12" * 20


class Paper:
    """Writes what a tick would, for a champion that takes the council's word."""

    def __init__(self, workspace, name="sage"):
        self.workspace, self.now, self.bets = workspace, NOW, {}
        self.runner = RunningGenome(raw("council").id, "champion", raw("council"))
        genome = self.runner.genome.model_dump(mode="json")
        first = Promotion(
            id=self.runner.id, name=name, at=NOW, genome=genome, recipes={}, basis="first"
        )
        workspace.journal().append("promotion", vars(first))

    def write(self, *records):
        self.now += timedelta(hours=1)
        self.workspace.journal("live").extend(map(line, records), self.now)

    def forecast(self, market, probability, *, memo="", urls=(), stale=False, **fields):
        """At a price of 50¢ with no spread or fee, so a $10 bet wins or loses $10."""
        evidence = tuple(Evidence("web", f"Source {url}", self.now, url=url) for url in urls)
        fields = {"event_id": market, "question": f"Question {market}?", **fields}
        snapshot = Snapshot(
            "polymarket", market, self.now, Quote(0.5, 0.5, 0.5), 0.0, evidence=evidence, **fields
        )
        answer = RecordedRollout(
            forecaster="council", probability=probability, cost_usd=0.25, recorded_at=NOW, memo=memo
        )
        case = AnsweredSnapshot(snapshot, {"council": Answer(probability, 0.25)}, stale=stale)
        made = decide_tick(
            Holdings(Account()), self.runner, [case], self.workspace.limits(), AT_QUOTE
        )
        self.bets[market] = made[1:]
        tick = Tick(mode="full", started_at=self.now, seconds=1.0, champion=self.runner.id)
        self.write(RecordedSnapshot(snapshot=snapshot, rollouts=(answer,)), *made, tick)

    def resolve(self, market, payout):
        news = Resolution("void" if payout is None else "resolved", payout, self.now)
        resolved = Resolved(
            venue="polymarket", market_id=market, status=news.status, payout=payout,
            resolved_at=self.now,
        )  # fmt: skip
        self.write(resolved, *(settlement(bet, news, self.now) for bet in self.bets[market]))

    def correct(self, market):
        bets = tuple(bet.id for bet in self.bets[market])
        self.write(
            Correction(
                venue="polymarket", market_id=market, was_status="resolved", was_payout=0, bets=bets
            )
        )

    def say(self, market, step, text):
        turn = {"venue": "polymarket", "market_id": market, "forecaster": "council"}
        self.workspace.journal("live").append("research", {**turn, "step": step, "text": text})

    def order(self, market, question):
        where = {"venue": "polymarket", "market_id": market}
        order = Order(
            **where, paper_id="p", genome="g", category="other", event_id=market, question=question,
            side="yes", token_id=None, stake_usd=1.0, limit_price=0.55, paper_price=0.5,
            fee_rate=0.0, volume_usd=None,
        )  # fmt: skip
        intent = Intent(**where, id=market, purpose="order", max_cost_usd=1.0, order=order)
        filled = Outcome(id=market, filled=True, cost_usd=1.0, shares=1.9)
        self.workspace.journal("real").extend([("intent", vars(intent)), ("outcome", vars(filled))])

    def refuse(self, market, reason):
        refusal = Refusal(
            venue="polymarket",
            market_id=market,
            at=NOW,
            purpose="order",
            question="",
            reason=reason,
        )
        self.workspace.journal("real").append("refusal", vars(refusal))


def sell(workspace, url, **sale):
    sale = {"enabled": True, "facilitator_url": url, "pay_to": WALLET, **sale}
    (workspace.root / "config").mkdir(exist_ok=True)
    text = tomli_w.dumps({"sale": {"prices_usd": {"politics": 0.25, "other": 0.1}, **sale}})
    (workspace.root / "config/serve.toml").write_text(text)


@contextmanager
def served(workspace):
    server = dashboard(workspace)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        while thread.is_alive() and not server.started:
            time.sleep(0.01)
        try:
            with httpx2.Client(base_url=url, trust_env=False, timeout=60) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


class _Facilitator(BaseHTTPRequestHandler):
    """Checks the EIP-3009 signature as a real one would, and settles each nonce once."""

    def do_GET(self):
        kind = {"x402Version": 2, "scheme": "exact", "network": NETWORK}
        self.answer({"kinds": [kind], "extensions": [], "signers": {}})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        payment, asked = body["paymentPayload"]["payload"], body["paymentRequirements"]
        order, settled = payment["authorization"], self.server.settled
        if self.path == "/verify":
            valid = _signer(payment, asked) == order["from"] and order["value"] == asked["amount"]
            self.answer({"isValid": valid, "invalidReason": None if valid else "invalid_signature"})
        else:
            fresh = order["nonce"] not in settled
            settled[order["nonce"]] = (order["to"], int(order["value"]))
            self.answer({"success": fresh, "transaction": "0x" + "ab" * 32, "network": NETWORK})

    def answer(self, data):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(data).encode())

    def log_message(self, *_):
        pass


def _signer(payment, asked):
    from eth_account import Account
    from eth_account.messages import encode_typed_data

    fields = {"from": "address", "to": "address", "value": "uint256", "validAfter": "uint256",
              "validBefore": "uint256", "nonce": "bytes32"}  # fmt: skip
    domain = {"chainId": 84532, "verifyingContract": asked["asset"]}
    domain |= {key: asked["extra"][key] for key in ("name", "version")}
    types = {"TransferWithAuthorization": [{"name": n, "type": t} for n, t in fields.items()]}
    message = encode_typed_data(domain, types, payment["authorization"])
    return Account.recover_message(message, signature=payment["signature"])


@contextmanager
def facilitator():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Facilitator) as server:
        server.settled, server.url = {}, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

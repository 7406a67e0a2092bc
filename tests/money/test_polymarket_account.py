"""The key, the wallet's record, and all that the SDK could do unasked."""

import logging
import subprocess
import sys
from dataclasses import fields

import pytest

pytest.importorskip("polymarket")

import hpack
from polymarket._internal import wallet
from polymarket._internal.environment import PRODUCTION_CONFIG, get_environment_config

from brierlab.core.clock import wall_clock
from brierlab.core.http import Http, Outage
from brierlab.core.secrets import environment_without_secrets
from brierlab.journal.real import Activity
from brierlab_live.real import polymarket
from brierlab_live.real.broker import Stop
from brierlab_live.real.config import real_config
from brierlab_live.real.pearl_connect import pearl_environment
from brierlab_strategy.errors import InputError
from support.polymarket_desk import Desk
from support.venue_schemas import SPECS, Spec
from support.venues import Reply


@pytest.fixture
def desk(workspace, venues, monkeypatch):
    return Desk(workspace, venues, monkeypatch)


def test_each_kind_of_key_trades_and_is_named(desk):
    def derived(derive):
        return lambda address: derive(address, PRODUCTION_CONFIG.wallet_derivation)

    market = desk.venues.add(price=0.4)
    assert "session key, which cannot withdraw" in desk.broker.health()
    for signature_type, wallet_of in enumerate(
        (
            str,
            derived(wallet.derive_proxy_wallet_address),
            derived(wallet.derive_safe_wallet_address),
            derived(wallet.derive_beacon_deposit_wallet_address),
        )
    ):
        desk.exchange.use_key("owner", wallet_of, signature_type)
        desk.broker = desk.open()
        assert "owner's key, which can withdraw" in desk.broker.health()
        assert desk.trade(market).filled
    assert not [request for request in desk.venues.requests if "unused" in request.path]


def test_looking_sends_nothing_and_a_missing_approval_is_never_granted(desk):
    market, exchange = desk.venues.add(price=0.4), desk.exchange
    assert not desk.venues.requests
    desk.broker.health()
    desk.broker.statement(None, [])
    intent = desk.intend(market)
    exchange.approved.clear()
    assert "not enough balance / allowance" in desk.broker.send_order(intent).reason
    for look in (desk.broker.health, lambda: desk.intend(market)):
        with pytest.raises(Stop, match="brierlab approves nothing"):
            look()
    writes = [r.path for r in desk.venues.requests if r.method != "GET" or "unused" in r.path]
    assert writes == ["/clob/auth/api-key", "/clob/order"]
    config = get_environment_config(desk.broker._account._client.environment)
    urls = [value for f in fields(config) if "://" in (value := str(getattr(config, f.name)))]
    assert len(urls) > 10 and all(url.startswith(desk.venues.url() + "/") for url in urls)


def test_the_statement_has_the_whole_wallet_whatever_the_key_or_the_indexer(desk):
    venues, exchange = desk.venues, desk.exchange
    venues.now = wall_clock()
    ours, theirs = venues.add(price=0.39), venues.add(price=0.2)
    desk.trade(ours, stake_usd=4.0)
    exchange.buy_by_hand(theirs, 7)
    held = [Activity(venue="polymarket", market_id=ours.id, reference=ours.assets[0], shares=10)]

    def shown(held=held):
        lines = desk.open().statement(None, held)
        return [(one.market_id, one.shares, one.open, one.proceeds_usd) for one in lines]

    indexed = []
    venues.tamper("/data/v2/positions", lambda body: body if indexed else body | {"data": []})
    assert shown([]) == [("", 10, True, 0)]
    assert 4.12 <= desk.broker.statement(None, [])[0].cost_usd < 4.2
    indexed.append(True)
    exchange.use_key("next session")
    assert shown() == [(ours.id, 10, True, 0), ("", 7, True, 0)]
    venues.resolve(ours, 1.0)
    venues.resolve(theirs, 0.0)
    assert shown() == [(ours.id, 10, False, 0)]
    assert desk.open().checkup(5.0) == "$10.00 is waiting to be claimed."
    exchange.pay_out(ours)
    assert "bought at over 0.20 is held" in desk.open().checkup(1.0)
    assert shown() == [(ours.id, 0, False, 10)]


def test_no_secret_or_signature_is_said_or_logged(desk, caplog):
    caplog.set_level(logging.DEBUG)
    exchange, market, said = desk.exchange, desk.venues.add(price=0.4), []
    exchange.fail_next_order("down")
    with pytest.raises(Stop, match="answered 500") as error:
        desk.trade(market)
    assert error.value.__suppress_context__
    for secret in exchange.secrets:
        exchange.next_reply = Reply(400, {"error": f"Bad ({secret[:16]}) ({secret})"})
        said.append(desk.trade(market).reason)
    # The real venue is reached over HTTP/2, which loopback is not.
    hpack.Encoder().encode({"poly_passphrase": exchange.secrets[-1]})
    everything = repr([said, error.value, desk.intents, desk.broker._login, caplog.text])
    pieces = [one[:16] for one in exchange.secrets] + [one[270:300] for one in exchange.signatures]
    assert not [piece for piece in pieces if piece in everything]


def test_no_child_process_is_given_the_key(desk):
    for environment in (pearl_environment(), environment_without_secrets()):
        assert "PATH" in environment and desk.exchange.secrets[0] not in str(environment)


def test_a_login_that_has_lapsed_is_made_again(desk):
    assert desk.broker.cash_usd() == 1000
    desk.exchange._logins.clear()
    with pytest.raises(Stop, match="401"):
        desk.broker.cash_usd()
    assert desk.broker.cash_usd() == 1000


def test_bad_setup_is_named_without_quoting_a_key(desk, workspace, monkeypatch):
    key = desk.exchange.secrets[0]
    (workspace.root / "config/real.toml").write_text(f'[polymarket]\nwallet = "0x{key}"')
    with pytest.raises(InputError, match="wallet must be the address") as error:
        real_config(workspace)
    assert key not in str(error.value)
    desk.venues.configure(workspace, polymarket={"clob_url": "http://plain.invalid:80"})
    with pytest.raises(Stop, match="not https"):
        desk.open()
    for value, words in (("", "is not set"), (f"{key}z", "is not a private key")):
        monkeypatch.setenv("POLYMARKET_PRIVATE_KEY", value)
        with pytest.raises(Stop, match=f"^POLYMARKET_PRIVATE_KEY {words}"):
            desk.open()
    monkeypatch.setattr(polymarket, "find_spec", lambda name: None)
    with pytest.raises(Stop, match=r"install '\.\[polymarket\]'"):
        desk.open()
    assert not desk.venues.requests


def test_the_sdk_is_not_imported_while_the_broker_is_off():
    program = (
        "import sys, brierlab_live.real.config as config; config.real_config_model()();"
        "print({'polymarket', 'eth_account'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_nested_json_is_an_outage_even_if_a_signing_library_lifts_the_recursion_limit(venues):
    venues.route("GET", "/x", lambda request: Reply(200, "[" * 2_000_000))
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(10_000_000)
    try:
        with pytest.raises(Outage, match="nested too deeply"):
            Http("x", venues.url()).get("/x")
    finally:
        sys.setrecursionlimit(usual)


def test_the_simulated_exchange_keeps_to_the_published_schema(desk, shared_data):
    spec, replies = Spec(shared_data / "venues" / SPECS["clob"]), []
    desk.venues.tamper("/clob/(order|data/.*)", lambda body: replies.append(body) or body)
    desk.trade(desk.venues.add(price=0.4))
    requests = desk.venues.requests[-3:]
    for request, reply in zip(requests, replies, strict=True):
        _, operation = spec.operation(request.method, request.path.removeprefix("/clob"))
        assert not spec.reply_faults(operation, reply)

"""Kalshi's key: reading it, signing with it, where that may go, and where it may not show."""

import base64
import logging
import subprocess
import sys
import time

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric import ec, padding

from brierlab.core import secrets
from brierlab.venues.kalshi import KalshiSettings
from brierlab_live.alerts import delivery
from brierlab_live.real.broker import Stop
from brierlab_live.real.config import real_config_model
from brierlab_live.real.doctor import doctor
from brierlab_live.real.kalshi import KalshiBroker
from brierlab_live.real.kalshi_api import exchange_url
from brierlab_live.real.kalshi_key import FILE_VARIABLE, ID_VARIABLE, read_key
from brierlab_live.real.pearl_connect import pearl_environment
from support.kalshi_exchange import KalshiDemoExchange, KalshiExchange
from support.kalshi_exchange_keys import throwaway_key
from support.venues import Reply


@pytest.fixture
def exchange(venues, monkeypatch):
    return KalshiExchange(venues, monkeypatch)


@pytest.mark.parametrize("kind", ["rsa", "ed25519"])
def test_either_kind_of_key_signs(venues, workspace, monkeypatch, kind):
    health = KalshiExchange(venues, monkeypatch, kind).broker(workspace).health()
    assert health == "The key works on Kalshi, with $1,000.00 of real money."
    assert venues.requests[0].path == "/kalshi/account/limits"


def test_the_exchange_takes_only_the_published_kind_of_rsa_signature():
    key = throwaway_key("rsa")
    private, mask = (
        forms.load_pem_private_key(key.pem.encode(), None),
        padding.MGF1(hashes.SHA256()),
    )
    schemes = [padding.PSS(mask, 32), padding.PSS(mask, 20), padding.PKCS1v15()]
    made = [base64.b64encode(private.sign(b"a", one, hashes.SHA256())).decode() for one in schemes]
    assert [key.signed(b"a", signature) for signature in made] == [True, False, False]
    assert not key.signed(b"b", made[0])


def wrong_keys():
    ours, pem = throwaway_key(), forms.Encoding.PEM
    private = forms.load_pem_private_key(ours.pem.encode(), None)
    locked = forms.BestAvailableEncryption(b"simulated")
    curve = ec.generate_private_key(ec.SECP256R1())
    return {
        "no whole private key": ours.pem[:60].encode(),
        "in PEM form": b"\xff\x00" * 50_000,
        "a public key": ours.public.public_bytes(pem, forms.PublicFormat.SubjectPublicKeyInfo),
        "password": private.private_bytes(pem, forms.PrivateFormat.PKCS8, locked),
        "neither RSA": curve.private_bytes(pem, forms.PrivateFormat.PKCS8, forms.NoEncryption()),
    }


def test_a_wrong_key_file_is_named_for_what_it_is(monkeypatch, tmp_path):
    monkeypatch.setenv(ID_VARIABLE, throwaway_key().id)
    monkeypatch.setenv(FILE_VARIABLE, str(tmp_path / "key"))
    for words, content in wrong_keys().items():
        (tmp_path / "key").write_bytes(content)
        with pytest.raises(Stop, match=f"^The file that {FILE_VARIABLE} names [\\w ]*{words}"):
            read_key()


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        (ID_VARIABLE, " ", "is not set"),
        (ID_VARIABLE, "{pem}", "is not a key's id"),
        (FILE_VARIABLE, "", "is not set"),
        (FILE_VARIABLE, "{pem}", "holds a key"),
        (FILE_VARIABLE, "{folder}/{body}", "No such file"),
        (FILE_VARIABLE, "{folder}", "Is a directory"),
        (FILE_VARIABLE, "~simulated-nobody/key", "no such home"),
    ],
)
def test_a_wrong_variable_is_never_quoted(exchange, workspace, monkeypatch, variable, value, words):
    exchange.settings(workspace)
    body = exchange.key.secrets[1]
    value = value.format(pem=exchange.key.pem, body=body, folder=workspace.root)
    monkeypatch.setenv(variable, value)
    with pytest.raises(Stop, match=f"{variable}.*{words}") as stopped:
        read_key()
    assert body[-20:] not in str(stopped.value) and stopped.value.__context__ is None


def test_without_the_extra_it_says_how_to_install_it(exchange, workspace, monkeypatch):
    exchange.key = throwaway_key(owner="someone without the extra")
    monkeypatch.setitem(sys.modules, "cryptography.exceptions", None)
    with pytest.raises(Stop, match=r"install '\.\[kalshi\]'"):
        exchange.broker(workspace)


def test_nothing_loads_cryptography_until_the_broker_is_on():
    code = "import sys, brierlab_live.real.twin; sys.exit('cryptography' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_it_is_off_and_on_the_demo_exchange_until_told_otherwise():
    settings, urls = real_config_model()().of(KalshiBroker), KalshiSettings()
    assert settings.why_off()
    demo = exchange_url(urls, settings.exchange)
    assert demo == "https://external-api.demo.kalshi.co/trade-api/v2"
    assert exchange_url(urls, "real") == "https://external-api.kalshi.com/trade-api/v2"


@pytest.mark.parametrize(
    ("name", "urls", "words"),
    [
        ("real", {"url": "http://exchange.example:80/v2"}, "not https"),
        ("real", {"url": "http://127.0.0.1:1@exchange.example:80"}, "not https"),
        ("real", {"url": KalshiSettings().demo_url}, "not Kalshi's real"),
        ("demo", {"demo_url": KalshiSettings().url}, "not Kalshi's demo"),
        ("demo", {"demo_url": "https://demo.kalshi.co.example:443"}, "not Kalshi's demo"),
        ("demo", {"demo_url": "http://[::1]:1/", "url": "http://[::1]:1"}, "not Kalshi's demo"),
    ],
)
def test_an_address_that_is_unsafe_or_the_other_exchanges_is_refused(name, urls, words):
    with pytest.raises(Stop, match=words):
        exchange_url(KalshiSettings(**urls), name)


def test_no_redirect_is_followed(exchange, venues, workspace):
    venues.route("GET", "/kalshi/.*", lambda _: Reply(307, "", {"location": venues.url("moved")}))
    with pytest.raises(Stop, match="No redirect is followed"):
        exchange.broker(workspace).health()
    assert [request.path for request in venues.requests] == ["/kalshi/account/limits"]


@pytest.mark.parametrize(("skew", "words"), [(120, r"1\d\d seconds slow"), (-3630, "3,6.* fast")])
def test_a_wrong_clock_is_named(exchange, workspace, skew, words):
    exchange.skew_seconds = skew
    with pytest.raises(Stop, match=f"401.*this computer's clock, which is {words}"):
        exchange.broker(workspace).health()


def test_a_real_key_on_the_demo_exchange_is_not_blamed_on_the_clock(venues, workspace, monkeypatch):
    demo = KalshiDemoExchange(venues, monkeypatch)
    broker, demo.key = demo.broker(workspace), throwaway_key()
    with pytest.raises(Stop, match="made on the demo exchange") as stopped:
        broker.health()
    assert "clock" not in str(stopped.value)


def test_a_read_that_is_tried_again_is_signed_again(exchange, venues, workspace, monkeypatch):
    def stall(request):
        if len(venues.requests) == 1:
            exchange.skew_seconds, now = 60, time.time_ns
            monkeypatch.setattr(time, "time_ns", lambda: now() + 60 * 10**9)
            return Reply(503, "")
        return None

    venues.route("GET", "/kalshi/portfolio/balance", stall)
    assert exchange.broker(workspace, attempts=2).cash_usd() == 1000


@pytest.mark.parametrize("shape", ["{}", '{{"error": "{}"}}', '{{"error": {{"details": "{}"}}}}'])
def test_a_reply_that_quotes_the_key_reaches_nothing(trader, exchange, caplog, shape):
    def echo(request):
        heard = [request.headers[f"kalshi-access-{name}"] for name in ("key", "signature")]
        exchange.signatures.append(heard[1])
        return Reply(status, shape.format(" ".join([*heard, *exchange.key.secrets])))

    caplog.set_level(logging.DEBUG)
    trader.write(
        "config/real.toml", {"enabled": True, "kalshi": exchange.settings(trader.workspace)}
    )
    trader.venues.route("GET", "/kalshi/account/limits", echo)
    said = []
    for status in (200, 400, 500):  # noqa: B007
        said.append(repr(doctor(workspace=trader.workspace)))
    everything = "\n".join([*said, caplog.text])
    assert "answered 500" in everything
    assert not [secret for secret in exchange.secrets if secret[-16:] in everything]


@pytest.mark.parametrize("kind", ["rsa", "ed25519"])
def test_a_key_is_hidden_once_read_or_if_pasted_into_any_variable(monkeypatch, tmp_path, kind):
    def shown(key):
        quotes = (key.pem, repr(key.pem), "".join(key.pem.split()), key.id)
        text = " ".join(
            hide(q) for q in quotes for hide in (secrets.without_secrets, secrets.storable)
        )
        return [secret for secret in key.secrets if secret in text]

    monkeypatch.setattr(secrets, "_values", set())
    key = throwaway_key(kind)
    assert shown(key) == key.secrets
    monkeypatch.setenv(ID_VARIABLE, key.id)
    monkeypatch.setenv(FILE_VARIABLE, key.pem.replace("\n", "\\n"))
    assert not shown(key)
    (tmp_path / "key").write_text(f"{key.pem}\n{tmp_path}")
    monkeypatch.setenv(FILE_VARIABLE, str(tmp_path / "key"))
    read_key()
    assert not shown(key) and secrets.without_secrets(str(tmp_path)) == str(tmp_path)


def test_no_child_process_is_told_of_the_key(exchange, workspace, monkeypatch, tmp_path):
    exchange.settings(workspace)
    assert not [name for name in pearl_environment() if "KALSHI" in name]
    monkeypatch.setenv("KALSHI_PEM", exchange.key.pem)
    courier = tmp_path / "courier.py"
    courier.write_text("import os; print(*(n for n in os.environ if 'KALSHI' in n or n == 'PATH'))")
    monkeypatch.setattr(delivery.courier, "__file__", str(courier))
    assert delivery._run({}) == (1, None)

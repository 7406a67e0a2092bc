import threading

import pytest

from brierlab import InputError
from brierlab.core.checkpoint import checkpoint_path, stamped
from brierlab.core.vouched import vouched
from brierlab.gates.real_money import Gate, gate_status
from brierlab.report.site import Site
from brierlab.workspace import Workspace, bundled
from brierlab_live.real.config import real_config, real_config_model
from brierlab_live.real.doctor import doctor
from brierlab_live.real.halt import halt, resume
from brierlab_live.real.mode import real_mode
from brierlab_strategy.genome import raw
from support.real_trader import write_record

ROOMY = {"max_bet_usd": 8, "max_event_usd": 50, "max_daily_usd": 100}


def test_real_money_ships_off_at_one_dollar_five_a_day_and_ten_open():
    config = real_config(Workspace(bundled()))
    assert config == real_config_model()()
    assert (config.enabled, config.max_bet_usd, config.max_daily_usd) == (False, 1, 5)
    assert config.max_open == 10


@pytest.mark.parametrize(
    ("limits", "stakes"),
    [
        ({"max_bet_usd": 25}, [10, 10, 10]),
        ({"max_bet_usd": 2.5}, [2.5, 2.5, 2.5]),
        ({"max_daily_usd": 11}, [8, 3]),
        ({"max_open": 2}, [8, 8]),
        ({"max_event_usd": 9.5}, [8, 1.5]),
        ({"max_bankroll_share": 0.004}, [4, 3.98, 3.96]),
        ({"max_volume_share": 0.00003}, [3, 3, 3]),
        ({"max_daily_loss_usd": 0}, []),
    ],
)
def test_each_cap_cuts_the_stake(trader, brokers, limits, stakes):
    trader.configure(**ROOMY | limits)
    for _ in range(3):
        trader.place("manifold", event="one")
    assert [fill.stake for fill in brokers.fills] == stakes


def test_the_daily_cap_counts_fees_spans_venues_and_renews_at_midnight(trader, brokers):
    trader.configure(max_daily_usd=1.97)
    trader.place("polymarket")
    assert "max_daily_usd" in trader.place("manifold")
    trader.wait(hours=-24)
    assert "max_daily_usd" in trader.place("manifold")
    trader.wait(hours=24 + 15)
    assert "bought" in trader.place("manifold")


def test_a_days_loss_stops_the_day(trader):
    trader.configure(max_daily_loss_usd=1)
    market = trader.venues.add("manifold")
    trader.send(trader.paper(market))
    trader.resolve(market, 0.0)
    trader.settle()
    assert "max_daily_loss_usd" in trader.place("manifold")
    trader.wait(days=1)
    assert "bought" in trader.place("manifold")


def test_an_unknown_volume_means_no_order(trader):
    assert "volume is unknown" in trader.place("manifold", volume=None)


@pytest.mark.parametrize(
    "text",
    [
        "enabled = true\nmax_bet_usd = 25.01", "enabled = true\nmax_daily_usd = 101",
        "enabled = true\nmax_open = 51", "enabled = true\nmax_bet_usd = nan",
        "enabled = true\nmax_bet_usd = -1", "enabled = true\nmax_bet = 1", 'enabled = "yes"',
        "enabled = 1", "enabled = tru", "enabled = false", "# nothing",
    ],
)  # fmt: skip
def test_a_config_that_is_invalid_over_a_ceiling_or_off_means_no_order(trader, brokers, text):
    (trader.workspace.root / "config/real.toml").write_text(text + "\n[manifold]\nenabled = true")
    assert "real.toml" in trader.place("manifold") and not trader.venues.requests
    with pytest.raises(InputError), real_mode(trader.workspace, trader.venues.clock):
        pass


def test_the_bundled_config_never_stands_in_for_a_missing_one(trader, monkeypatch, tmp_path):
    (tmp_path / "config").mkdir()
    (trader.workspace.root / "config/real.toml").rename(tmp_path / "config/real.toml")
    monkeypatch.setattr("brierlab.workspace.bundled", lambda: tmp_path)
    assert "real.toml is missing" in trader.place("manifold") and not trader.venues.requests


@pytest.mark.parametrize(
    "change",
    [
        lambda trader: halt(workspace=trader.workspace),
        lambda trader: trader.configure(enabled=False),
        lambda trader: trader.configure(max_bet_usd=1),
        lambda trader: trader.configure(**ROOMY, max_slippage=0.0),
        lambda trader: (trader.workspace.root / "config/real.toml").unlink(),
    ],
)
def test_a_halt_or_a_config_change_after_the_preview_still_stops_it(trader, brokers, venue, change):
    trader.configure(**ROOMY)
    brokers.hooks["preview"] = lambda: change(trader)
    assert "No real twin" in trader.place(venue)
    assert not brokers.sent and "top-up" not in brokers.steps


def test_a_halt_stops_the_rest_of_a_tick_until_resumed(trader, brokers):
    brokers.hooks["order"] = lambda: halt("testing", workspace=trader.workspace)
    bets = [trader.paper(trader.venues.add("polymarket")) for _ in range(2)]
    assert "halted" in trader.send(*bets)
    assert len(brokers.sent) == 1 and "sweep" not in brokers.steps
    resume(workspace=trader.workspace)
    trader.send(*bets)
    assert len(brokers.sent) == 2


def test_locked_benched_and_deposed_get_no_twin(trader, brokers):
    market = trader.venues.add("manifold")
    assert "not unlocked" in trader.send(trader.paper(market, category="sports"))
    write_record(trader.live, [0.0] * 12, name="decay", venue="manifold")
    assert "not unlocked" in trader.place("manifold")
    trader.promote(raw("screen"))
    assert "champion" in trader.place("polymarket")
    assert not brokers.sent


@pytest.mark.parametrize("name", ["gate", "vouched-gate"])
def test_a_wrong_checkpoint_cannot_unlock_an_order(trader, brokers, name):
    bet = trader.paper(trader.venues.add("manifold"), category="sports")
    gate = vouched(trader.live, Gate, trader.venues.now)
    gate.trials[f"manifold:{trader.genome}:sports"].state = "unlocked"
    checkpoint_path(trader.live, name).write_bytes(stamped(gate))
    assert "not unlocked" in trader.send(bet) and not brokers.sent


def test_an_order_reads_only_the_journal_since_the_last_real_tick(trader, brokers, monkeypatch):
    trader.send(), gate_status(workspace=trader.workspace)
    read, apply = [], Gate.apply
    monkeypatch.setattr(Gate, "apply", lambda *own: read.append(own[1].kind) or apply(*own))
    trader.place("manifold")
    assert set(read) == {"bet"} and len(brokers.sent) == 1


@pytest.mark.parametrize("health", [{"is_healthy": False}, {"is_healthy": True, "rounds": []}, []])
def test_an_unhealthy_signer_fails_the_doctor_and_stops_every_order(trader, brokers, health):
    assert doctor(workspace=trader.workspace).to_dict()["ready"]
    brokers.health = health
    assert doctor(workspace=trader.workspace).failed
    assert "signer" in trader.place("polymarket") and "doctor" in trader.place("manifold")
    assert not brokers.sent


def test_a_damaged_real_journal_means_no_order(trader, brokers):
    trader.place("manifold")
    path = trader.workspace.journal("real").path
    path.write_bytes(path.read_bytes().replace(b'"cost_usd":1.0', b'"cost_usd":0.0'))
    with pytest.raises(InputError, match="damaged"):
        trader.place("manifold")
    assert len(brokers.sent) == 1


def test_spenders_at_once_share_the_caps_and_send_nothing_twice(trader, brokers):
    trader.configure(max_open=3)
    bets = [trader.paper(trader.venues.add("manifold")) for _ in range(5)]
    threads = [threading.Thread(target=trader.send, args=bets) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len({order["market_id"] for order in brokers.sent}) == len(brokers.sent) == 3


def test_the_doctor_contacts_nothing_while_the_switch_is_off(trader):
    trader.configure(enabled=False, mech={})
    report = doctor(workspace=trader.workspace)
    assert not report.failed and not report.to_dict()["ready"] and not trader.venues.requests


def test_the_doctor_of_a_new_workspace_says_what_is_off(workspace, venues):
    venues.configure(workspace)
    text = repr(doctor(workspace=workspace))
    for words in ("Not ready", "real.toml is missing", "No genome", "pearl.folder is empty"):
        assert words in text
    assert not venues.requests


def test_the_manifold_key_is_not_sent_over_plain_http(trader, monkeypatch):
    # Our own server, with loopback's exemption taken away.
    monkeypatch.setattr("brierlab_live.real.broker.LOOPBACK", ())
    assert "not https" in trader.place("manifold") and not trader.venues.requests


def test_the_dashboard_shows_a_halt_while_it_lasts(workspace):
    site = Site(workspace, served=True)
    halt("a private reason", workspace=workspace)
    assert "Halted" in (page := site.page("gate.html")) and "private" not in page
    resume(workspace=workspace)
    assert "Halted" not in site.page("gate.html")

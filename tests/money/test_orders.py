from dataclasses import replace
from decimal import Decimal

import pytest

from brierlab import InputError
from brierlab.gates.halt import is_halted
from brierlab.record.real_book import real_record
from brierlab_live.real import pearl_connect
from brierlab_live.real.reconcile import reconcile
from support.paper_loop import open_bets
from support.real_trader import corrected


@pytest.mark.parametrize("side", ["yes", "no"])
def test_a_paper_bet_gets_one_capped_twin_on_its_own_side(trader, brokers, venue, side):
    assert "bought" in trader.place(venue, side=side, price=0.47 if side == "yes" else 0.53)
    [fill], [order] = brokers.fills, trader.record()["orders"]
    assert (fill.side, fill.stake) == (side, 0.96 if venue == "polymarket" else 1.0)
    assert order["cost_usd"] == pytest.approx(fill.stake + fill.fee)
    assert order["shares"] == pytest.approx(fill.shares)
    assert order["paper_id"] in open_bets(trader.workspace)


def test_pearl_is_quoted_topped_up_quoted_again_bought_and_swept(trader, brokers):
    trader.place("polymarket")
    moves = [step for step in brokers.steps if step not in ("account", "history")]
    assert moves == ["preview", "top-up", "preview", "order", "sweep"]
    assert brokers.deposit_usd == 0 and not any(brokers.deposit.values())
    # Two shares at 0.48 pay 0.96 × 0.05 × 0.52 in fees.
    assert brokers.safe_usd == pytest.approx(1000 - 0.98496, abs=2e-5)


def test_a_2_03_order_at_0_58_is_2_030_000_micro_units(trader, brokers):
    trader.configure(max_bet_usd=2.03, max_event_usd=5)
    trader.place("polymarket", price=0.55)
    assert Decimal(brokers.sent[0]["size"]) * Decimal(brokers.sent[0]["price"]) * 10**6 == 2_030_000


def test_a_price_limit_goes_with_the_order(trader, brokers):
    trader.configure(max_bet_usd=5, max_event_usd=5, max_daily_usd=20)
    trader.place("polymarket", price=0.4)
    trader.place("manifold", price=0.4, side="no")
    through_pearl, on_manifold = brokers.sent
    assert (through_pearl["price"], through_pearl["size"]) == ("0.43", "11.62")
    assert through_pearl["order-type"] == "gtd"
    assert on_manifold["limitProb"] == 0.38 and on_manifold["expiresMillisAfter"]


def test_the_limit_leaves_the_genome_its_edge(trader, brokers):
    trader.send(trader.paper(trader.venues.add("manifold", 0.4), probability=0.455))
    assert brokers.sent[0]["limitProb"] == 0.41


def test_the_intent_is_on_disk_when_the_order_arrives(trader, brokers, venue):
    seen = []
    brokers.hooks["order"] = lambda: seen.extend(trader.workspace.journal("real").read(["intent"]))
    trader.place(venue)
    assert len(seen) == 1


@pytest.mark.parametrize("fault", ["lost", "garbage", "late"])
def test_a_lost_reply_then_a_restart_makes_one_order(trader, brokers, venue, fault):
    bet = trader.paper(trader.venues.add(venue))
    brokers.faults["order"] = fault
    trader.send(bet)
    brokers.catch_up()
    assert "sent before" in trader.send(bet)
    assert len(brokers.sent) == len(brokers.fills) == 1
    assert trader.record()["orders"][0]["shares"] == pytest.approx(brokers.fills[0].shares)


def test_a_timeout_is_never_retried(trader, brokers, venue, monkeypatch):
    def impatient():
        monkeypatch.setattr(pearl_connect, "SCRIPT_SECONDS", 0.7)

    trader.venues.configure(trader.workspace, attempts=3, timeout_seconds=0.7)
    brokers.faults["order"], brokers.slow_seconds = "timeout", 1.5
    brokers.hooks["top-up"] = impatient
    assert "is unknown" in trader.place(venue)
    assert "bought" in trader.settle()
    assert len(brokers.sent) == 1


def test_an_unknown_result_counts_in_full_and_blocks_every_venue(trader, brokers, venue):
    brokers.faults["order"] = "down"
    trader.place(venue)
    book = real_record(workspace=trader.workspace).book
    assert book.spent_usd(trader.venues.now.date(), "order") >= 1 and len(book.open_orders()) == 1
    assert "is unknown" in trader.place("manifold") and "is unknown" in trader.place("polymarket")
    assert len(brokers.sent) == 1 and "sweep" not in brokers.steps
    trader.wait(minutes=15)
    assert "did not go through" in trader.settle()
    assert "bought" in trader.place(venue)


def test_a_partial_fill_is_final_only_once_the_order_has_expired(trader, brokers, venue):
    trader.configure(max_bet_usd=4, max_event_usd=4)
    brokers.faults["order"] = "partial"
    assert "unknown" in trader.place(venue) and "still unknown" in trader.settle()
    trader.wait(minutes=15)
    trader.settle()
    [fill], [order] = brokers.fills, trader.record()["orders"]
    assert fill.stake <= 2 and order["cost_usd"] == pytest.approx(fill.stake + fill.fee)


def test_wallets_that_someone_else_changed_are_left_to_the_operator(trader, brokers):
    brokers.faults["order"] = "lost"
    trader.place("polymarket")
    brokers.deposit.clear()
    [unknown] = trader.record()["unknown"]

    def declare(name=unknown, **figures):
        return reconcile(name, **figures, clock=trader.venues.clock, workspace=trader.workspace)

    with pytest.raises(InputError, match="could yet fill"):
        declare(shares=0, cost_usd=0)
    trader.wait(hours=1)
    assert "cannot explain" in trader.settle() and declare(None).failed
    for name, shares, cost in [("x", 0, 0), (unknown, 2, 0), (unknown, -1, 1), (unknown, 2, None)]:
        with pytest.raises(InputError):
            declare(name, shares=shares, cost_usd=cost)
    assert not declare(shares=2, cost_usd=0.98).failed
    assert trader.record()["orders"][0]["status"] == "filled"


def test_a_bet_made_by_hand_meanwhile_is_not_taken_for_ours(trader, brokers):
    brokers.faults["order"] = "lost"
    trader.place("manifold")
    brokers.bets.append({**brokers.bets[0], "id": "by-hand"})
    assert "not certain" in trader.settle()


@pytest.mark.parametrize(("price", "reason"), [(0.52, "limit"), (0.2, "far under")])
def test_a_price_that_moved_since_paper_means_no_order(trader, brokers, venue, price, reason):
    market = trader.venues.add(venue, 0.47)
    bet = trader.paper(market)
    trader.venues.move(market, price)
    assert reason in trader.send(bet)
    assert not brokers.sent and "top-up" not in brokers.steps


def test_a_price_that_moves_during_the_top_up_means_no_order(trader, brokers):
    market = trader.venues.add("polymarket", 0.47)
    brokers.hooks["top-up"] = lambda: trader.venues.move(market, 0.57)
    assert "over the limit" in trader.send(trader.paper(market))
    assert not brokers.sent and brokers.safe_usd == 1000


@pytest.mark.parametrize(
    "extras",
    [
        {"warning": "thin book"}, {"blocked": True}, {"estimated_shares": 9.0},
        {"estimated_fee_usd": 0.2}, {"fill_price": None}, {"fill_price": float("nan")},
        {"token_id": "5"}, {"error": "no"},
    ],
)  # fmt: skip
def test_any_mismatch_or_warning_in_a_quote_means_no_order(trader, brokers, extras):
    brokers.quote_extras = extras
    assert "No real twin" in trader.place("polymarket")
    assert not brokers.sent and trader.record()["refusals"] == 1


def test_a_top_up_whose_result_is_unknown_holds_pearl_until_it_is_swept(trader, brokers):
    brokers.faults["top-up"] = "late"
    trader.place("polymarket")
    assert "never confirmed" in trader.place("polymarket")
    trader.wait(minutes=15)
    trader.settle()
    assert brokers.safe_usd == 1000 and "bought" in trader.place("polymarket")


def test_a_fill_over_its_limit_halts(trader, brokers):
    def overcharge():
        brokers.deposit_usd -= 0.06

    brokers.hooks["order"] = overcharge
    trader.place("polymarket")
    assert is_halted(trader.workspace)
    assert trader.record()["venues"]["polymarket"]["slippage"] == pytest.approx(0.03, abs=1e-4)
    assert "+3.00 points" in repr(real_record(workspace=trader.workspace))


def test_a_manifold_bet_is_trimmed_until_it_moves_the_price_under_five_points(trader, brokers):
    trader.configure(max_bet_usd=10, max_event_usd=10, max_daily_usd=10, max_slippage=0.05)
    market = trader.venues.add("manifold", 0.4, depth=100)
    bet = trader.paper(market)
    trader.venues.move(market, 0.37)
    trader.send(bet)
    [placed] = brokers.bets
    assert 1 < placed["amount"] < 10 and 0.03 < placed["probAfter"] - placed["probBefore"] < 0.05
    assert "Even M$1" in trader.place("manifold", depth=5)


def test_a_dry_run_taken_as_a_bet_halts(trader, brokers):
    brokers.honours_dry_runs = False
    trader.place("manifold")
    assert is_halted(trader.workspace) and not brokers.sent


def test_twins_settle_with_their_paper_bets_and_winnings_are_redeemed(trader, brokers):
    market = trader.venues.add("polymarket", 0.63)
    trader.send(trader.paper(market, "no"))
    trader.resolve(market, 0.0)
    brokers.faults["redeem"] = "down"
    assert "paid $2.50" in trader.settle()
    assert trader.settle() == trader.settle() == ""
    assert brokers.steps.count("redeem") == 2
    # 2.5 shares at 0.38, and a fee of 0.95 × 0.05 × 0.62.
    assert trader.record()["venues"]["polymarket"]["net_usd"] == pytest.approx(1.52055, abs=2e-5)
    assert brokers.safe_usd == pytest.approx(1001.52055, abs=2e-5)


def test_a_void_refunds_and_a_correction_reopens(trader):
    market = trader.venues.add("manifold")
    trader.send(trader.paper(market))
    [bet] = open_bets(trader.workspace).values()
    trader.resolve(market, None)
    assert "paid M$1.00" in trader.settle()
    trader.live.extend(corrected(bet))
    trader.wait(days=90)  # before the next tick under --real
    assert "open again" in trader.settle()
    assert trader.record()["venues"]["manifold"]["open"] == 1


def test_only_a_fresh_journalled_paper_bet_gets_a_twin(trader, brokers):
    bet = trader.paper(trader.venues.add("manifold"))
    invented = replace(bet, market_id="other")
    assert "no such open paper bet" in trader.send(invented)
    trader.wait(minutes=11)
    assert "ten minutes old" in trader.send(bet)
    assert not brokers.steps

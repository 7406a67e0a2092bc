"""Real sales: what they free, what stops them, and what becomes of a twin that was not sold."""

import pytest

from brierlab import InputError
from brierlab.gates.halt import is_halted
from brierlab.record.lineup import lineup
from brierlab.record.real_book import real_record
from brierlab_live.real.halt import halt
from support.desk import Desk
from support.paper_loop import PaperLoop, ladder
from support.real_trader import write_record


@pytest.fixture
def desk(workspace, venues, monkeypatch):
    return Desk(workspace, venues, monkeypatch, "manifold")


@pytest.fixture
def loop(pearl):
    """The real tick, with a champion that takes each market's hint as its forecast."""
    loop = PaperLoop(pearl.workspace, pearl.venues)
    loop.promote(ladder("hint"))
    champion = lineup(pearl.workspace).champion
    earned = {"venue": "polymarket", "genome": champion.id, "lineage": champion.line}
    write_record(pearl.live, [1.0] * 14, name="hint", **earned)
    return loop


def test_a_flipped_forecast_sells_and_then_buys_the_other_side(pearl, loop):
    market, exchange = pearl.market(0.5, rules="hint=0.7"), pearl.exchange
    assert "bought" in repr(loop.tick(real=True))
    market.rules = "hint=0.3"
    loop.tick(hours=25, real=True)
    trades = [(one.action, one.side) for one in exchange.received]
    assert trades == [("buy", "yes"), ("sell", "yes"), ("buy", "no")]
    assert exchange.held(market, "yes") == 0 and exchange.held(market, "no") > 9
    assert pearl.totals()["open"] == 1 and not pearl.doctor().failed


def test_a_twin_that_was_not_sold_settles_on_the_result_and_bars_the_other_side(pearl, loop):
    market, exchange = pearl.market(0.5, rules="hint=0.7"), pearl.exchange
    loop.tick(real=True)
    market.rules = "hint=0.3"
    exchange.set_rules(market, 0.01, 50)
    said = " ".join(loop.tick(hours=25, real=True).real)
    assert "was not sold" in said and "other side" in said
    assert [settle["status"] for settle in loop.entries("settle")][-1] == "sold"
    assert pearl.settle() == "" and pearl.totals()["open"] == 1
    pearl.venues.resolve(market, 1.0)
    pearl.settle()
    assert 0 < pearl.totals()["net_usd"] == pytest.approx(exchange.cash() - 1000, abs=1e-5)
    pearl.venues.reopen(market)
    assert "open again" in pearl.settle()


def test_sales_draw_pro_rata_and_add_up_to_the_figures_worked_by_hand(pearl):
    market = pearl.market(0.47, fee_rate=0.0)
    first = pearl.bought(market, fee_rate=0.0)  # 10 shares at 0.48
    pearl.wait(hours=1)
    pearl.venues.move(market, 0.22)
    second = pearl.bought(market, fee_rate=0.0)  # 20 shares at 0.23
    pearl.venues.move(market, 0.61)
    sale = pearl.paper_sale(first, second, fraction=0.4)
    pearl.venues.move(market, 0.60)
    assert "sold 12.00 shares for $7.08" in pearl.sell(sale)
    assert pearl.totals()["net_usd"] == pytest.approx(7.08 - 0.4 * 9.4)
    assert pearl.totals()["sale_slippage"] == pytest.approx(0.01)
    assert "and +1.00 a share sold" in repr(real_record(workspace=pearl.workspace))
    pearl.end(market, 1.0)
    nets = [row["net_usd"] for row in pearl.record()["orders"]]
    assert nets == pytest.approx([6 - 0.6 * 4.8, 12 - 0.6 * 4.6, 7.08 - 0.4 * 9.4])
    assert pearl.exchange.cash() == pytest.approx(1000 + sum(nets))


def test_a_sale_frees_its_slot_and_event_cap_and_adding_takes_no_slot(desk):
    desk.configure(max_open=1, max_event_usd=10)
    held, other = desk.market(event="one"), desk.market(event="one")
    first = desk.bought(held)
    desk.wait(minutes=1)
    second = desk.bought(held)
    assert "max_open" in desk.send(desk.paper(other))
    desk.sell(desk.paper_sale(first, second, fraction=0.3))
    desk.wait(minutes=1)
    third = desk.bought(held)
    assert desk.exchange.received[-1].cash == pytest.approx(-3, abs=0.011)
    desk.sell(desk.paper_sale(first, second, third))
    desk.bought(other)


def test_a_sale_passes_the_buying_caps_and_a_bench_and_its_loss_counts(desk):
    bet = desk.bought(market := desk.market(0.4))
    desk.configure(max_daily_usd=0.0, max_open=0, max_bet_usd=0.0, max_daily_loss_usd=0.0)
    write_record(desk.live, [0.0] * 12, name="decay", venue="manifold")
    assert "not unlocked" in desk.send(desk.paper(desk.market()))
    desk.venues.move(market, 0.2)
    assert "sold" in desk.sell(desk.paper_sale(bet))
    book = real_record(workspace=desk.workspace).book
    assert book.lost_usd(desk.venues.now.date()) == pytest.approx(1000 - desk.exchange.cash())


@pytest.mark.parametrize(("least_edge", "limit"), [(0.0, 0.58), (0.485, 0.59), (0.5, 0.6)])
def test_the_limit_keeps_the_sales_least_edge(desk, least_edge, limit):
    bet = desk.bought(market := desk.market(0.4))
    desk.venues.move(market, 0.6)
    sale = desk.paper_sale(bet, least_edge=least_edge)
    desk.venues.move(market, 0.61)
    desk.sell(sale)
    assert desk.exchange.received[-1].limit == limit


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda desk, market: desk.configure(enabled=False), "Real money is off"),
        (lambda desk, market: desk.venues.move(market, 0.37), "under the limit"),
        (lambda desk, market: desk.write("config/live.toml", {"typo": 1}), "doctor does not pass"),
    ],
)
def test_what_stops_a_sale_leaves_the_twin_open(desk, change, said):
    sale = desk.paper_sale(desk.bought(market := desk.market(0.4)))
    change(desk, market)
    assert said in desk.sell(sale)
    assert len(desk.exchange.received) == desk.totals()["open"] == 1


def test_a_paper_sale_without_a_twin_contacts_nothing(desk):
    assert desk.sell(desk.paper_sale(desk.paper(desk.market()))) == "" and not desk.venues.requests


def test_shares_that_may_have_been_sold_are_not_paid_out_as_well(desk):
    sale = desk.paper_sale(desk.bought(market := desk.market()))
    desk.exchange.fail_next_order("lost")
    desk.sell(sale)
    desk.exchange.brokers.faults["history"] = "down"
    assert "paid" not in desk.end(market, 1.0)
    desk.recover()
    assert desk.totals()["net_usd"] == pytest.approx(desk.exchange.cash() - 1000, abs=0.01)


def test_a_declared_sale_cannot_be_of_more_than_was_held(desk):
    sale = desk.paper_sale(desk.bought(desk.market()))
    desk.exchange.fail_next_order("down")
    desk.sell(sale)
    desk.wait(minutes=15)
    with pytest.raises(InputError, match="could sell"):
        desk.reconcile(desk.record()["unknown"][0], shares=20, cost_usd=8)


def test_a_manifold_sale_that_overshoots_is_found_by_the_audit(desk):
    sale = desk.paper_sale(desk.bought(market := desk.market(0.4)))
    brokers, place = desk.exchange.brokers, desk.exchange.brokers.bet_on_pool

    def after_a_rise(body, pretend, half):
        market.price = market.price if pretend else 0.5
        return place(body, pretend, half)

    brokers.bet_on_pool = after_a_rise
    desk.sell(sale)
    assert desk.totals()["net_usd"] == pytest.approx(desk.exchange.cash() - 1000, abs=1e-5)
    assert f"{desk.exchange.held(market, 'no'):.2f} shares of manifold" in desk.doctor().obstacle


def test_a_sale_under_its_limit_halts(pearl):
    sale, brokers = pearl.paper_sale(pearl.bought(pearl.market())), pearl.exchange.brokers
    brokers.hooks["order"] = lambda: setattr(brokers, "deposit_usd", brokers.deposit_usd - 1)
    pearl.sell(sale)
    assert is_halted(pearl.workspace)


def test_a_halt_while_pearl_fetches_the_shares_stops_the_sale(pearl):
    sale = pearl.paper_sale(pearl.bought(pearl.market()))
    pearl.exchange.brokers.hooks["return"] = lambda: halt(workspace=pearl.workspace)
    assert "halted before the sale" in pearl.sell(sale) and len(pearl.exchange.received) == 1

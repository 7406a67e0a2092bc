"""Skill or luck in one picture: what a genome claimed, beside what it did on unseen events."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes

from brierlab.core.arrays import Array
from brierlab.gates.verdict import Verdict
from brierlab.replay.engine import Ledger
from brierlab.replay.gambles import gamble
from brierlab.report.charts import draw_luck
from brierlab.report.style import BLUE, GREEN, GREY, PALE, RED, Chart, dollar_label, nothing, styled
from brierlab.stats.equity import running_net
from brierlab.studies.backtest import Backtest

DRAWS = 10_000


class DemoCase(NamedTuple):
    """``claimed`` is a genome's backtest on opt, and ``book`` the bets behind ``verdict``."""

    title: str
    claimed: Backtest
    verdict: Verdict
    book: Ledger


def skill_or_luck(cases: Sequence[DemoCase]) -> Chart:
    """A row for each case. Of the unseen events, only the total that the verdict gave is shown."""
    with styled():
        figure = Chart(figsize=(9.6, 0.9 + 2.5 * len(cases)), layout="constrained")
        figure.set_layout_engine("constrained", w_pad=0.14, h_pad=0.07)
        figure.suptitle("Skill or luck? A backtest alone cannot tell.", fontsize=15, weight="bold")
        rows = figure.subfigures(len(cases), squeeze=False)[:, 0]
        for row, (title, claimed, verdict, book) in zip(rows, cases, strict=True):
            row.suptitle(title, x=0.01, ha="left", fontsize=12, fontweight="bold")
            left, right = row.subplots(1, 2, width_ratios=(1, 1.15))
            _claim(left, claimed)
            _test(right, book, verdict)
        simulated = "Simulated data. " * any(case.claimed.pack.simulated for case in cases)
        note = f"{simulated}Net after fees and research. Grey: the same bets, {DRAWS:,} times over"
        figure.supxlabel(f"{note}, with no edge.", fontsize=9, color=GREY)
    return figure


def luck_nets(book: Ledger) -> Array:
    return gamble(book).null_nets(DRAWS)


def _claim(axes: Axes, claimed: Backtest) -> None:
    total = running_net(claimed.ledger.frame.settles_at, claimed.ledger.bet_net_usd)
    axes.set_title("On the data it was tuned on", color=GREY)
    axes.axhline(0, color=PALE, linewidth=1)
    axes.plot(total.index, total, color=BLUE, linewidth=1.8)
    axes.yaxis.set_major_formatter(dollar_label)
    axes.xaxis.get_offset_text().set_visible(False)
    label = _signed(claimed.score.net_usd)
    axes.text(0.03, 0.85, label, color=BLUE, fontsize=13, weight="bold", transform=axes.transAxes)


def _test(axes: Axes, book: Ledger, verdict: Verdict) -> None:
    axes.set_title("On unseen events, against luck", color=GREY)
    color, word = (GREEN, "CERTIFIED") if verdict.beats_market else (RED, "REFUSED")
    axes.set_title(word, loc="right", color=color, fontsize=13, fontweight="bold")
    if not verdict.champion.bets:
        return nothing(axes, "It placed no bets.")
    luck = luck_nets(book)
    net = verdict.champion.net_usd
    draw_luck(axes, luck, net, color, _signed(net))
    axes.text(0, 0.06, "luck", ha="center", color=GREY, transform=axes.get_xaxis_transform())


def _signed(amount: float) -> str:
    return "+" * (amount > 0) + dollar_label(amount)

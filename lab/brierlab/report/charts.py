"""The figures, drawn from plain tables and arrays. ``about`` says which data each one shows."""

import textwrap
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike
from scipy.special import ndtri

from brierlab.core.arrays import Array
from brierlab.report.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    PALE,
    RED,
    Chart,
    chart,
    dollar_label,
    nothing,
    short,
)
from brierlab.stats.equity import drawdown

MOST_ROWS = 30
SLIVERS = 2000  # across a time axis: more than any screen gives it pixels
UNPRICED = " Research of unknown cost counts as $0."
_ROUND = [1, 2, 5, 10]
_GENES = {"min_edge": "θ, min_edge", "kelly": "λ, kelly", "cost_multiple": "κ, cost_multiple"}
_LOSS_TO_GAIN = LinearSegmentedColormap.from_list("net", [RED, "#f7f7f5", GREEN])


def reliability(curves: Mapping[str, pd.DataFrame], about: str) -> Chart:
    """Each curve is a `calibration` table; the first is the one in question."""
    note = f"On the diagonal, forecasts mean what they say. Larger dots hold more.\n{about}"
    with chart("Reliability", note) as (figure, axes):
        axes.plot([0, 1], [0, 1], color=PALE, linestyle="--", linewidth=1)
        for (name, bins), color in zip(curves.items(), (BLUE, GREY), strict=False):
            size, layer = 8 + 70 * bins["snapshots"] / bins["snapshots"].max(), 2 + (color == BLUE)
            axes.plot(bins["forecast"], bins["outcome"], color=color, label=name, zorder=layer)
            axes.scatter(bins["forecast"], bins["outcome"], size, color, zorder=layer)
        axes.set(xlabel="Forecast chance of YES", ylabel="How often YES came")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1.0))
        axes.legend(loc="upper left")
    return figure


def intervals(
    title: str, names: Iterable[object], values: ArrayLike, label: str, about: str, *, money: bool,
    weights: bool = False,
) -> Chart:  # fmt: skip
    """``values`` has a mean, a low and a high for each name.

    More money, more weight or less Brier is good.
    """
    labels, table = list(names), np.array(values, float).reshape(-1, 3)
    more = f" Only the first {MOST_ROWS} of {len(labels)} are shown." * (len(labels) > MOST_ROWS)
    lines = "intervals of at least 95%" if weights else "95% intervals"
    note = f"Lines are {lines}; grey ones do not rule out zero.\n{about}{more}"
    labels = labels[:MOST_ROWS]
    with chart(title, note, len(labels)) as (figure, axes):
        if not labels:
            nothing(axes, "There is nothing to measure.")
            return figure
        axes.axvline(0, color=INK, linewidth=0.8)
        above, below = (GREEN, RED) if money or weights else (RED, GREEN)
        for row, (mean, low, high) in enumerate(table[:MOST_ROWS]):
            color = above if low > 0 else below if high < 0 else GREY
            axes.plot([low, high], [row, row], color=color, linewidth=2)
            axes.plot(mean, row, "o", color=color)
        _name_rows(axes, labels, label)
        if money:
            axes.xaxis.set_major_formatter(dollar_label)
    return figure


def brier_deltas(title: str, table: pd.DataFrame, name: str, about: str) -> Chart:
    values = table[["brier_delta", "brier_delta_low", "brier_delta_high"]]
    label = "Brier less the price's (below zero is better)"
    return intervals(title, table[name], values, label, about, money=False)


def categories(table: pd.DataFrame, about: str) -> Chart:
    """The largest categories in which the forecast ever left the price, the most accurate first."""
    moved = table[table["brier_delta"].fillna(0.0) != 0]
    if idle := len(table) - len(moved):
        about += f" Not drawn, as they score as the price: {idle} of {len(table)} categories."
    if len(moved) > MOST_ROWS:
        about += f" Only the {MOST_ROWS} largest of {len(moved)} are shown."
    shown = moved.nlargest(MOST_ROWS, "snapshots").sort_values("brier_delta")
    return brier_deltas("Accuracy by category", shown, "category", about)


def nets(title: str, table: pd.DataFrame, name: str, about: str) -> Chart:
    values = table[["net_usd", "net_low_usd", "net_high_usd"]]
    about += UNPRICED * bool(table["unpriced_rollouts"].any())
    return intervals(title, table[name], values, "Net after fees and research", about, money=True)


def bars(title: str, table: pd.DataFrame, label: str, about: str, *, money: bool = False) -> Chart:
    """A group of bars for each row of ``table``, with a bar for each column."""
    more = f" Only the first {MOST_ROWS} of {len(table)} are shown." * (len(table) > MOST_ROWS)
    table, count = table.head(MOST_ROWS), len(table.columns)
    with chart(title, about + more, len(table) + count) as (figure, axes):
        for at, (name, values) in enumerate(table.items()):
            rows = np.arange(len(table)) + (at - (count - 1) / 2) * 0.8 / count
            axes.barh(rows, values, 0.75 / count, color=(BLUE, PALE, GREY)[at % 3], label=name)
        axes.axvline(0, color=INK, linewidth=0.8)
        _name_rows(axes, table.index, label)
        if money:
            axes.xaxis.set_major_formatter(dollar_label)
        if count > 1:
            axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=count, borderaxespad=0)
    return figure


def genes(table: pd.DataFrame, about: str) -> Chart:
    """A genome's table, by category, with whether each category ``trades``."""
    with chart("When each category bets", about, 3 * len(table) // 2) as (figure, axes):
        cents = (100 * table["min_edge"]).where(table["trades"], 0.0)
        labels = [
            f"θ {100 * row['min_edge']:.3g}¢, λ {row['kelly']:.2g}\n{short(row['ladder'], 36)}"
            if row["trades"]
            else "no bets"
            for row in table.to_dict("records")
        ]
        drawn = axes.barh(range(len(table)), cents, 0.6, color=BLUE)
        axes.bar_label(drawn, labels, padding=4, fontsize=9)
        _name_rows(axes, table.index, "θ, the least edge it bets on")
        axes.set_xlim(0, 3 * max(cents.max(), 1.0))
        axes.xaxis.set_major_formatter("{x:g}¢")
    return figure


def equity(total: pd.Series[float], about: str) -> Chart:
    with chart("Equity and drawdown", about) as (figure, axes):
        grid = figure.add_gridspec(2, height_ratios=(3, 1))
        axes.set_subplotspec(grid[0])
        under = figure.add_subplot(grid[1], sharex=axes)
        fall = -drawdown(total.to_numpy())
        drawn = _outline(total.index.to_numpy(), total.to_numpy(), fall)
        total, fall = total.iloc[drawn], fall[drawn]
        axes.axhline(0, color=PALE, linewidth=1)
        marker = "o" if len(total) < 10 else ""
        axes.plot(total.index, total, color=BLUE, drawstyle="steps-post", marker=marker)
        # Rasterised, as a filled area keeps every vertex and would make a long record's page huge.
        under.fill_between(
            total.index, fall, step="post", color=RED, alpha=0.5, lw=0, rasterized=len(fall) > 2000
        )
        axes.tick_params(labelbottom=False)
        for own, label in ((axes, "Net after costs"), (under, "Below peak")):
            own.set_ylabel(label)
            own.yaxis.set_major_formatter(dollar_label)
    return figure


def _outline(times: Array, *curves: Array) -> Array:
    """Of a long record's points, those that show: each sliver's highest, lowest and last."""
    if len(times) <= SLIVERS:
        return np.arange(len(times))
    sliver = ((times - times[0]) / (times[-1] - times[0]) * SLIVERS).astype(int)
    grouped = pd.DataFrame(dict(enumerate(curves))).groupby(sliver)
    last = np.flatnonzero(np.diff(sliver, append=-1))
    return np.unique(np.concatenate([[0], last, grouped.idxmin(), grouped.idxmax()], axis=None))


def forward_curve(windows: pd.DataFrame, alpha: float, about: str) -> Chart:
    """The forward test's running net, window by window, against what luck could reach."""
    note = f"Between two dots, bets were tuned only on what had already settled.\n{about}"
    with chart("The forward test", note) as (figure, axes):
        times = pd.to_datetime([windows["begins"].iloc[0], *windows["ends"]])
        net, limited, variance = (
            np.append(0.0, own.cumsum())
            for own in (
                windows["net_usd"],
                windows["limited_net_usd"],
                windows["deviation_usd"] ** 2,
            )
        )
        reach = -ndtri(alpha) * np.sqrt(variance)
        axes.fill_between(
            times, -reach, reach, color=PALE, alpha=0.6, lw=0, label="about as far as luck reaches"
        )
        axes.plot(times, net, ".-", color=BLUE, label="the test")
        axes.plot(times, limited, color=GREY, ls="--", lw=1, label="within your limits")
        axes.set_ylabel("Net after costs, by date of bet")
        axes.yaxis.set_major_formatter(dollar_label)
        axes.legend(loc="upper left")
    return figure


def heat_map(results: pd.DataFrame, across: str, up: str, about: str) -> Chart:
    """Where more genes were swept, each cell has the best net over the others."""
    table = results.pivot_table("net_usd", up, across, aggfunc="max")
    with chart("Net across the grid", f"The star is the best of many.\n{about}") as (figure, axes):
        image = axes.imshow(table, _LOSS_TO_GAIN, CenteredNorm(), aspect="auto", origin="lower")
        row, column = np.unravel_index(np.nanargmax(table.to_numpy()), table.shape)
        axes.plot(column, row, "*", color="white", markeredgecolor=INK, ms=14, clip_on=False)
        for axis, values in ((axes.xaxis, table.columns), (axes.yaxis, table.index)):
            ticks = range(0, len(values), -(-len(values) // 7))
            axis.set_ticks(ticks, [f"{values[tick]:.3g}" for tick in ticks])
        axes.set(xlabel=_gene(across), ylabel=_gene(up))
        figure.colorbar(image, label="Net after costs").ax.yaxis.set_major_formatter(dollar_label)
    return figure


def gene_curve(results: pd.DataFrame, gene: str, about: str) -> Chart:
    best = results.groupby(gene)["net_usd"].max()
    with chart("Net along the grid", about) as (figure, axes):
        axes.axhline(0, color=PALE, linewidth=1)
        axes.plot(best.index, best, ".-", color=BLUE)
        axes.set(xlabel=_gene(gene), ylabel="Net after costs")
        axes.yaxis.set_major_formatter(dollar_label)
    return figure


def cost_and_brier(names: Iterable[object], scores: pd.DataFrame, about: str) -> Chart:
    """``scores`` has a scorecard for each name."""
    unknown = UNPRICED * bool(scores["unpriced_rollouts"].any())
    note = f"Lower left is better.\n{about}{unknown}"
    with chart("Cost against Brier", note, max(len(scores), 7)) as (figure, axes):
        cost = scores["research_usd"] / scores.get("answered", scores["snapshots"]).clip(lower=1)
        axes.axhline(0, color=GREY, ls="--", lw=1, label="the price")
        for at, (name, x, y) in enumerate(zip(names, cost, scores["brier_delta"], strict=True)):
            marker = "osD^v"[at % 5]
            axes.plot(x, y, marker, ms=7, clip_on=False, label=f" {short(name, 20)}")
        if "on_frontier" in scores:
            edge = cost[scores["on_frontier"]], scores["brier_delta"][scores["on_frontier"]]
            axes.step(*edge, where="post", color=PALE, zorder=0, label="the frontier")
        dearest = cost.max() or 1.0  # with no known cost, the axis would run below $0
        axes.set(xlabel="Research cost a snapshot", ylabel="Brier less the price's")
        axes.set_xlim(-0.05 * dearest, 1.05 * dearest)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=_ROUND))
        axes.xaxis.set_major_formatter(dollar_label)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def generations(steps: pd.DataFrame, about: str) -> Chart:
    """The incumbent's expected gain as each proposal is kept or rejected."""
    with chart("The search, proposal by proposal", about) as (figure, axes):
        if steps.empty:
            nothing(axes, "Nothing looked better than the starting genome.")
            return figure
        kept, number = steps["rejected"].isna().to_numpy(), np.arange(1, len(steps) + 1)
        gain = steps["gain_usd"].to_numpy(float)
        total = np.cumsum(np.where(kept, gain, 0.0))
        axes.step([0, *number], [0, *total], where="post", color=BLUE)
        axes.plot(number[kept], total[kept], "o", color=BLUE, label="kept")
        if not kept.all():
            axes.plot(number[~kept], (total + gain)[~kept], "x", color=RED, label="rejected")
        for first in np.flatnonzero(steps["generation"].ne(steps["generation"].shift())):
            axes.axvline(first + 0.5, color=PALE, linewidth=1, zorder=0)
            label = f" {'generation ' * (not first)}{steps['generation'].iloc[first]}"
            axes.text(first + 0.5, 1, label, color=GREY, transform=axes.get_xaxis_transform())
        if len(steps) <= 12:
            axes.set_xticks(number, [short(name, 14) for name in steps["category"]])
            axes.tick_params(axis="x", labelrotation=40, labelrotation_mode="xtick")
        else:
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.margins(y=0.1)
        axes.set(xlabel="Proposal", ylabel="Expected gain a snapshot")
        axes.yaxis.set_major_formatter(dollar_label)
        axes.legend(loc="lower right")
    return figure


def against_luck(title: str, luck: ArrayLike, actual: float, label: str, about: str) -> Chart:
    with chart(title, about) as (figure, axes):
        draw_luck(axes, luck, actual, BLUE, f"Actual: {dollar_label(actual)}")
        axes.set_xlabel(label)
    return figure


def draw_luck(axes: Axes, luck: ArrayLike, actual: float, color: str, label: str) -> None:
    """The null distribution, with what really happened marked on it."""
    draws = np.asarray(luck, float)
    # Bins span the actual result too, or draws that are all $0 would make an invisible sliver.
    span = min(draws.min(), actual), max(draws.max(), actual)
    counts, *_ = axes.hist(draws, 50 if len(draws) > 1000 else 25, range=span, color=PALE)
    top = float(np.max(counts))
    axes.plot([actual, actual], [0, 1.15 * top], color=color, linewidth=2.5)
    axes.margins(x=0.08)
    low, high = axes.get_xlim()
    side = ("left", "center", "right")[min(int(3 * (actual - low) / (high - low)), 2)]
    axes.text(actual, 1.19 * top, label, color=color, fontweight="bold", ha=side)
    axes.set(ylim=(0, 1.4 * top), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=_ROUND))
    axes.xaxis.set_major_formatter(dollar_label)


def _name_rows(axes: Axes, given: Iterable[object], label: str) -> None:
    names = [textwrap.fill(short(name, 40), 24) for name in given]
    axes.set_yticks(range(len(names)), names)
    axes.set(ylim=(max(len(names), 1) - 0.4, -0.6), xlabel=label)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=_ROUND))
    axes.tick_params(axis="y", length=0)


def _gene(name: str) -> str:
    return _GENES.get(name, short(name, 40))

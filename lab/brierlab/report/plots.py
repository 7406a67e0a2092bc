"""Which figures each kind of result has. The first one listed is what ``.plot()`` draws."""

from collections.abc import Callable
from dataclasses import asdict
from functools import singledispatch

import pandas as pd

from brierlab.core.display import counted
from brierlab.genomes import NamedGenome
from brierlab.packs.pack import Pack
from brierlab.replay.engine import Ledger
from brierlab.replay.scorecard import Scorecard, by_category
from brierlab.report import charts
from brierlab.report.style import Chart, short
from brierlab.stats.accuracy import calibration
from brierlab.stats.equity import running_net
from brierlab.studies.backtest import Backtest
from brierlab.studies.compare import Comparison
from brierlab.studies.leaderboard import Leaderboard
from brierlab.studies.sweep import Sweep

Kinds = dict[str, Callable[[], Chart]]


@singledispatch
def kinds(result: object) -> Kinds:
    return {}


def ledger_kinds(ledger: Callable[[], Ledger], about: str) -> Kinds:
    """``ledger`` is called only when a figure is drawn, since reading one may unseal transfer."""

    def equity() -> Chart:
        own = ledger()
        note = about + charts.UNPRICED * bool(own.unpriced.any())
        return charts.equity(running_net(own.frame.settles_at, own.bet_net_usd), note)

    def reliability() -> Chart:
        own = ledger()
        chances = {"the genome": own.forecasts.probability, "the price": own.frame.price}
        curves = {name: calibration(p, own.frame.payout) for name, p in chances.items()}
        return charts.reliability(curves, about)

    def categories() -> Chart:
        return charts.categories(by_category(ledger()), about)

    return {"equity": equity, "reliability": reliability, "categories": categories}


@kinds.register
def _backtest(result: Backtest) -> Kinds:
    about = f"{short(result.genome.name)} on {result.pack.label}, split {result.split}."
    row = pd.DataFrame([{"split": result.split, **asdict(result.score)}])
    totals: Kinds = {"totals": lambda: charts.nets("Net in total", row, "split", about)}
    detail = ledger_kinds(lambda: result.ledger, about)
    # Only asking for the detail by name gives up the seal.
    return totals | detail if result.sealed else detail | totals


@kinds.register
def _scorecard(score: Scorecard) -> Kinds:
    row, about = score.to_pandas().assign(name="total"), f"{score.size_text}."
    return {
        "net": lambda: charts.nets("Net in total", row, "name", about),
        "brier": lambda: charts.brier_deltas("Accuracy in total", row, "name", about),
    }


@kinds.register
def _sweep(result: Sweep) -> Kinds:
    table = result.results
    genes = [gene for gene in result.genes if table[gene].nunique() > 1] or [result.genes[0]]
    genes.sort(key=lambda gene: (gene != "min_edge", gene != "kelly"))
    about = f"{counted(len(table), 'genome')} on {result.pack.label}, split opt."
    about += charts.UNPRICED * result.before_research_costs

    def note(shown: int) -> str:
        return about + " Each point is at its best over the other genes." * (len(genes) > shown)

    curve: Kinds = {"curve": lambda: charts.gene_curve(table, genes[0], note(1))}
    if len(genes) == 1:
        return curve
    return {"heatmap": lambda: charts.heat_map(table, genes[0], genes[1], note(2)), **curve}


@kinds.register
def _comparison(result: Comparison) -> Kinds:
    return genome_kinds(result.scores, f"Pack {result.pack.label}, split {result.split}.")


def genome_kinds(scores: pd.DataFrame, about: str) -> Kinds:
    """For a table with a scorecard for each ``genome``."""
    return {
        "brier": lambda: charts.brier_deltas("Accuracy by genome", scores, "genome", about),
        "net": lambda: charts.nets("Net by genome", scores, "genome", about),
        "cost": lambda: charts.cost_and_brier(scores["genome"], scores, about),
    }


@kinds.register
def _pack(pack: Pack) -> Kinds:
    about = f"Pack {pack.label}, split opt."

    def opt() -> pd.DataFrame:
        return pack.columns("category", "price", "payout").iloc[pack.rows("opt")]

    def categories() -> Chart:
        counts = opt()["category"].value_counts().to_frame()
        return charts.bars("Snapshots by category", counts, "Snapshots", about)

    def reliability() -> Chart:
        rows = opt()
        bins = calibration(rows["price"].to_numpy(), rows["payout"].to_numpy())
        return charts.reliability({"the price": bins}, about)

    def splits() -> Chart:
        sizes = pack.table().set_index("split")[["snapshots", "events"]]
        return charts.bars("The splits", sizes, "Count", f"Pack {pack.label}.")

    return {"categories": categories, "reliability": reliability, "splits": splits}


@kinds.register
def _genome(named: NamedGenome) -> Kinds:
    def genes() -> Chart:
        table = named.table().set_index("category")
        betting = [own.trades for own in named.genome.tables]
        return charts.genes(table.assign(trades=betting), f"Genome {named.name}.")

    return {"genes": genes}


@kinds.register
def leaderboard_kinds(board: Leaderboard) -> Kinds:
    rows = board.forecasters[board.forecasters["answered"] > 0]
    about = f"Every settled event of {board.label}."

    def weights() -> Chart:
        table = pd.concat([rows, pd.DataFrame([board.consensus] * bool(board.consensus))])
        unverified = table["verified"].eq(False).map({True: " (unverified)", False: ""})
        return charts.intervals(
            "Who knows more than the price?", table["name"] + unverified,
            table[["weight", "weight_low", "weight_high"]],
            "How much of its gap from the price to believe", about, money=False, weights=True,
        )  # fmt: skip

    def brier() -> Chart:
        note = f"Each on the snapshots that it answered.\n{about}"
        return charts.brier_deltas("Accuracy by forecaster", rows, "name", note)

    return {"weights": weights, "brier": brier} if len(rows) else {}

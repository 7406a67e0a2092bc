"""Paper records written by hand, and a workspace whose champion has earned real twins."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import tomli_w

from brierlab.journal.paper import (
    Correction,
    PaperBet,
    PaperForecast,
    PaperSale,
    RecordedSnapshot,
    Resolved,
    line,
)
from brierlab.journal.promotion import Promotion
from brierlab.record.book import paper_state
from brierlab.record.real_book import real_record
from brierlab_live.positions import Holdings
from brierlab_live.real import twin
from brierlab_live.real.mode import RealMode
from brierlab_live.trade import settlement
from brierlab_strategy.genome import Genes, Genome, Stat
from brierlab_strategy.records import Quote, Resolution, Snapshot
from support.brokers import FakeBrokers
from support.paper_loop import open_bets

START = datetime(2026, 8, 1, 9, tzinfo=UTC)
# Needs no forecaster: it thinks that everything is likelier than its price.
OPTIMIST = Genome(default=Genes(stat=Stat(bias=1.0)))


def paper_bet(market_id, price=0.2, *, at=START, stake=10.0, fee_rate=0.0, **fields) -> PaperBet:
    defaults = {
        "id": f"{fields.get('genome', '')}{market_id}@{at}", "venue": "polymarket",
        "genome": OPTIMIST.id, "role": "champion", "category": "politics", "event_id": market_id,
        "question": f"Simulated {market_id}?", "side": "yes", "label": "Yes", "probability": 0.9,
        "edge": 0.1, "research_usd": 0.0, "overhead_usd": 0.0, "max_event_usd": 20.0,
        "bound": "max_bet_usd", "volume_usd": 100_000.0,
    }  # fmt: skip
    return PaperBet(
        market_id=market_id, decided_at=at, price=price, ask=price, stake_usd=stake,
        shares=stake / price, fee_rate=fee_rate, fee_usd=stake * fee_rate * (1 - price),
        **(defaults | fields),
    )  # fmt: skip


def snapshot_of(bet: PaperBet) -> Snapshot:
    return Snapshot(
        bet.venue, bet.market_id, bet.decided_at, Quote(bet.price), bet.fee_rate, bet.event_id,
        bet.category, bet.question,
    )  # fmt: skip


def opened(bet):
    shared = {
        name: getattr(bet, name) for name in vars(bet).keys() & PaperForecast.__dataclass_fields__
    }
    forecast = PaperForecast(**shared, bought=(), skipped=None)
    return [line(RecordedSnapshot(snapshot=snapshot_of(bet))), line(forecast), line(bet)]


def settled(bet, payout, at=None):
    at = at or bet.decided_at + timedelta(minutes=1)
    news = Resolution("void" if payout is None else "resolved", payout, at)
    resolved = Resolved(
        venue=bet.venue, market_id=bet.market_id, status=news.status, payout=payout, resolved_at=at
    )
    return [line(resolved), line(settlement(bet, news, at))]


def corrected(bet):
    undo = {"was_status": "resolved", "was_payout": 1.0, "bets": (bet.id,)}
    return [line(Correction(venue=bet.venue, market_id=bet.market_id, **undo))]


def write_record(journal, payouts, price=0.2, name="past", at=START - timedelta(days=30), **fields):
    """One event for each payout, each settled before the next is bet on."""
    bets = [paper_bet(f"{name}{n}", price, at=at, **fields) for n in range(len(payouts))]
    pairs = zip(bets, payouts, strict=True)
    journal.extend([row for bet, won in pairs for row in opened(bet) + settled(bet, won)], at)
    return bets


class RealTrader:
    """Each of `place`, `send` and `settle` is a new process, as far as memory goes."""

    def __init__(self, workspace, venues, genome=OPTIMIST):
        self.workspace, self.venues, self.brokers = workspace, venues, FakeBrokers(venues)
        self.live, self.genome = workspace.journal("live"), genome.id
        self.sales = 0
        venues.configure(workspace, attempts=1)
        self.configure()
        self.promote(genome)
        for venue in ("polymarket", "manifold"):
            write_record(self.live, [1.0] * 12, name=venue, venue=venue, genome=genome.id)

    def configure(self, **settings):
        self.brokers.configure(self.workspace, **settings)

    def write(self, relative, settings):
        path = self.workspace.root / relative
        path.parent.mkdir(exist_ok=True)
        path.write_text(tomli_w.dumps(settings))

    def promote(self, genome):
        stored = genome.model_dump(mode="json")
        promotion = Promotion(
            id=genome.id, name="champion", at=START, genome=stored, recipes=stored["recipes"],
            basis="first",
        )  # fmt: skip
        self.workspace.journal("lab").append("promotion", vars(promotion))

    def real(self):
        return RealMode(self.workspace, self.venues.clock)

    def wait(self, **time):
        self.brokers.catch_up()
        self.venues.now += timedelta(**time)

    def paper(self, market, side="yes", **fields) -> PaperBet:
        """Journal the champion's paper bet at the market's price."""
        pool = market.venue == "manifold"
        bid, ask = (market.price, market.price) if pool else market.touch()
        defaults = {
            "venue": market.venue, "event_id": market.event, "volume_usd": market.volume,
            "fee_rate": 0.0 if pool else 0.05, "probability": 0.9 if side == "yes" else 0.1,
        }  # fmt: skip
        price = round(ask if side == "yes" else 1 - bid, 6)
        bet = paper_bet(market.id, price, at=self.venues.now, side=side, **(defaults | fields))
        bet = replace(bet, genome=self.genome)
        self.live.extend(opened(bet), self.venues.now)
        return bet

    def send(self, *bets) -> str:
        listed = self.venues.of("polymarket")
        assets = {f"polymarket:{market.id}": market.assets for market in listed}
        return " ".join(twin.place_twins(self.real(), bets, assets))

    def paper_sale(self, *bets, fraction=1.0, **fields) -> PaperSale:
        """Journal their sale at the market's bid, on a forecast of 10% for their side."""
        first, market = bets[0], self.venues.markets[bets[0].market_id]
        bid, ask = (market.price,) * 2 if market.venue == "manifold" else market.touch()
        price = round(bid if first.side == "yes" else 1 - ask, 6)
        shares = fraction * sum(bet.shares for bet in bets)
        shared = {n: getattr(first, n) for n in vars(first).keys() & PaperSale.__dataclass_fields__}
        self.sales += 1
        own = {
            "id": f"sale {self.sales}", "decided_at": self.venues.now, "why": "exit_edge",
            "probability": 0.1 if first.side == "yes" else 0.9, "least_edge": 0.0, "bid": price,
            "bets": tuple(bet.id for bet in bets), "fraction": fraction, "shares": shares,
            "proceeds_usd": shares * price,
            "fee_usd": shares * first.fee_rate * price * (1 - price),
        }  # fmt: skip
        sale = PaperSale(**(shared | own | fields))
        account = paper_state(self.workspace).account(self.genome).copy()
        closed = Holdings(account).note_sale(sale)
        self.live.extend(list(map(line, [sale, *closed])), self.venues.now)
        return sale

    def sell(self, *_sales) -> str:
        """Whatever the journals say is owed. A test passes its sales only to have made them."""
        return " ".join(twin.sell_twins(self.real()))

    def place(self, venue, side="yes", **market) -> str:
        return self.send(self.paper(self.venues.add(venue, **market), side))

    def resolve(self, market, payout):
        self.venues.resolve(market, payout)
        for bet in open_bets(self.workspace).values():
            if bet.market_id == market.id:
                self.live.extend(settled(bet, payout, self.venues.now), self.venues.now)

    def settle(self) -> str:
        return " ".join(twin.settle_twins(self.real()))

    def record(self) -> dict:
        return real_record(workspace=self.workspace).to_dict()

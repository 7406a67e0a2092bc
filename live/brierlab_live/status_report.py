"""The loop at a glance. It reads only checkpoints and imports no numpy, so it answers at once."""

from collections import Counter
from datetime import UTC, date, datetime
from typing import Any

from brierlab.core.display import Message, Result, counted, data_frame, usd
from brierlab.gates.health import Health, health
from brierlab.gates.real_money import GateStatus, gate_status
from brierlab.journal.paper import PaperSale, Tick
from brierlab.record.accounts import Account
from brierlab.record.book import open_book
from brierlab.record.lineup import lineup
from brierlab.record.real_book import RealRecord, real_record
from brierlab.record.unsold import unsold, unsold_counts, unsold_sentences
from brierlab.workspace import Workspace, WorkspaceLike, open_workspace
from brierlab_live.settings import LiveSettings, live_settings
from brierlab_strategy.errors import InputError, NewerFormat
from brierlab_strategy.limits import Limits

SHOWN_POSITIONS, SHOWN_OUTAGES = 10, 3
LIMIT_DAYS = 7


class WithHealth(Result):
    """A result that says how the loop is, and that exits non-zero if it is stopped."""

    condition: Health

    @property
    def health(self) -> str:
        """running, degraded, stopped, halted or new."""
        return self.condition.state

    @property
    def failed(self) -> bool:
        return self.condition.failed


class HealthReport(Message, WithHealth):
    """For when there is little else to say, as when no tick ran or the record cannot be read."""

    def to_dict(self) -> dict[str, Any]:
        return {**self.condition.to_dict(), "halted": self.health == "halted", **self.data}

    def sentences(self) -> list[str]:
        return [*self.condition.sentences(), *super().sentences()]


class Status(WithHealth):
    """An account's ``net_usd`` has its open bets at the latest mid, less fees and research."""

    now: datetime
    halted: bool
    champion: str | None
    accounts: list[dict[str, Any]]
    positions: list[dict[str, Any]]
    last_tick: Tick | None
    ticks: int
    missed_ticks: int
    outages: int
    recent_outages: list[dict[str, Any]]
    model_spent_usd: float
    daily_model_usd: float
    gate: GateStatus
    real: RealRecord
    unsold_twins: dict[str, int]
    costliest_limit: dict[str, Any] | None

    def to_dict(self) -> dict[str, Any]:
        real = self.real.summary()
        totals = {key: real[key] for key in ("venues", "unknown", "blocked", "refusals")}
        own = {**vars(self), "gate": self.gate.to_dict()["standings"], "real": totals}
        return {**own.pop("condition").to_dict(), **own}

    def to_pandas(self) -> Any:
        return data_frame(self.positions)

    def summary(self) -> list[str]:
        """The champion, the limit that costs most and the gate, in a line each."""
        own = [_account_line(row) for row in self.accounts if row["genome"] == self.champion]
        return [*own, *_limit_lines(self.costliest_limit), self.gate.sentences()[0]]

    def sentences(self) -> list[str]:
        lines = self.condition.sentences()
        if self.champion is None:
            lines.append("Nothing is promoted, so ticks only take snapshots.")
        lines += map(_account_line, self.accounts)
        own = [row for row in self.positions if row["genome"] == self.champion]
        if own:
            lines.append(f"The champion's open bets ({len(own)}), largest change first:")
            own.sort(key=lambda row: -abs(row["unrealised_usd"]))
            lines += map(_position_line, own[:SHOWN_POSITIONS])
        if (tick := self.last_tick) is not None:
            minutes = (self.now - tick.started_at).total_seconds() / 60
            lines += [
                f"Last tick: {tick.mode}, {minutes:,.0f} minutes ago. {funnel_text(tick)}".strip(),
                f"{counted(self.ticks, 'tick')}, {self.missed_ticks:,} missed, "
                f"{counted(self.outages, 'outage')}.",
            ]
        for outage in self.recent_outages[-SHOWN_OUTAGES:]:
            lines.append(f"  {outage['at'][:16]} {outage_text(outage)}")
        budget = f"Models today: {usd(self.model_spent_usd)} of {usd(self.daily_model_usd)}."
        hint = " Set daily_model_usd in config/live.toml to call any."
        lines.append(budget + hint * (not self.daily_model_usd))
        lines += _limit_lines(self.costliest_limit)
        return [
            *lines,
            *self.gate.sentences(),
            *self.real.sentences(),
            *unsold_sentences(self.unsold_twins),
        ]


def funnel_text(tick: Tick) -> str:
    counts = ", ".join(f"{name} {count:,}" for name, count in tick.funnel.items())
    return f"Funnel: {counts}." if counts else ""


def sale_text(sale: PaperSale) -> str:
    return "".join(filter(str.isprintable, f"On {sale.key} it {sale.in_words()}"))


def outage_text(outage: dict[str, Any]) -> str:
    text = f"{outage['venue']}, {outage['during']}: {outage['problem']}"
    return "".join(filter(str.isprintable, " ".join(text.split())))


def _limit_lines(limit: dict[str, Any] | None) -> list[str]:
    if limit is None:
        return []
    change = f" Change {limit['name']} in {limit['file']}." if limit["file"] else ""
    return [
        f"The limit that costs most is {limit['name']}: it turned a market away "
        f"{counted(limit['turned_away'], 'time')} in {LIMIT_DAYS} days ({limit['share']:.0%} of "
        f"the total for all limits).{change}"
    ]


def _costliest_limit(by_day: dict[date, dict[str, int]], today: date) -> dict[str, Any] | None:
    lately = (Counter(own) for day, own in by_day.items() if 0 <= (today - day).days < LIMIT_DAYS)
    if not (totals := sum(lately, Counter[str]())):
        return None
    ((name, count),) = totals.most_common(1)
    homes = {
        "config/limits.toml": Limits.model_fields,
        "config/live.toml": LiveSettings.model_fields,
    }
    return {
        "name": name,
        "turned_away": count,
        "share": count / totals.total(),
        "file": next((file for file, fields in homes.items() if name in fields), None),
    }


def _account_line(row: dict[str, Any]) -> str:
    early = f"{row['closed_early']:,} closed early, " * bool(row["closed_early"])
    several = f" in {counted(row['open_markets'], 'market')}" * (row["open_markets"] < row["open"])
    return (
        f"{row['role'].capitalize()} {row['name']}: net {usd(row['net_usd'], signed=True)} at "
        f"market, cash {usd(row['cash_usd'])}, {row['open']} open{several}, "
        f"{row['settled']:,} settled, {early}{counted(row['forecasts'], 'forecast')}."
    )


def _position_line(row: dict[str, Any]) -> str:
    # A market's title is a stranger's text, and must not be able to drive the terminal.
    title = "".join(filter(str.isprintable, f"{row['label']}: {row['question'][:60]}"))
    sold = f"  ({row['sold']:.0%} sold)" * bool(row["sold"])
    return (
        f"  {usd(row['unrealised_usd'], signed=True):>8}  {usd(row['stake_usd'])} at "
        f"{row['ask']:.2f}, now {row['mark']:.2f}  {row['venue']}:{row['market_id']}  {title}{sold}"
    )


def status(
    *, now: datetime | None = None, workspace: WorkspaceLike = None
) -> Status | HealthReport:
    """The health, accounts marked to market, the last tick, the budget and the real-money gate.

    If a setting or the journal cannot be read, there is only the health, which says so.
    """
    workspace, now = open_workspace(workspace), now or datetime.now(UTC)
    try:
        return _status(workspace, now)
    except NewerFormat:  # a later release may be running the loop perfectly well
        raise
    except (InputError, OSError) as error:
        return HealthReport(health(workspace, now, error=error), "")


def _status(workspace: Workspace, now: datetime) -> Status:
    settings, real = live_settings(workspace), real_record(workspace=workspace)
    with open_book(workspace) as book:
        unsold_twins = unsold_counts(unsold(real.recent, book), now)
        state, running = book.state, lineup(workspace)
        marked = {
            id_: list(map(book.position, a.open.values())) for id_, a in state.accounts.items()
        }
    champion = running.champion.id if running.champion else None
    roles = running.roles(id_ for id_, held in marked.items() if held)
    names, bankroll = running.labels(), workspace.limits().bankroll_usd
    accounts, positions = [], []
    for id_, role in roles.items():
        account, held = state.account(id_), marked.get(id_, [])
        positions += held
        totals = _totals(account, bankroll, sum(row["value_usd"] for row in held))
        accounts.append({"genome": id_, "name": names.get(id_, id_), "role": role, **totals})
    condition = health(workspace, now, book=book)
    return Status(
        condition, now, condition.state == "halted", champion, accounts, positions,
        state.last_tick, state.ticks, condition.missed_ticks, state.outages, state.recent_outages,
        round(state.model_spend_usd(now.date()), 6), settings.daily_model_usd,
        gate_status(champion, workspace=workspace), real, unsold_twins,
        _costliest_limit(state.turned_away, now.date()),
    )  # fmt: skip


def _totals(account: Account, bankroll_usd: float, value_usd: float) -> dict[str, Any]:
    return {
        "cash_usd": round(bankroll_usd + account.flow_usd, 6),
        "net_usd": round(account.flow_usd + value_usd - account.research_usd, 6),
        "fees_usd": round(account.fees_usd, 6),
        "research_usd": round(account.research_usd, 6),
        "forecasts": account.forecasts,
        "bets": account.bets,
        "sales": account.sales,
        "open": len(account.open),
        "open_markets": len(account.markets()),
        "settled": account.settled,
        "closed_early": account.closed_early,
    }

"""What has changed since the operator was last told."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta

from brierlab.core.clock import wall_clock
from brierlab.core.display import counted, usd
from brierlab.core.log import Cursor, JournalEntry
from brierlab.gates.health import Health, recent_ticks
from brierlab.gates.real_money import gate_status
from brierlab.record.book import open_book
from brierlab.record.lineup import lineup
from brierlab.record.real_book import money, real_record
from brierlab.record.troubles import kind_of, named
from brierlab.workspace import Workspace
from brierlab_live.alerts.delivery import Alert
from brierlab_live.settings import live_settings
from brierlab_live.status_report import Status, status

# Anything older is history, as after a time with alerts switched off.
NEWS_FOR = timedelta(days=3)
SHOWN_FILLS = 5


@dataclass
class Told:
    """``troubles`` has each kind that was alerted, and whether it then stopped the loop.

    ``read_to`` is by stream, and ``gate`` by venue and category. Until a source has been looked
    at once, nothing in it is news.
    """

    greeted: bool = False
    troubles: dict[str, bool] = field(default_factory=dict)
    budget_on: date | None = None
    digest_on: date | None = None
    read_to: dict[str, Cursor] = field(default_factory=dict)
    gate: dict[str, str] | None = None
    outbox: list[Alert] = field(default_factory=list)


def news(workspace: Workspace, told: Told, health: Health, now: datetime) -> list[Alert]:
    """The alerts that are due. ``told`` is brought up to date."""
    alerts = [*_health(told, health), *_budget(told, health, now), *events(workspace, told, now)]
    with suppress(Exception):  # a config or record that cannot be read is in the health
        alerts += _digest(workspace, told, now)
    if not told.greeted:
        told.greeted = True
        alerts.insert(0, Alert("alerts are on", f"Alerts are on. The loop is {health.state}."))
    return alerts


def events(workspace: Workspace, told: Told, now: datetime) -> list[Alert]:
    sources: list[Callable[[Workspace, Told, datetime], Iterator[Alert]]]
    sources, alerts = [_promotions, _gate, _fills], []
    for source in sources:
        with suppress(Exception):  # one damaged stream must not silence the others
            alerts += list(source(workspace, told, now))
    return alerts


def _health(told: Told, health: Health) -> Iterator[Alert]:
    for finding in health.findings:
        trouble = finding.trouble
        # A failure to deliver would be told only once it was over.
        if not finding.confirmed or kind_of(trouble).notice or trouble.kind == "alerts":
            continue
        if trouble.kind not in told.troubles or trouble.stops > told.troubles[trouble.kind]:
            told.troubles[trouble.kind] = trouble.stops
            word = (
                "halted" if trouble.kind == "halt" else "stopped" if trouble.stops else "degraded"
            )
            text = f"{word.capitalize()}. {trouble.cause} {trouble.remedy}"
            yield Alert(word, text, "failure" if word == "stopped" else "warning")
    over = told.troubles.keys() - {trouble.kind for trouble in health.troubles} - health.just_over
    # While nothing runs, a trouble that is not seen may only be hidden.
    if over and health.state not in ("stopped", "halted"):
        told.troubles = {kind: own for kind, own in told.troubles.items() if kind not in over}
        ended = (f"No longer so: {named(kind).cause}" for kind in sorted(over))
        text = "\n".join([health.sentences()[0], *dict.fromkeys(ended)])
        if health.state == "degraded":
            yield Alert("partly recovered", text, "warning")
        else:
            yield Alert("recovered", text, "success")


def _budget(told: Told, health: Health, now: datetime) -> Iterator[Alert]:
    for trouble in health.troubles:
        if trouble.kind == "budget_gone" and told.budget_on != now.date():
            told.budget_on = now.date()
            yield Alert("budget gone", f"{trouble.cause} {trouble.remedy}", "warning")


def _promotions(workspace: Workspace, told: Told, now: datetime) -> Iterator[Alert]:
    names = lineup(workspace).labels()
    for entry in _unread(workspace, "lab", ("promotion", "rollback"), told, now):
        name, why = names.get(entry.data["id"], entry.data["id"]), entry.data.get("reason")
        did = "Rolled back" if entry.kind == "rollback" else f"Promoted ({entry.data['basis']})"
        yield Alert(entry.kind, f"{did}: {name}." + f" Reason: {why}" * bool(why))


def _gate(workspace: Workspace, told: Told, now: datetime) -> Iterator[Alert]:
    champion = lineup(workspace).champion
    standings = gate_status(champion.id, workspace=workspace).standings if champion else []
    before, told.gate = told.gate, {f"{own.venue} {own.category}": own.state for own in standings}
    if before is None:
        return
    for record in sorted(before.keys() | told.gate.keys()):
        was, state = before.get(record, "locked"), told.gate.get(record, "locked")
        if state == "unlocked" != was:
            yield Alert(state, f"Real money is unlocked for {record}.", "success")
        elif state != was and (was == "unlocked" or state == "benched"):
            yield Alert(state, f"{record} is {state}: its bets get no real twins.", "warning")


def _fills(workspace: Workspace, told: Told, now: datetime) -> Iterator[Alert]:
    lines, entries = [], _unread(workspace, "real", ("outcome",), told, now)
    spends = real_record(workspace=workspace).recent.spends if entries else {}
    for spend in filter(None, (spends.get(entry.data["id"]) for entry in entries)):
        order, outcome = spend.intent.order, spend.outcome
        if order and outcome and outcome.filled and not spend.intent.practice:
            amount = money(order.venue, outcome.proceeds_usd if spend.is_sale else spend.cost_usd)
            lines.append(
                f"{amount} {'from selling' if spend.is_sale else 'for'} {outcome.shares:,.2f} "
                f"{order.side.upper()} on {order.key}: {' '.join(order.question.split())[:80]}"
            )
    for first in range(0, len(lines), SHOWN_FILLS):
        some = lines[first : first + SHOWN_FILLS]
        yield Alert("real fills", "\n".join([f"{counted(len(some), 'real fill')}:", *some]))


def _unread(
    workspace: Workspace, stream: str, kinds: tuple[str, ...], told: Told, now: datetime
) -> list[JournalEntry]:
    journal = workspace.journal(stream)
    head = journal.head()
    # Moved on first, so that a place which a repair or a restore removed is tried only once.
    after, told.read_to[stream] = told.read_to.get(stream, head), head
    since = min(now, wall_clock()) - NEWS_FOR
    return [e for e in journal.read(kinds, after) if e.cursor.seq <= head.seq and e.at >= since]


def _digest(workspace: Workspace, told: Told, now: datetime) -> Iterator[Alert]:
    hour = live_settings(workspace).alerts.digest_hour
    if hour is None or now.hour < hour or told.digest_on == now.date():
        return
    if not isinstance(found := status(now=now, workspace=workspace), Status):
        return
    with open_book(workspace) as book:
        ticks = [t for t in recent_ticks(book) if abs(now - t.started_at) < timedelta(days=1)]
    day = (
        f"Last 24 hours: {counted(len(ticks), 'tick')}, "
        f"{counted(sum(tick.forecasts for tick in ticks), 'forecast')}, "
        f"{counted(sum(tick.bets for tick in ticks), 'paper bet')}, "
        f"{counted(sum(tick.sales for tick in ticks), 'sale')}, "
        f"{sum(tick.settled for tick in ticks):,} settled, "
        f"{usd(sum(tick.spent_usd for tick in ticks))} on models."
    )
    told.digest_on = now.date()
    yield Alert("daily digest", "\n".join([found.condition.sentences()[0], day, *found.summary()]))

"""Comparing each broker's own record with the journal, both ways. It only reads from brokers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from brierlab.core.display import counted
from brierlab.journal.real import Activity, Audit
from brierlab.record.real_book import (
    RECONCILE,
    RealBook,
    loss_problem,
    money,
    unknown_problem,
)
from brierlab.record.spends import Spend
from brierlab.venues.registry import open_venue
from brierlab.workspace import Workspace
from brierlab_live.real.broker import Broker, problem
from brierlab_live.real.config import BROKERS, open_broker, real_config
from brierlab_live.real.mode import RealMode

# A feed may show its rows late or out of order, so each audit reads this far behind the last.
OVERLAP = timedelta(hours=1)
# Room for figures that a broker, or an operator declaring a result, has rounded.
SLACK_SHARES, SLACK_USD = 0.011, 0.02
CASH, NAMED = "cash", 3


@dataclass(frozen=True)
class Comparison:
    """``audit`` is what to record once the ``differences`` are accounted for."""

    audit: Audit
    differences: list[Activity]

    @property
    def problem(self) -> str:
        if not self.differences:
            return ""
        said = "; ".join(map(describe, self.differences[:NAMED]))
        if rest := self.differences[NAMED:]:
            said += f"; and {counted(len(rest), 'more difference')}"
        return f"{_name(self.audit.venue)} and the journal disagree: {said}. {RECONCILE}"


def audit_problems(real: RealMode, record: bool) -> list[str]:
    """Why nothing may be spent, if anything is unaccounted for or a broker cannot be asked."""
    with real.locked() as book:
        if why := unknown_problem(book):  # until then, neither record is final
            return [why]
        lost = loss_problem(real.workspace, book)
        problems = [lost] if lost else []
        for venue, found in compare_all(real):
            said = found if isinstance(found, str) else found.problem
            problems += [said] if said else []
            if record and said and said != book.disputes.get(venue):
                real.record("dispute", {"venue": venue, "problem": said})
            elif record and not said and not lost and isinstance(found, Comparison):
                record_audit(real, book, found.audit)
        return problems


def compare_all(real: RealMode) -> Iterator[tuple[str, Comparison | str]]:
    """Each broker that is on, or why it could not be asked. Nothing may be in flight."""
    config = real_config(real.workspace)
    with real.locked() as book:
        for venue in BROKERS:
            if not config.brokers_on(venue):
                if venue in book.disputes:  # or switching it off would free the caps
                    yield venue, f"{_name(venue)} was switched off unaccounted for. {RECONCILE}"
                continue
            found: Comparison | str
            try:
                broker = open_broker(real.workspace, config, venue)
                found = compare(broker, book, book.timeline.now(real.clock()))
            except Exception as error:  # an account that cannot be read is not accounted for
                found = f"{_name(venue)}'s record could not be read. {problem(error)}"
            yield venue, found


def record_audit(real: RealMode, book: RealBook, audit: Audit) -> None:
    venue = audit.venue
    if audit != book.audits.get(venue) or book.spent_since_audit[venue] or venue in book.disputes:
        real.record("audit", vars(audit))


def compare(broker: Broker, book: RealBook, now: datetime) -> Comparison:
    venue, last = broker.venue, book.audits.get(broker.venue)
    since = last.since if last else None
    adopted = [one for one in book.adopted_positions() if one.venue == venue]
    ours = [s for s in book.spends.values() if s.intent.venue == venue and s.cost_usd]
    ours = [spend for spend in ours if spend.intent.purpose != "mech"]
    held = [_as_activity(spend) for spend in ours if spend.intent.order and spend.paid_usd is None]
    cash_usd = round(broker.cash_usd(), 6)
    shown = broker.statement(since, [*held, *adopted])
    differences, closed = [], set[str]()
    if shown is not None:
        shown = _naming_declared(shown, ours)
        known = _known_shares(book, venue, [_as_activity(spend) for spend in ours])
        news = [one for one in shown if not one.settlement and _is_news(one, last, now)]
        differences = list(_unrecorded(news, known))
        gone = list(_gone(shown, held, _known_shares(book, venue, held, only_losses=True)))
        ended = _resolved(broker.workspace, venue, [*differences, *gone, *adopted])
        differences = [replace(d, open=d.open and d.market_id not in ended) for d in differences]
        # Winning shares can be redeemed before their paper twin settles.
        differences += [one for one in gone if one.market_id not in ended]
        still = {one.reference for one in shown if one.open}
        closed = {a.reference for a in adopted if a.reference not in still or a.market_id in ended}
    if last:
        expected_usd = last.cash_usd - book.spent_since_audit[venue]
        short_usd = expected_usd - cash_usd - sum(one.cost_usd for one in differences)
        if short_usd > SLACK_USD:
            differences.append(
                Activity(venue=venue, market_id="", reference=CASH, cost_usd=round(short_usd, 6))
            )
    times = {one.reference: one.at for one in shown or () if one.at}
    since = max(filter(None, [since, *(at - OVERLAP for at in times.values())]), default=None)
    seen = tuple(sorted(name for name, at in times.items() if since and at >= since))
    audit = Audit(
        venue=venue, cash_usd=cash_usd, since=since, seen=seen, closed=tuple(sorted(closed))
    )
    return Comparison(audit, differences)


def describe(one: Activity) -> str:
    cost = money(one.venue, one.cost_usd)
    if one.reference == CASH:
        return f"{cost} has left the account unexplained"
    # A broker's words are a stranger's, and must not be able to drive the terminal.
    name = one.title or (one.key if one.market_id else f"asset {one.reference}")
    where = "".join(filter(str.isprintable, name[:60]))
    when = f" at {one.at:%F %H:%M} UTC" if one.at else ""
    if one.purpose == "comment":
        return f"a comment on {where}{when} is not in the journal"
    if one.shares < 0:
        return f"{-one.shares:.2f} shares of {where} were sold or are missing{when}"
    return f"{one.shares:.2f} shares of {where}, bought for {cost}{when}, are not in the journal"


def _name(venue: str) -> str:
    return BROKERS[venue][0].name.capitalize()


def _as_activity(spend: Spend) -> Activity:
    intent, outcome = spend.intent, spend.outcome
    assert outcome is not None
    token = intent.order.token_id if intent.order else None
    return Activity(
        venue=intent.venue, market_id=intent.market_id, purpose=intent.purpose,
        reference=outcome.reference or token or intent.id, shares=outcome.shares,
        cost_usd=outcome.cost_usd,
    )  # fmt: skip


def _naming_declared(shown: Sequence[Activity], ours: Sequence[Spend]) -> list[Activity]:
    """A result that the operator declared has no reference, so it takes the likeliest row's."""
    shown = list(shown)
    recorded = {_as_activity(spend).reference: spend for spend in ours}
    for name, spend in recorded.items():
        if name == spend.intent.id:
            own = _as_activity(spend)
            like = [
                index
                for index, one in enumerate(shown)
                if (one.key, one.purpose) == (own.key, own.purpose)
                and one.reference not in recorded
            ]
            if like:
                index = min(like, key=lambda index: abs(shown[index].shares - own.shares))
                shown[index] = replace(shown[index], reference=name, shares=own.shares)
    return shown


def _known_shares(
    book: RealBook, venue: str, ours: Sequence[Activity], only_losses: bool = False
) -> dict[str, float]:
    adopted = [one.activity for one in book.adopted if one.activity.venue == venue]
    shares: dict[str, float] = defaultdict(float)
    for one in (*ours, *(a for a in adopted if a.shares < 0 or not only_losses)):
        shares[one.reference] += one.shares
    return shares


def _is_news(one: Activity, last: Audit | None, now: datetime) -> bool:
    if one.at is None:
        return True
    if last is None:
        # An account has a past. Only what could be ours, and bear on a cap, needs accounting for.
        return now - one.at < timedelta(days=1) or (one.open and not one.by_hand)
    return (last.since is None or one.at >= last.since) and one.reference not in last.seen


def _unrecorded(news: Sequence[Activity], known: dict[str, float]) -> Iterator[Activity]:
    for one in news:
        if one.reference not in known:
            yield one
        elif (extra := one.shares - known[one.reference]) > SLACK_SHARES:
            cost_usd = round(one.cost_usd * extra / one.shares, 6)
            yield replace(one, shares=round(extra, 6), cost_usd=cost_usd)


def _gone(
    shown: Sequence[Activity], held: Sequence[Activity], known: dict[str, float]
) -> Iterator[Activity]:
    there = {one.reference: one.shares for one in shown}
    for name, one in {one.reference: one for one in held}.items():
        if (missing := known[name] - there.get(name, 0.0)) > SLACK_SHARES:
            yield replace(one, shares=-round(missing, 6), cost_usd=0.0)


def _resolved(workspace: Workspace, venue: str, lines: Sequence[Activity]) -> set[str]:
    ids = sorted({one.market_id for one in lines if one.market_id and one.purpose == "order"})
    found = open_venue(workspace, venue).resolutions(ids) if ids else {}
    return {market_id for market_id, news in found.items() if news.status != "pending"}

"""One account's own record against the journal, both ways. It only reads from the broker."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from brierlab.core.display import counted
from brierlab.journal.real import Activity, Audit, OfAccount
from brierlab.record.real_book import RECONCILE, RealBook, money
from brierlab.record.spends import Spend
from brierlab_live.real.broker import Broker

# A feed may show its rows late or out of order, so each audit reads this far behind the last.
OVERLAP = timedelta(hours=1)
# Room for figures that a broker, or an operator declaring a result, has rounded.
SLACK_SHARES, SLACK_USD = 0.011, 0.02
CASH, NAMED = "cash", 3


@dataclass(frozen=True)
class Comparison:
    """``audit`` is what to record once the ``differences`` are accounted for.

    ``payouts`` are the broker's figures, by order id, where it paid other than the journal says.
    """

    audit: Audit
    differences: list[Activity]
    payouts: dict[str, float]

    @property
    def problem(self) -> str:
        found = list(map(describe, self.differences))
        for name, paid_usd in self.payouts.items():
            found.append(f"{name} was paid {money(self.audit.venue, paid_usd)}, not as recorded")
        if not found:
            return ""
        said = "; ".join(found[:NAMED])
        if rest := found[NAMED:]:
            said += f"; and {counted(len(rest), 'more difference')}"
        return f"{titled(self.audit)} and the journal disagree: {said}. {RECONCILE}"


def compare(broker: Broker, book: RealBook, now: datetime) -> Comparison:
    owner = broker.owner
    last, ledger = book.audits.get(owner.ledger), owner.ledger
    since = last.since if last else None
    found = [one for one in book.adopted if one.activity.ledger == ledger]
    adopted = [one.activity for one in found if one.open and not one.own]
    ours = [s for s in book.spends.values() if s.intent.ledger == ledger and not s.was_found]
    ours = [s for s in ours if s.outcome and s.outcome.filled and s.intent.purpose != "mech"]
    open_ids = {s.intent.id for s in ours if s.intent.order and s.status == "filled"}
    behind = [s for s in ours if s.intent.order and open_ids & {s.intent.id, *s.order.sells}]
    cash_usd = round(broker.cash_usd(), 6)
    statement = broker.statement(since, [*map(_as_activity, behind), *adopted])
    settlements = [one for one in statement or () if one.settlement]
    shown = [one for one in statement or () if not one.settlement]
    differences, closed = [], set[str]()
    if statement is not None:
        shown, names = _naming_declared(shown, ours)
        taken = [one.activity for one in found]
        known = _shares_by_name([*_expected(ours, names), *taken])
        sales = {names[s.intent.id] for s in ours if s.is_sale} - {_token(s) for s in ours}
        news = [one for one in shown if _is_news(one, last, now)]
        differences = list(_unrecorded(news, known, sales))
        held = _expected(behind, names)
        known = _shares_by_name([*held, *(one for one in taken if one.shares < 0)])
        gone = list(_gone(shown, held, known))
        ended = _resolved(broker, [*differences, *gone, *adopted])
        ended |= {one.market_id for one in settlements}
        differences = [replace(d, open=d.open and d.market_id not in ended) for d in differences]
        # Winning shares can be redeemed before their paper twin settles.
        differences += [one for one in gone if one.market_id not in ended]
        still = {one.reference for one in shown if one.open}
        closed = {a.reference for a in adopted if a.reference not in still or a.market_id in ended}
    if last:
        expected_usd = last.cash_usd - book.spent_since_audit[ledger]
        short_usd = round(expected_usd - cash_usd - sum(one.cost_usd for one in differences), 6)
        if short_usd > SLACK_USD:
            differences.append(
                Activity(venue=owner.venue, market_id="", reference=CASH, cost_usd=short_usd)
            )
    # A settlement must stay in view until the journal has one to compare it with.
    open_markets = {spend.intent.market_id for spend in behind}
    awaited = [one.at for one in settlements if one.at and one.market_id in open_markets]
    times = {one.reference: one.at for one in shown if one.at}
    latest = min([max(times.values()), *awaited]) - OVERLAP if times else None
    since = max(filter(None, [since, latest]), default=None)
    seen = tuple(sorted(name for name, at in times.items() if since and at >= since))
    audit = Audit(
        cash_usd=cash_usd, since=since, seen=seen, closed=tuple(sorted(closed)), **vars(owner)
    )
    differences = [replace(one, **vars(owner)) for one in differences]
    return Comparison(audit, differences, dict(_other_payouts(settlements, ours)))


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


def titled(account: OfAccount) -> str:
    return account.broker_name.capitalize() + f" ({account.account})" * bool(account.account)


def _token(spend: Spend) -> str | None:
    return spend.intent.order.token_id if spend.intent.order else None


def _as_activity(spend: Spend) -> Activity:
    intent, outcome = spend.intent, spend.outcome
    assert outcome is not None
    return Activity(
        venue=intent.venue, market_id=intent.market_id, purpose=intent.purpose,
        reference=outcome.reference or _token(spend) or intent.id, cost_usd=outcome.cost_usd,
        shares=-outcome.shares if spend.is_sale else outcome.shares,
        proceeds_usd=outcome.proceeds_usd,
    )  # fmt: skip


def _expected(ours: Sequence[Spend], names: dict[str, str]) -> list[Activity]:
    """What the broker should show: under an asset, what is left; under an order, its size."""
    lines = []
    for spend in ours:
        own, name = _as_activity(spend), names[spend.intent.id]
        shares = spend.kept_shares if name == _token(spend) else abs(own.shares)
        lines.append(replace(own, reference=name, shares=shares))
    return lines


def _naming_declared(
    shown: Sequence[Activity], ours: Sequence[Spend]
) -> tuple[list[Activity], dict[str, str]]:
    """The rows, and the reference of each spend among them, by its id.

    A result that the operator declared has no reference, so it takes over the likeliest row.
    """
    shown = list(shown)
    names = {spend.intent.id: _as_activity(spend).reference for spend in ours}
    for spend in ours:
        if spend.outcome and not spend.outcome.reference:
            own, name, taken = _as_activity(spend), spend.intent.id, set(names.values())
            gaps = {
                index: abs(abs(one.shares) - abs(own.shares))
                for index, one in enumerate(shown)
                if (one.key, one.purpose) == (own.key, own.purpose) and one.reference not in taken
            }
            # A holding is named by its asset, and is no one order's row.
            if gaps := {i: gap for i, gap in gaps.items() if shown[i].at or not _token(spend)}:
                index, names[name] = min(gaps, key=gaps.__getitem__), name
                shown[index] = replace(shown[index], reference=name, shares=own.shares)
    return shown, names


def _shares_by_name(lines: Sequence[Activity]) -> dict[str, float]:
    shares: dict[str, float] = defaultdict(float)
    for one in lines:
        shares[one.reference] += one.shares
    return shares


def _is_news(one: Activity, last: Audit | None, now: datetime) -> bool:
    if one.at is None:
        return True
    if last is None:
        # An account has a past. Only what could be ours, and bear on a cap, needs accounting for.
        return now - one.at < timedelta(days=1) or (one.open and not one.by_hand)
    return (last.since is None or one.at >= last.since) and one.reference not in last.seen


def _unrecorded(
    news: Sequence[Activity], known: dict[str, float], sales: set[str]
) -> Iterator[Activity]:
    for one in news:
        # A sale is listed with negative shares, or as a purchase of the other side.
        shares = abs(one.shares) if one.reference in sales else one.shares
        if one.reference not in known:
            if one.at or not 0 < one.shares <= SLACK_SHARES:  # a sale can leave dust for good
                yield one
        elif (extra := shares - known[one.reference]) > SLACK_SHARES and shares > 0:
            cost_usd = round(one.cost_usd * extra / shares, 6)
            yield replace(one, shares=math.copysign(round(extra, 6), one.shares), cost_usd=cost_usd)
        elif one.at is None and shares < 0 and extra < -SLACK_SHARES:  # more have gone missing
            yield replace(one, shares=round(extra, 6))


def _gone(
    shown: Sequence[Activity], held: Sequence[Activity], known: dict[str, float]
) -> Iterator[Activity]:
    there = {one.reference: abs(one.shares) for one in shown}
    for name, one in {one.reference: one for one in held}.items():
        if (missing := known[name] - there.get(name, 0.0)) > SLACK_SHARES:
            yield replace(one, shares=-round(missing, 6), cost_usd=0.0, proceeds_usd=0.0)


def _other_payouts(
    settlements: Sequence[Activity], ours: Sequence[Spend]
) -> Iterator[tuple[str, float]]:
    for line in settlements:
        here = [s for s in ours if s.intent.order and s.intent.key == line.key and s.kept_shares]
        if not here or any(spend.paid_usd is None for spend in here):
            continue
        shares = sum(spend.kept_shares for spend in here)
        over_usd = line.proceeds_usd - sum(spend.paid_usd or 0.0 for spend in here)
        # The account may hold more of the market than ours, and so be paid more.
        only_ours = abs(abs(line.shares) - shares) <= SLACK_SHARES
        if over_usd < -SLACK_USD or (over_usd > SLACK_USD and only_ours):
            for spend in here:
                yield spend.intent.id, round(line.proceeds_usd * spend.kept_shares / shares, 6)


def _resolved(broker: Broker, lines: Sequence[Activity]) -> set[str]:
    ids = sorted({one.market_id for one in lines if one.market_id and one.purpose == "order"})
    found = broker.resolutions(ids) if ids else {}
    return {market_id for market_id, news in found.items() if news.status != "pending"}

"""Grouping markets that share their luck into events.

A given event id is never split. Other markets are linked by a Kalshi ticker's event part, a slug,
or a shared end with the same two sides or wording that differs only in a quantity or a contestant.
Last, events that ask one question on different venues are joined.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from brierlab.core.display import counted
from brierlab.packs.cross_venue import join_venues
from brierlab.packs.linking import connected, extract, says_nothing, substitute
from brierlab.packs.near_times import resolved_together
from brierlab.packs.store import microseconds

_TICKER = r"^(?P<key>[A-Z][A-Z0-9]*-\d\d[A-Z0-9]*)(?:-.+)?$"
_DATED_TICKER = r"^(?P<key>[A-Z][A-Z0-9]*-\d\d[A-Z]{3}[A-Z0-9]*)(?:-.+)?$"
_KALSHI_TICKER = r"^(?P<key>[A-Z][A-Z0-9]*-[A-Z0-9]+)(?:-.+)?$"
_GAME_SLUG = r"^(?P<key>(?:[a-z0-9]+-){3}\d{4}-\d\d-\d\d)(?:-.+)?$"
_WORDY_SLUG = r"^(?P<key>[a-z0-9]+(?:-[a-z0-9]+){3,})$"

# A bare number, as in "market 17", names something. A quantity has a unit, a fraction or a
# comparison beside it, and siblings differ in it.
_NUMBER = r"[-+]?[$€£]?\d+(?:[.,]\d+)*(?:[kmbt]\b|%|\s?°[cf]?|\s?bps\b)?"
_BEFORE = (
    r"above|below|over|under|between|(?:more|less|fewer|greater|higher|lower) than|"
    r"at least|at most|exactly|exceeds?|reach|hit|top|(?:dip|fall|rise|drop) to|be|"
    r"strike|threshold|bracket|bucket|outcome|option|candidate"
)
_QUANTITY = "|".join(
    [
        rf"(?:(?:\b(?:{_BEFORE})\s+)+|[<>≤≥]=?\s*){_NUMBER}(?:\s?(?:-|–|to|and)\s?{_NUMBER})?",
        rf"{_NUMBER}(?:\+| or (?:more|less|fewer|higher|lower|above|below)\b)",
        rf"\s{_NUMBER}[-–]{_NUMBER}\s",
        r"[$€£]\d+(?:[.,]\d+)*[kmbt]?|[-+]?\d+(?:\.\d+)?\s?(?:%|°[cf]?|bps\b)|[-+]?\d+\.\d+",
    ]
)
_NAME = r"\p{Lu}[\pL.'’-]*(?: \p{Lu}[\pL.'’-]*)*"
_FIRST_NAME = rf"^(\S+ (?:\P{{Lu}}* )?){_NAME}"
_LAST_NAME = rf" {_NAME}(\P{{Lu}}*)$"
_SLUG_NAME = r"^will [a-z ]+? (win|be|have) the "
_MIN_SHARED_WORDS = 3
# Names are siblings when they compete for one prize. Rain in Paris and rain in Lima are not.
_CONTEST = (
    r"\b(?:wins?|winner|champions?|nomin\w+|elected|candidate|option|outcome|finish|relegated|"
    r"qualify|playoffs|semifinals?|finals?|next [a-z]*(?:er|or|ent|pope|chair|coach|ceo)|"
    r"be the|first|top|best|worst|most|largest|highest|lowest|of the year)\b"
)
_OWN_GAME = r"\bwins? (?:on|their|its|his|her|today|tonight|against|at home|away)\b"
_SIDES = rf"(?P<one>{_NAME}) (?:vs?\.?|versus|beat|defeat) (?:the )?(?P<two>{_NAME})"
# Two named sides are seldom a template, so even in a small pack they may have this many markets.
_MOST_ON_A_GAME = 64


def assign_events(snapshots: pd.DataFrame, slugs: pd.Series[str]) -> tuple[pd.DataFrame, list[str]]:
    """Each snapshot's ``event_id``, dense ``event`` and ``event_inferred``; and notes on them."""
    # A market's later snapshots say nothing new, and a long record has several times as many.
    naming = ["venue", "market_id", "event_id", "event_inferred"]
    alike = snapshots.groupby(naming, sort=False, dropna=False).ngroup().to_numpy()
    first = np.unique(alike, return_index=True)[1]
    texts = dict.fromkeys(("venue", "market_id", "event_id", "question", "yes_label"), "str")
    distinct = snapshots[[*texts, "event_inferred", "deadline", "resolved_at"]].take(first)
    slugs = slugs.take(first).reset_index(drop=True)
    events, notes = _assign(distinct.astype(texts).reset_index(drop=True), slugs)
    if isinstance(snapshots["event_id"].dtype, pd.CategoricalDtype):
        events = events.astype({"event_id": "category"})
    return events.take(alike).set_axis(snapshots.index), notes


def _assign(snapshots: pd.DataFrame, slugs: pd.Series[str]) -> tuple[pd.DataFrame, list[str]]:
    market, names = (snapshots["venue"] + ":" + snapshots["market_id"]).factorize()
    given = (snapshots["event_id"] != "").to_numpy()
    links = [(market[given], snapshots["event_id"][given].factorize()[0])]

    unlabelled = np.bincount(market[given], minlength=len(names)) == 0
    described = snapshots[
        ["venue", "market_id", "event_id", "question", "yes_label", "deadline", "resolved_at"]
    ]
    first_rows = np.unique(market, return_index=True)[1]
    markets = described.assign(slug=slugs).take(first_rows).reset_index(drop=True)
    markets["ends"] = markets["deadline"].fillna(markets["resolved_at"])
    most = _most_siblings(len(names))
    inferred, templated = np.zeros((2, len(names)), bool)
    for groups, limit in _sibling_groups(markets[unlabelled], most):
        size = np.bincount(groups)[groups]
        siblings = groups[(size > 1) & (size <= limit)]
        templated[groups.index[size > limit]] = True
        inferred[siblings.index] = True
        links.append((siblings.index.to_numpy(), siblings.to_numpy()))

    siblings_of = connected(len(names), links)
    joined = join_venues(markets, siblings_of)
    inferred |= np.isin(joined, joined[joined != siblings_of])
    event = pd.factorize(joined[market])[0]
    # An event takes the id on its first snapshot that has one, else its first market's name.
    ids = snapshots["event_id"].where(given, pd.Series(names.take(market), snapshots.index))
    order = np.argsort(~given, kind="stable")
    naming_rows = order[np.unique(event[order], return_index=True)[1]]
    event_id = ids.array.take(naming_rows[event])
    events = pd.DataFrame(
        {
            "event_id": event_id,
            "event": event_id.factorize()[0].astype(np.int32),
            "event_inferred": inferred[market] | snapshots["event_inferred"],
        }
    )
    linked, apart = len(np.unique(event[events["event_inferred"]])), (templated & ~inferred).sum()
    notes = [f"Inferred from tickers, slugs or wording: {counted(linked, 'event')}."]
    warnings = [
        f"Warning: {apart:,} markets look alike in groups of over {most}, and are taken to be "
        "independent. If they share their luck, give them an event_id."
    ]
    return events, notes * bool(linked) + warnings * bool(apart)


def _most_siblings(markets: int) -> int:
    """A pattern that fits more of a pack's markets than this is a template, not an event."""
    return max(12, min(64, markets // 10), markets // 200)


def _sibling_groups(markets: pd.DataFrame, most: int) -> Iterator[tuple[pd.Series[int], int]]:
    """For each rule, a group number for the markets that it applies to, and its largest group."""
    ids, slugs = markets["market_id"], markets["slug"]
    slugs_or_ids = slugs.where(slugs != "", ids)
    # These name their event outright, and one may well have a hundred strikes.
    keys = extract(ids, _DATED_TICKER).fillna(extract(slugs_or_ids, _GAME_SLUG))
    keys = keys.fillna(extract(ids[markets["venue"] == "kalshi"], _KALSHI_TICKER))
    yield _numbered(keys), len(markets)
    yield _numbered(extract(ids[keys.isna()], _TICKER)), most
    yield _numbered((markets["venue"] + ":" + slugs)[slugs != ""]), most

    spelled = substitute(extract(slugs_or_ids, _WORDY_SLUG), r"(\d)pt(\d)", r"\1.\2")
    question = markets["question"]
    question = question.where(question != "", spelled.str.replace("-", " "))
    worded = markets.assign(question=question, ends=microseconds(markets["ends"]))
    yield from _by_wording(worded[markets["ends"].notna() & question.notna()], most, len(markets))


def _by_wording(
    markets: pd.DataFrame, most: int, total: int
) -> Iterator[tuple[pd.Series[int], int]]:
    # Words that many markets carry, with nothing to tell them apart, are only a placeholder.
    codes = markets["question"].factorize()[0]
    alike = markets.duplicated(["ends", "venue", "question", "yes_label"], keep=False)
    placeholder = alike & (np.bincount(codes)[codes] > min(most, total // 2))
    may_match = markets.duplicated("ends", keep=False) | markets["deadline"].isna()
    kept = may_match & ~placeholder & ~says_nothing(markets["question"])
    markets = markets.assign(words=codes)[kept]
    no_deadline = markets.loc[markets["deadline"].isna(), ["venue", "words", "yes_label"]]
    asked = no_deadline.groupby(list(no_deadline), sort=False).ngroup()

    def same(wording: pd.Series[str], recurs: bool = True) -> list[pd.Series[int]]:
        """Groups that end at one moment; and without a deadline, that resolved at about one."""
        keys = _numbered(wording)
        keys = keys[np.bincount(keys)[keys] > 1]
        rows = pd.DataFrame({"ends": markets["ends"].loc[keys.index], "key": keys})
        loose = rows[rows.index.isin(asked.index)]
        questions = asked.loc[loose.index].to_numpy() if recurs else None
        near = resolved_together(loose["key"].to_numpy(), loose["ends"].to_numpy(), questions)
        exact = rows.groupby(["ends", "key"], sort=False).ngroup()
        return [exact, pd.Series(near, loose.index, dtype=int)]

    questions = markets["question"]
    games = substitute(questions[questions.str.contains(" v| beat | defeat ")], "^Will ", "")
    one, two = (extract(games, _SIDES, side).dropna() for side in ("one", "two"))
    for groups in same((one + "|" + two).where(one < two, two + "|" + one), recurs=False):
        yield groups, max(most, _MOST_ON_A_GAME)

    alone = pd.Series(True, questions.index)
    for groups in same(substitute(questions.str.lower(), _QUANTITY, "#")):
        alone[groups.index[groups.duplicated(keep=False)]] = False
        yield groups, most
    # Only markets still alone go on, or every city's thresholds would form one chain.
    named = questions[alone]
    lowered = named.str.lower()
    named = named[lowered.str.contains(_CONTEST) & ~lowered.str.contains(_OWN_GAME)]
    for pattern, replacement in (
        (_FIRST_NAME, r"\1@"),
        (_LAST_NAME, r" @\1"),
        (_SLUG_NAME, r"@ \1 the "),
    ):
        masked = substitute(named, pattern, replacement)
        masked = masked[masked != named]
        for groups in same(masked[masked.str.count(r"[A-Za-z]{3,}") >= _MIN_SHARED_WORDS]):
            yield groups, most


def _numbered(keys: pd.Series[str]) -> pd.Series[int]:
    keys = keys.dropna()
    return pd.Series(keys.factorize()[0], keys.index)

"""Grouping markets that share their luck into events.

A given event id is trusted. Other markets are linked by a Kalshi ticker's event part, a slug, or a
shared deadline with the same two sides or wording that differs only in a quantity or a contestant.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from brierlab.core.arrays import Array
from brierlab.core.display import counted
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


def assign_events(
    snapshots: pd.DataFrame, slugs: "pd.Series[str]"
) -> tuple[pd.DataFrame, list[str]]:
    """Each snapshot's ``event_id``, dense ``event`` and ``event_inferred``; and notes on them."""
    market, names = (snapshots["venue"] + ":" + snapshots["market_id"]).factorize()
    given = (snapshots["event_id"] != "").to_numpy()
    links = [(market[given], snapshots["event_id"][given].factorize()[0])]

    unlabelled = np.bincount(market[given], minlength=len(names)) == 0
    first_rows = np.unique(market, return_index=True)[1][unlabelled]
    described = snapshots[
        ["venue", "market_id", "question", "yes_label", "deadline", "resolved_at"]
    ]
    markets = described.assign(slug=slugs).take(first_rows).set_index(market[first_rows])
    most = _most_siblings(len(names))
    inferred, templated = np.zeros((2, len(names)), bool)
    for groups, limit in _sibling_groups(markets, most):
        size = np.bincount(groups)[groups]
        siblings = groups[(size > 1) & (size <= limit)]
        templated[groups.index[size > limit]] = True
        inferred[siblings.index] = True
        links.append((siblings.index.to_numpy(), siblings.to_numpy()))

    event = pd.factorize(_connected(len(names), links)[market])[0]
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


def _sibling_groups(markets: pd.DataFrame, most: int) -> Iterator[tuple["pd.Series[int]", int]]:
    """For each rule, a group number for the markets that it applies to, and its largest group."""
    ids, slugs = markets["market_id"], markets["slug"]
    slugs_or_ids = slugs.where(slugs != "", ids)
    # These name their event outright, and one may well have a hundred strikes.
    keys = _extract(ids, _DATED_TICKER).fillna(_extract(slugs_or_ids, _GAME_SLUG))
    keys = keys.fillna(_extract(ids[markets["venue"] == "kalshi"], _KALSHI_TICKER))
    yield _numbered(keys), len(markets)
    yield _numbered(_extract(ids[keys.isna()], _TICKER)), most
    yield _numbered((markets["venue"] + ":" + slugs)[slugs != ""]), most

    spelled = _replace(_extract(slugs_or_ids, _WORDY_SLUG), r"(\d)pt(\d)", r"\1.\2")
    question = markets["question"]
    question = question.where(question != "", spelled.str.replace("-", " "))
    ends = markets["deadline"].fillna(markets["resolved_at"])
    worded = markets.assign(question=question, ends=microseconds(ends))
    worded = worded[ends.notna() & question.notna()]
    for groups in _by_wording(worded, min(most, len(markets) // 2)):
        yield groups, most


def _by_wording(markets: pd.DataFrame, most: int) -> Iterator["pd.Series[int]"]:
    # Words that many markets carry, with nothing to tell them apart, are only a placeholder.
    codes = markets["question"].factorize()[0]
    alike = markets.duplicated(["ends", "venue", "question", "yes_label"], keep=False)
    placeholder = alike & (np.bincount(codes)[codes] > most)
    markets = markets[markets.duplicated("ends", keep=False) & ~placeholder]

    def same(wording: "pd.Series[str]") -> "pd.Series[int]":
        rows = pd.DataFrame({"ends": markets["ends"].loc[wording.index], "wording": wording})
        return rows.groupby(["ends", "wording"], sort=False).ngroup()

    questions = markets["question"]
    games = _replace(questions[questions.str.contains(" v| beat | defeat ")], "^Will ", "")
    one, two = (_extract(games, _SIDES, side).dropna() for side in ("one", "two"))
    yield same((one + "|" + two).where(one < two, two + "|" + one))

    by_quantity = same(_replace(questions.str.lower(), _QUANTITY, "#"))
    yield by_quantity
    # Only markets still alone go on, or every city's thresholds would form one chain.
    named = questions[~by_quantity.duplicated(keep=False)]
    lowered = named.str.lower()
    named = named[lowered.str.contains(_CONTEST) & ~lowered.str.contains(_OWN_GAME)]
    for pattern, replacement in (
        (_FIRST_NAME, r"\1@"),
        (_LAST_NAME, r" @\1"),
        (_SLUG_NAME, r"@ \1 the "),
    ):
        masked = _replace(named, pattern, replacement)
        masked = masked[masked != named]
        yield same(masked[masked.str.count(r"[A-Za-z]{3,}") >= _MIN_SHARED_WORDS])


def _numbered(keys: "pd.Series[str]") -> "pd.Series[int]":
    keys = keys.dropna()
    return pd.Series(keys.factorize()[0], keys.index)


# Arrow is called directly because pandas would run these patterns row by row, in Python.
def _extract(text: "pd.Series[str]", pattern: str, group: str = "key") -> "pd.Series[str]":
    found = pc.struct_field(pc.extract_regex(pa.array(text), pattern), group)
    return pd.Series(pd.array(found, dtype="str"), text.index)


def _replace(text: "pd.Series[str]", pattern: str, replacement: str) -> "pd.Series[str]":
    replaced = pc.replace_substring_regex(pa.array(text), pattern, replacement)
    return pd.Series(pd.array(replaced, dtype="str"), text.index)


def _connected(count: int, links: list[tuple[Array, Array]]) -> Array:
    """Label each market with the lowest one it is linked to through (markets, groups) pairs."""
    label = np.arange(count)
    while True:
        before = label.copy()
        for members, groups in links:
            lowest = np.full(groups.max(initial=0) + 1, count)
            np.minimum.at(lowest, groups, label[members])
            np.minimum.at(label, label[members], lowest[groups])
            label = label[label]
        if (label == before).all():
            return label

"""Which lines make no sense once others are lost: a settle without its bet, and the like."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from brierlab.journal.paper import market_key
from brierlab.journal.salvage import Line

# By kind: the kind of the earlier entry that must have had the same id.
_NEEDS = {"outcome": "intent", "unknown": "intent", "payout": "intent", "trial": "hypothesis"}
# The kinds that stand or fall with the settles that directly follow them.
ENDING = ("resolution", "sale")


def standing(found: Iterable[Line], first_lost: int) -> Iterator[Line]:
    """The lines that still stand. All before the first loss do, but for a half-settled market."""
    known = _Known()
    for group in _grouped(found):
        if group[0].kind in ENDING:
            take_in = known.sell if group[0].kind == "sale" else known.settle
            whole = take_in([from_json(line.text)["data"] for line in group])
            yield from group if whole or group[-1].seq < first_lost - 1 else ()
        elif (
            known.add(group[0].kind, from_json(group[0].text)["data"]) or group[0].seq < first_lost
        ):
            yield group[0]


def _grouped(found: Iterable[Line]) -> Iterator[list[Line]]:
    """Each line alone, but a resolution or a sale with the settles that directly follow it."""
    group: list[Line] = []
    for line in found:
        settling = group and group[0].kind in ENDING and line.kind == "settle"
        if group and not (settling and line.seq == group[-1].seq + 1):
            yield group
            group = []
        group.append(line)
    yield from [group] if group else ()


@dataclass
class _Known:
    ids: set[tuple[str, str]] = field(default_factory=set)
    champions: list[str] = field(default_factory=list)
    decided_at: dict[str, str] = field(default_factory=dict)
    forecast: tuple[str, str] | None = None
    open_bets: dict[str, set[str]] = field(default_factory=dict)
    settled: set[str] = field(default_factory=set)
    shares: dict[str, float] = field(default_factory=dict)  # by bet, those that are unsold

    def add(self, kind: str, data: dict[str, Any]) -> bool:
        """Take in an entry if what it rests on is there, and say whether it is."""
        forecast, self.forecast = self.forecast, None
        match kind:
            case "snapshot":
                self.decided_at[_key(data["snapshot"])] = data["snapshot"]["decided_at"]
            case "forecast":
                if self.decided_at.get(_key(data)) != data["decided_at"]:
                    return False
                self.forecast = _key(data), data["genome"]
            case "bet":
                if forecast != (_key(data), data["genome"]):
                    return False
                self.open_bets.setdefault(_key(data), set()).add(data["id"])
                self.shares[data["id"]] = data["shares"]
            case "settle":  # its resolution or sale is lost
                return False
            case "correction":
                if _key(data) not in self.decided_at or not self.settled >= set(data["bets"]):
                    return False
                self.settled -= set(data["bets"])
                self.open_bets.setdefault(_key(data), set()).update(data["bets"])
            case "promotion":
                self.champions.append(data["id"])
            case "rollback":
                return self.champions[-1:] == [data["id"]] and bool(self.champions.pop())
            case "intent" | "hypothesis":
                self.ids.add((kind, data["id"]))
        return kind not in _NEEDS or (_NEEDS[kind], data["id"]) in self.ids

    def settle(self, group: list[dict[str, Any]]) -> bool:
        """A resolution needs a settle for each open bet. If it goes, a tick asks again."""
        key, bets = _key(group[0]), {settle["id"] for settle in group[1:]}
        if key not in self.decided_at or bets != self.open_bets.get(key, set()):
            return False
        if not all(
            _same(self.shares[one["id"]], one["shares"] * (1.0 - one.get("sold", 0.0)))
            for one in group[1:]
        ):
            return False  # a sale is lost, so more is held than it paid for
        self.settled |= self.open_bets.pop(key, set())
        return True

    def sell(self, group: list[dict[str, Any]]) -> bool:
        """A sale needs its shares to be there, and a settle for each bet that it closed."""
        sale, bets = group[0], set(group[0]["bets"])
        held, closed = self.open_bets.get(_key(sale), set()), {one["id"] for one in group[1:]}
        if not bets <= held or closed != (bets if sale["fraction"] == 1 else set()):
            return False
        if not _same(sale["shares"], sale["fraction"] * sum(self.shares[bet] for bet in bets)):
            return False
        for bet in bets:
            self.shares[bet] *= 1.0 - sale["fraction"]
        held -= closed
        return True


def _same(shares: float, others: float) -> bool:
    return math.isclose(shares, others, abs_tol=1e-6)


def _key(data: dict[str, Any]) -> str:
    return market_key(data["venue"], data["market_id"])

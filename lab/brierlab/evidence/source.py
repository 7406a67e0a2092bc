"""What a source of evidence is given, what it declares, and how it says that it cannot tell."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, Protocol

from brierlab.core.http import Outage
from brierlab.evidence.words import subject_of
from brierlab.workspace import Workspace
from brierlab_strategy.records import Evidence
from brierlab_strategy.schema import Model


class Uncertain(Outage):
    """The reply may mean "out of range" or "failed", so it is no fact. Waiting will not help."""


@dataclass
class Query(list[str]):
    """What to search for: ``text`` is the question or a later round's query, and never a price.

    As a list it is the keywords, for a service that takes nothing longer.
    """

    text: str
    # Sites that show a market's price.
    excluded_sites: tuple[str, ...] = ()
    # Sleeps so many seconds, but raises on Ctrl-C and where a live tick has no time left.
    wait: Callable[[float], None] = time.sleep
    # Tells the user of a problem that did not stop the search.
    report: Callable[[str], None] = lambda problem: None
    # Tells the budget what the search cost, in dollars.
    charge: Callable[[float], None] = lambda usd: None

    def __post_init__(self) -> None:
        self.subject = subject_of(self.text)
        self.extend(self.subject.keywords)

    def excludes(self, url: str) -> bool:
        host = re.sub(r"^\w+://(?:[^/@]*@)?|[/:?#].*", "", url.lower())
        return any(f".{host}".endswith(f".{site}") for site in self.excluded_sites)


class EvidenceSource(Protocol):
    """A source may also set any attribute of `Traits`, and should set ``sealed``."""

    name: ClassVar[str]
    # Its keys in the [evidence] table of config/research.toml, each with a default.
    settings_model: ClassVar[type[Model]]

    def __init__(self, settings: Any, workspace: Workspace) -> None: ...

    def search(self, query: Query, until: datetime, now: datetime) -> list[Evidence]:
        """What was published by ``until``, stamped as fetched ``now``. Raises `Outage` if down."""


@dataclass(frozen=True)
class Traits:
    """What a source declares. One that says nothing gets the cautious answer."""

    # Both its text and its choice of text depend only on what existed at the decision.
    sealed: bool = False
    # It shows only the present, so it is not asked about a past decision.
    live_only: bool = False
    # Finding nothing is a fact that may be frozen, as it always is for a sealed source.
    empty_is_final: bool = False
    # Its items need no `published_at`.
    undated: bool = False
    # Searches that were frozen under another version are made again.
    version: str = ""
    # Reserved from the budget before each search, and charged unless it calls `Query.charge`.
    max_cost_usd: float = 0.0
    at_once: int = 1
    first_wait_seconds: float = 5.0

    @classmethod
    def of(cls, source: object) -> Traits:
        return cls(**{name: getattr(source, name, usual) for name, usual in vars(cls()).items()})

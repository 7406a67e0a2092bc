"""Searches for evidence, each frozen in the cache the first time that it is made."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from brierlab.core.clock import Clock
from brierlab.core.secrets import error_text, without_secrets
from brierlab.evidence.frozen import from_stored, keywords, to_stored
from brierlab.evidence.registry import SOURCES
from brierlab.research.briefs import identity
from brierlab.research.cache import Cache
from brierlab.research.calls import Unanswered
from brierlab.workspace import Workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.records import Evidence, Snapshot
from brierlab_strategy.schema import digest


class EvidenceSearch:
    def __init__(self, workspace: Workspace, settings: Any, cache: Cache, clock: Clock) -> None:
        self._cache, self._clock = cache, clock
        self.problems: dict[str, Unanswered] = {}
        self._sources = {name: source(settings, workspace) for name, source in SOURCES.items()}

    def search(
        self, source: str, query: str, snapshot: Snapshot, check: Callable[[], None]
    ) -> list[Evidence]:
        """What the source had by the snapshot's decision. An outage is never stored.

        ``check`` is called before anything is fetched, and raises if that would be in vain.
        """
        words = keywords(query)
        if not words:
            return []
        key = digest([source, words, identity(snapshot)])
        select = "SELECT items FROM evidence WHERE key = ?"
        if self._cache.value(select, key) is None:
            check()
            try:
                found = self._sources[source].search(words, snapshot.decided_at, self._clock())
            except InputError:
                raise
            except Exception as error:  # nothing that a source is sent can stop a tick
                said = error_text(error).rstrip(".")
                problem = Unanswered(
                    f'{said}. Try again later, or take "{source}" out of the recipe\'s sources'
                )
                self.problems[str(problem)] = problem
                raise problem from None
            now = self._clock()  # a throttled search may have waited
            known = (e for e in found if e.published_at and e.published_at <= snapshot.decided_at)
            items = [replace(e, text=without_secrets(e.text), fetched_at=now) for e in known]
            self._cache.add("evidence", [(key, json.dumps([to_stored(item) for item in items]))])
        # Read back, so that two processes that both searched go on with the same evidence.
        return [from_stored(item) for item in json.loads(self._cache.value(select, key))]

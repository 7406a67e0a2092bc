"""Which genomes run live, and with which recipes: derived from the ``lab`` stream."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from brierlab.core.checkpoint import decode, derive
from brierlab.core.log import START, Cursor, JournalEntry
from brierlab.journal.promotion import Promotion, stored_recipe
from brierlab.workspace import Workspace, WorkspaceLike, open_workspace
lazy from brierlab.genomes import NamedGenome
lazy from brierlab_strategy.genome import Genome


@dataclass
class Lineup:
    """``champions`` are the promotions that no rollback has undone, oldest first."""

    VERSION: ClassVar[int] = 3
    KINDS: ClassVar[tuple[str, ...]] = ("promotion", "rollback", "challenger", "retirement")

    cursor: Cursor = START
    champions: list[Promotion] = field(default_factory=list)
    challengers: dict[str, Promotion] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    recipes: dict[str, dict[str, Any]] = field(default_factory=dict)  # what each id has run with

    @property
    def champion(self) -> Promotion | None:
        return self.champions[-1] if self.champions else None

    def labels(self) -> dict[str, str]:
        """What to call each genome that has run: its name, with its id if others share the name."""
        shared = Counter(self.names.values())
        return {
            id_: name if shared[name] == 1 else f"{name} ({id_})"
            for id_, name in self.names.items()
        }

    def roles(self, others: Iterable[str]) -> dict[str, str]:
        """By id: the champion, the challengers, and as retired any ``others``."""
        running = {self.champion.id: "champion"} if self.champion else {}
        running |= {id_: "challenger" for id_ in self.challengers if id_ not in running}
        return running | {id_: "retired" for id_ in others if id_ not in running}

    def apply(self, entry: JournalEntry) -> None:
        if entry.kind in ("promotion", "rollback"):
            self.challengers = {id_: p for id_, p in self.challengers.items() if not p.replaces}
        if entry.kind == "rollback":
            self.champions.pop()
            return
        self.challengers.pop(entry.data["id"], None)
        if entry.kind != "retirement":
            promotion = decode(Promotion, entry.data)
            self.names[promotion.id], self.recipes[promotion.id] = promotion.name, promotion.recipes
            if entry.kind == "promotion":
                self.champions.append(promotion)
            else:
                self.challengers[promotion.id] = promotion


def recorded_recipes(workspace: Workspace) -> dict[str, dict[str, Any]]:
    """For each refreshed pack, oldest first: the recipe behind each forecaster recorded live."""
    refreshes = workspace.journal().read(["refresh"])
    return {entry.data["pack"]: entry.data["recipes"] for entry in refreshes}


def with_live_recipes(workspace: Workspace, genome: Genome, skip: Collection[str] = ()) -> Genome:
    """The genome with a pinned recipe for each rung but ``skip``, wherever one can be found.

    A race's winner is in no config file, and a genome tuned on its live answers only names it.
    """
    from brierlab.research.lookup import pin_recipes
    from brierlab_strategy.recipe import Recipe

    pinned = pin_recipes(workspace, genome, skip)
    if lacking := [name for name in pinned.forecasters if name not in (*skip, *pinned.recipes)]:
        champion = lineup(workspace).champion
        known = [*recorded_recipes(workspace).values(), champion.recipes if champion else {}]
        found = {name: Recipe(**own[name]) for own in known for name in lacking if name in own}
        return pinned.model_copy(update={"recipes": pinned.recipes | found}) if found else pinned
    return pinned


def as_recorded(workspace: Workspace, pack: str, genome: Genome) -> Genome:
    """The genome reading a refreshed pack's own answers, where those are its recipes' answers.

    A market that the live budget left unasked is then skipped, as it was live, not a cache miss.
    """
    recorded = recorded_recipes(workspace).get(pack, {})
    rest = {n: r for n, r in genome.recipes.items() if recorded.get(n) != stored_recipe(r)}
    return genome.model_copy(update={"recipes": rest})


def lineup(workspace: Workspace) -> Lineup:
    return derive(workspace.journal("lab"), Lineup)


def promoted(workspace: WorkspaceLike = None) -> NamedGenome | None:
    """The champion as it was when promoted, or None before any promotion."""
    champion = lineup(open_workspace(workspace)).champion
    return None if champion is None else champion.named()

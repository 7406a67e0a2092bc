"""Evolving a recipe's prompts: generations of rewrites, raced on opt against their parents.

No choice depends on the budget or on what is cached, only where it stops. So a rerun takes the same
path for free and goes on, and `Stop` is all that is needed to end in the same place.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from brierlab.core.display import dollars
from brierlab.replay.frame import Frame
from brierlab.search.evolution_score import Family, Standing
from brierlab.search.racing import Track
from brierlab.stats.lineage import SMALLEST_SCALE
from brierlab.stats.power import ERROR_BUDGET, look_alpha

FIRST_ROUND = 32
MOST_SNAPSHOTS = 1_500
POOL = 4
# A child answers twice as many while it is at least this likely to beat its parent, and the choice
# between them is still worth this share of the stake a snapshot for each hundred answers.
HOPEFUL, WORTH_KNOWING = 0.15, 0.003
# That share is for a leader of this slope. New ideas are worth more to a better one.
USUAL_SLOPE = 0.15
# Outcomes tell alike answers apart sooner, but no sooner than if they were this far apart.
NEAREST = 0.05
GRAFTED_FROM = 0.7
FINAL_FROM, FEWEST_HELD_OUT = 0.6, 16
# A rewrite loses if held-out has it this many standard errors behind.
VETO = 1.0


class Variant(NamedTuple):
    """A recipe in the lineage. ``donor`` first had its edit, if that was grafted from another."""

    name: str
    parent: str | None = None
    generation: int = 0
    hypothesis: str = ""
    donor: str | None = None


class Stop(NamedTuple):
    """How many steps were taken on opt, and how many held-out snapshots were read."""

    steps: int
    held_out: int


@dataclass(frozen=True)
class Conclusion:
    """How the leading rewrite, if there is one, fared against the original.

    ``gain_usd`` and ``chance`` weigh all the answers. ``z`` and ``p_value`` are held-out's outcomes
    alone, and are None if the budget left it unasked.
    """

    stop: Stop
    finalist: str | None = None
    gain_usd: float | None = None
    chance: float = 0.0
    z: float | None = None
    p_value: float | None = None
    look: int = 1
    tried: int = 1

    @property
    def needed_p(self) -> float:
        return look_alpha(self.look)

    @property
    def needed_chance(self) -> float:
        """The best of many looks surer than it is. This keeps simulated false wins under 5%."""
        return 1.0 - ERROR_BUDGET / (1.0 + math.sqrt(self.tried * self.look))

    @property
    def vetoed(self) -> bool:
        return self.z is not None and self.z < -VETO

    @property
    def beyond_luck(self) -> bool:
        return self.p_value is not None and self.p_value <= self.needed_p

    @property
    def won(self) -> bool:
        return self.beyond_luck or (self.chance >= self.needed_chance and not self.vetoed)


class Writer(Protocol):
    """Where rewrites come from."""

    def rewrites(self, parent: str, evolution: Evolution) -> Sequence[tuple[str, str]] | None:
        """The name and hypothesis of each rewrite of the parent, or None if it cannot be asked."""

    def graft(self, donor: str, onto: str) -> str | None:
        """The name of ``onto`` with the donor's own edit too, if that applies."""


@dataclass
class Evolution:
    """``opt`` and ``held_out`` are in running order, which need not be that of time.

    ``short_usd`` is what the next step needed, if the budget did not have it.
    """

    track: Track
    writer: Writer
    original: str
    opt: Frame
    held_out: Frame
    stake_usd: float
    seed: int = 0
    variants: list[Variant] = field(default_factory=list)
    generations: int = 0
    steps: int = 0
    short_usd: float = 0.0

    def __post_init__(self) -> None:
        self.opt = self.opt.take(slice(MOST_SNAPSHOTS))
        self.held_out = self.held_out.take(slice(MOST_SNAPSHOTS))
        self.first_round = min(FIRST_ROUND, len(self.opt) // 4)
        self.family = Family(self.opt, self.held_out, self.first_round, self.stake_usd)
        self._add(Variant(self.original))

    def run(self, generations: int, stop: Stop | None = None) -> Iterator[None]:
        """Yields after each generation."""
        for step in self._steps(generations):
            if step is None:
                yield
                continue
            if stop and self.steps == stop.steps:
                return
            if not (self._breed(step) if isinstance(step, int) else self._buy(*step, bool(stop))):
                return
            self.steps += 1

    def conclude(self, look_of: Callable[[str], int], stop: Stop | None = None) -> Conclusion:
        """Put the leader to held-out, as far as the budget goes.

        ``look_of`` says how many rewrites, up to that one, have been put to these events.
        """
        if (best := self._finalist()) is None:
            return Conclusion(Stop(self.steps, 0))
        name, size = self.variants[best].name, stop.held_out if stop else len(self.held_out)
        while not stop and size and self._held_out_usd(best, size) > self.track.left_usd:
            size = size * 3 // 4
        if size < FEWEST_HELD_OUT:
            return Conclusion(Stop(self.steps, 0), name)
        look = look_of(name)
        for own in (0, best):
            replies = self.track.buy(self.variants[own].name, self.held_out.rows[:size])
            self.family.answered(own, replies, held_out=True)
        standing, (z, p_value) = self.family.standing(), self.family.held_out_test(best)
        return Conclusion(
            Stop(self.steps, size), name, dollars(standing.gain_usd(best, 0)),
            round(min(standing.chance(best, 0), standing.chance_informs(best)), 6),
            round(z, 6), round(p_value, 9), look, len(self.variants) - 1,
        )  # fmt: skip

    def gain_usd(self, own: int) -> float:
        """A snapshot, over its parent and after costs."""
        return dollars(self.family.standing().gain_usd(own, self.family.kin[own].parent))

    def can_spare(self, needs_usd: float, size: int = 0) -> bool:
        """Whether that leaves enough to ask held-out half as much as opt has been asked."""
        most = max(size, *map(self.family.asked, range(len(self.variants))))
        reserve_usd = self._held_out_usd(len(self.variants) - 1, most // 2)
        if needs_usd > 0 and needs_usd + reserve_usd > self.track.left_usd:
            self.short_usd = needs_usd + reserve_usd
        return not self.short_usd

    def pool(self, standing: Standing) -> list[int]:
        """The leader, and those that may yet beat it and have an edit that no better one has."""
        kept: list[int] = []
        for own in standing.ranked:
            raced = not own or self.family.asked(own) > self.first_round
            hopeful = not kept or standing.chance(own, kept[0]) >= HOPEFUL / 3
            if (
                raced
                and hopeful
                and not any(self.edits_of(own) <= self.edits_of(other) for other in kept)
            ):
                kept.append(own)
        return kept[:POOL]

    def _steps(self, generations: int) -> Iterator[int | tuple[int, int] | None]:
        """A parent to rewrite, a variant and how many it should have answered, or a pause."""
        yield 0, self.first_round
        for number in range(generations):
            born = len(self.variants)
            yield self._parent(np.random.default_rng([self.seed, number]))
            for own in range(born, len(self.variants)):
                yield own, self.first_round
            yield from self._race()
            while self._graft():
                yield len(self.variants) - 1, self.first_round
                yield from self._race()
            yield None
        yield from self._last_round()

    def _parent(self, rng: np.random.Generator) -> int:
        """Each member of the pool, about as often as it is likely to be the best."""
        standing = self.family.standing()
        pool = self.pool(standing)
        leads = [standing.lead_usd(own, pool[0]) for own in pool]
        return pool[int(np.argmax([rng.normal(mean, deviation / 2) for mean, deviation in leads]))]

    def _race(self) -> Iterator[tuple[int, int]]:
        """Double the answers of whichever child it is most worth knowing about, until none is."""
        while True:
            standing = self.family.standing()
            worth = {own: self._worth_knowing(own) for own in range(1, len(self.variants))}
            best = max(worth, key=worth.__getitem__, default=0)
            slope = max(standing.slope[standing.leader], SMALLEST_SCALE) / USUAL_SLOPE
            if not best or worth[best] < WORTH_KNOWING * self.stake_usd * slope**1.5:
                return
            size = 2 * self.family.asked(best)
            size = len(self.opt) if size > 0.8 * len(self.opt) else size
            for own in (self.family.kin[best].parent, best):
                if self.family.asked(own) < size:
                    yield own, size

    def _worth_knowing(self, own: int) -> float:
        standing, asked = self.family.standing(), self.family.asked(own)
        parent = self.family.kin[own].parent
        if asked == len(self.opt) or standing.chance(own, parent) < HOPEFUL:
            return 0.0
        rival = parent if parent in self.line_of(standing.leader) else standing.leader
        return standing.doubt_usd(own, rival) * 100 / asked / (NEAREST + self.family.distance(own))

    def _last_round(self) -> Iterator[tuple[int, int]]:
        """Before held-out is asked about it, the leader and the original answer all of opt."""
        while (best := self._finalist()) and self.family.asked(best) < len(self.opt):
            yield from ((own, len(self.opt)) for own in (0, best))

    def _finalist(self) -> int | None:
        standing = self.family.standing()
        best = standing.leader
        return best if best and standing.chance(best, 0) >= FINAL_FROM else None

    def _graft(self) -> bool:
        """Give the leader an edit that did well in another branch."""
        standing = self.family.standing()
        leader, kin = standing.leader, self.family.kin
        tried = self.edits_of(leader) | {edit for parent, edit in kin if parent == leader}
        tried |= {kin[own].edit for own in range(len(kin)) if kin[kin[own].edit].parent == leader}
        hopes = {
            own: standing.chance(own, parent)
            for own, (parent, edit) in enumerate(kin)
            if edit == own and own not in tried
        }
        for own in sorted(hopes, key=lambda own: -hopes[own]):
            donor, onto = self.variants[own], self.variants[leader].name
            name = hopes[own] >= GRAFTED_FROM and self.writer.graft(donor.name, onto)
            if name and self._add(
                Variant(name, onto, self.generations, donor.hypothesis, donor.name)
            ):
                return True
        return False

    def _breed(self, parent: int) -> bool:
        name = self.variants[parent].name
        rewrites = self.writer.rewrites(name, self)
        if rewrites is None:
            return False
        self.generations += 1
        for child, hypothesis in rewrites:
            self._add(Variant(child, name, self.generations, hypothesis))
        return True

    def _buy(self, own: int, size: int, paid_for: bool) -> bool:
        name, rows = self.variants[own].name, self.opt.rows[:size]
        needs_usd = 0.0 if paid_for else self.track.needs_usd(name, rows)
        if needs_usd and not self.can_spare(needs_usd, size):
            return False
        self.family.answered(own, self.track.buy(name, rows))
        return True

    def _held_out_usd(self, own: int, size: int) -> float:
        rows = self.held_out.rows[:size]
        return sum(self.track.needs_usd(self.variants[one].name, rows) for one in (0, own))

    def _add(self, variant: Variant) -> bool:
        places = {own.name: place for place, own in enumerate(self.variants)}
        if variant.name in places:
            return False
        self.variants.append(variant)
        self.family.add(places.get(variant.parent or "", 0), places.get(variant.donor or ""))
        return True

    def line_of(self, own: int) -> list[int]:
        return [own, *self.line_of(self.family.kin[own].parent)] if own else [0]

    def edits_of(self, own: int) -> set[int]:
        return {self.family.kin[one].edit for one in self.line_of(own)}

"""What a finished tick has to say about venues, the scan and the markets that are held."""

from collections.abc import Iterator

from brierlab.core.display import counted, listed
from brierlab.journal.paper import Tick, Trouble
from brierlab.record.failures import as_cause
from brierlab.record.lineup import lineup
from brierlab_live.climbing import UNANSWERED
from brierlab_live.context import TickContext
from brierlab_live.demand import NO_ENTRY, NO_LADDER, RETRY
from brierlab_live.model_diagnosis import model_troubles
from brierlab_live.settle import held_troubles
from brierlab_live.trade import HELD, OUT_OF_SCOPE

# Without these a forecast is only poorer, so they count once none of their calls works.
_EXTRAS = ("history", "comments")
# Funnel counts of markets that passed the filters.
_FOUND = (
    "screened", "recent", "over_limit", NO_LADDER, OUT_OF_SCOPE, HELD, NO_ENTRY, RETRY, UNANSWERED,
)  # fmt: skip


def troubles_of(context: TickContext, tick: Tick) -> tuple[Trouble, ...]:
    """Those that the steps recorded, and those that their counts and outages show."""
    venues = list(_venue_troubles(context, tick))
    empty = [] if any(trouble.stops for trouble in venues) else _empty_scan(context, tick)
    held = held_troubles(context) if tick.mode != "early" else ()
    idle = [] if empty else _idleness(context, tick)
    return *tick.troubles, *venues, *model_troubles(context, tick), *empty, *idle, *held


def _idleness(context: TickContext, tick: Tick) -> Iterator[Trouble]:
    """Ticks that work, and yet can lead to no bet, though the operator never chose that."""
    champion = lineup(context.workspace).champion
    if champion and champion.is_retirement:
        cause = "The champion places no bets: when it was promoted, no edge was left to trade."
        remedy = (
            "Exploration goes on, and the weekly review promotes an edge if it finds one. To "
            "stop paying for that, run: brierlab live halt"
        )
        yield Trouble("retired", cause, remedy)
    elif tick.mode == "full" and tick.funnel.get(NO_LADDER) and not tick.funnel.get("with_ladder"):
        cause = "No market that the scans find is in a category that the champion trades."
        remedy = (
            "Check the queries in strategy/discovery.toml, and that config/taxonomy.toml knows "
            "the venues' tags: brierlab live doctor --venues"
        )
        yield Trouble("untraded", cause, remedy)


def _venue_troubles(context: TickContext, tick: Tick) -> Iterator[Trouble]:
    failing: dict[str, str] = {}
    for (venue, during), outage in context.outages.items():
        calls = context.calls.get((venue, during))
        # Where every call to settle was answered, the outage is about one held market.
        if not calls or (during == "settling" and all(calls)):
            continue
        if not (during in _EXTRAS and any(calls)):
            failing.setdefault(venue, f"{venue}, {during}: {as_cause(outage['problem'])}")
    asked = {venue for venue, during in context.calls if during == "scanning"}
    asked = asked or {venue for venue, _ in context.calls}
    if tick.mode != "early" and asked and all(_is_unusable(context, venue) for venue in asked):
        cause = as_cause(f"No venue can be read. {' '.join(failing.values())}")
        remedy = (
            "Each tick tries again. If it lasts, check the network and config/venues.toml, and "
            "run: brierlab live doctor --venues"
        )
        yield Trouble("venues", cause, remedy, stops=True)
        return
    for venue, problem in failing.items():
        remedy = "Each tick tries again. If it lasts, run: brierlab live doctor --venues"
        yield Trouble(f"venue:{venue}", f"A venue is failing: {problem}", remedy)


def _is_unusable(context: TickContext, venue: str) -> bool:
    """No bet can be made where nothing is listed, or where no book can be read."""
    own = {during: any(calls) for (name, during), calls in context.calls.items() if name == venue}
    return not (any(own.values()) and own.get("scanning", True) and own.get("books", True))


def _empty_scan(context: TickContext, tick: Tick) -> list[Trouble]:
    discovery, funnel = context.discovery, tick.funnel
    found = any(funnel.get(name) for name in _FOUND) or any(tick.turned_away.values())
    if tick.mode != "full" or found or (discovery.watch and not discovery.query):
        return []
    dropped = sorted((n for n in funnel if n != "listed"), key=lambda name: -funnel[name])
    cause = "Scans keep finding nothing: the queries list no market."
    if funnel.get("listed") and dropped:
        reasons = listed([f"{name} ({funnel[name]:,})" for name in dropped])
        listing = counted(funnel["listed"], "market")
        cause = f"Scans keep finding nothing: of {listing} listed, all were dropped, by {reasons}."
    return [Trouble("empty", cause, "Widen the queries or filters in strategy/discovery.toml.")]

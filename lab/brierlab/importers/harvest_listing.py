"""The markets that a harvest chooses from: the whole period's, or those in random slices of it."""

from collections.abc import Iterator

from brierlab.core.display import progress_bar
from brierlab.core.http import Refused
from brierlab.importers.harvest_plan import HarvestPlan
from brierlab.importers.harvest_progress import HarvestProgress, Taken
from brierlab.venues.client import Client
from brierlab.venues.types import Entry
from brierlab.venues.wire import Feed, Incomplete, pages, readable

# A listing is read whole if it has no more rows than this, or than the harvest might try.
SHORT_LISTING = 2000
# However soon there are markets enough, so that the pack is spread over its period.
FEWEST_SLICES = 48


def list_markets(
    client: Client, plan: HarvestPlan, progress: HarvestProgress, feeds: dict[str, Feed]
) -> None:
    with progress_bar(f"Listing {client.name}", None) as advance:
        slices: dict[str, Feed] | None = None
        if not progress.is_sliced:
            for rows in _read(client, plan, progress, feeds):
                advance(rows)
                if progress.rows_listed() > max(SHORT_LISTING, plan.most_tried):
                    slices = _slices(client, plan) if slices is None else slices
                    if slices:
                        progress.start_slices()
                        break
            else:
                return
        slices, begun = slices or _slices(client, plan), progress.cursors()
        for count, name in enumerate(sorted(slices, key=plan.rank)):
            has_enough = progress.candidates() * client.slice_yield >= plan.max_markets
            if has_enough and count >= FEWEST_SLICES and name not in begun:
                return
            for rows in _read(client, plan, progress, {name: slices[name]}):
                advance(rows)


def _slices(client: Client, plan: HarvestPlan) -> dict[str, Feed]:
    return client.past_slices(plan.since, plan.until, plan.traded_since, plan.tag)


def _read(
    client: Client, plan: HarvestPlan, progress: HarvestProgress, feeds: dict[str, Feed]
) -> Iterator[int]:
    """Go on from where each feed was left, giving the size of each page once it is saved."""
    cursors = progress.cursors()
    for name, feed in feeds.items():
        if name in cursors and cursors[name] is None:
            continue
        try:
            for page in pages(feed, client.id_field, client.name, cursors.get(name)):
                entries, malformed = readable(page.rows, client.entry)
                progress.add_page(name, page, malformed, *_sift(plan, entries))
                yield len(page.rows)
        except Incomplete, Refused:
            # The cursor may be what is wrong, so the next run reads this feed from its start.
            progress.forget_feed(name)
            raise


def _sift(
    plan: HarvestPlan, entries: list[Entry]
) -> tuple[list[tuple[str, Entry]], dict[str, Taken]]:
    candidates, ruled_out = [], dict[str, Taken]()
    for entry in entries:
        if plan.covers(entry.listing):
            obstacles = plan.decisions(entry).values()
            if None in obstacles:
                candidates.append((plan.rank(entry.listing.event_id), entry))
            else:
                ruled_out[entry.listing.market_id] = [why for why in obstacles if why]
    return candidates, ruled_out

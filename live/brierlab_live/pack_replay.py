"""The paper loop on a pack's clock: the same decisions and settles, journalled and resumable."""

import hashlib
import heapq
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby

from brierlab.core.clock import from_micros
from brierlab.core.display import Message, counted, dollars, progress_bar, usd
from brierlab.gates.looks import unseal
from brierlab.genomes import GenomeLike, load_genome
from brierlab.journal.paper import PaperBet, PaperForecast, Settle, line
from brierlab.packs.pack import Pack, PackLike, load_pack
from brierlab.prepare import on_pack
from brierlab.record.accounts import Account
from brierlab.record.book import paper_state
from brierlab.replay.engine import forecast, genes_by_category
from brierlab.replay.frame import Frame
from brierlab.workspace import WorkspaceLike, open_workspace
from brierlab_live.fills import AT_QUOTE
from brierlab_live.positions import Holdings
from brierlab_live.trade import AnsweredSnapshot, Decided, RunningGenome, decide_tick, settlement
from brierlab_strategy.limits import Limits
from brierlab_strategy.records import Answer, Resolution
from brierlab_strategy.rule import ANSWERED, FAILED
from brierlab_strategy.schema import digest

# Whole ticks are written together until they come to this many lines; a kill redoes one batch.
BATCH_LINES = 1000
# Raise this when the same genome would trade the same pack differently.
RULES = 2


def replay(genome: GenomeLike, pack: PackLike, *, workspace: WorkspaceLike = None) -> Message:
    """Play every resolved snapshot of a pack through the live loop, or finish doing so."""
    workspace = open_workspace(workspace)
    named, pack = load_genome(genome, workspace=workspace), load_pack(pack, workspace=workspace)
    ready, limits = on_pack(workspace, pack, named.genome), workspace.limits()
    prepared, frame = ready.genome, ready.scored_frame("all")
    with ready.pricing_misses():  # before anything is written
        forecast(frame, genes_by_category(frame, prepared), limits.caps())
    unseal(workspace, pack, "live replay")

    # Other data, limits, answers or rules make another replay, so a resumed one never mixes two.
    answers = hashlib.sha256(frame.replies.tobytes()).hexdigest()
    setting = digest([pack.hash, limits.model_dump(), answers, RULES])[:8]
    journal = workspace.journal(stream := f"replays/{pack.name}-{prepared.id}-{setting}")
    runner = RunningGenome(prepared.id, "champion", prepared)
    with journal.lock(), progress_bar("Replaying", len(frame)) as advance:
        account = paper_state(workspace, stream).account(runner.id)
        resumed_at = account.forecasts
        advance(resumed_at)
        for now, records in _batches(account, runner, pack, frame, limits):
            journal.extend(map(line, records), now)
            advance(sum(isinstance(record, PaperForecast) for record in records))

    net = dollars(account.flow_usd - account.research_usd)
    return Message(
        f"Replayed {named.name} on {counted(len(frame), 'snapshot')} of {pack.name}: "
        f"{counted(account.bets, 'bet')}, {counted(account.sales, 'sale')}, net "
        f"{usd(net, signed=True)}.\n"
        f"The record is {journal.path}. It shows transfer's rows, so those events are unsealed.",
        {
            "snapshots": len(frame),
            "bets": account.bets,
            "sales": account.sales,
            "fees_usd": dollars(account.fees_usd),
            "research_usd": dollars(account.research_usd),
            "net_usd": net,
            "resumed_at": resumed_at,
            "journal": journal.path,
        },
    )


def _batches(
    account: Account, runner: RunningGenome, pack: Pack, frame: Frame, limits: Limits
) -> Iterator[tuple[datetime, list[Decided]]]:
    """Carry on from the account's last forecast. Each batch ends with a whole tick."""
    keys = pack.columns("venue", "market_id").iloc[frame.rows].itertuples(index=False)
    moments = list(map(from_micros, frame.decided_at.tolist()))
    position = {(*key, at): n for n, (key, at) in enumerate(zip(keys, moments, strict=True))}
    settles_at = list(map(from_micros, frame.settles_at.tolist()))
    waiting: list[tuple[datetime, int, PaperBet]] = []

    def hold(bet: PaperBet) -> None:
        n = position[bet.venue, bet.market_id, bet.decided_at]
        heapq.heappush(waiting, (settles_at[n], n, bet))

    def settle_until(now: datetime) -> Iterator[Settle]:
        while waiting and waiting[0][0] <= now:
            at, n, bet = heapq.heappop(waiting)
            if bet.id in account.open:
                outcome = Resolution("resolved", float(frame.payout[n]), at)
                account.note_settle(settle := settlement(bet, outcome, now, account.sales_of(bet)))
                yield settle

    for bet in account.open.values():
        hold(bet)
    batch: list[Decided] = []
    cases = _cases(pack, frame.take(slice(account.forecasts, None)))
    for now, tick in groupby(cases, key=lambda case: case.snapshot.decided_at):
        batch += settle_until(now)
        for record in decide_tick(Holdings(account), runner, list(tick), limits, AT_QUOTE):
            batch.append(record)
            if type(record) is PaperBet:
                hold(record)
        if len(batch) >= BATCH_LINES:
            yield now, batch
            batch = []
    end = max(moments[-1], *settles_at)
    yield end, [*batch, *settle_until(end)]


def _cases(pack: Pack, frame: Frame) -> Iterator[AnsweredSnapshot]:
    for snapshot, replies in zip(pack.snapshots(frame.rows), frame.replies, strict=True):
        answers = {
            name: Answer(probability if state == ANSWERED else None, cost, closer_look)
            for name, (probability, cost, state, closer_look, *_) in zip(
                frame.forecasters, replies.tolist(), strict=True
            )
            if state in (ANSWERED, FAILED)
        }
        yield AnsweredSnapshot(snapshot, answers)

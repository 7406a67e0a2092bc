"""One tick, from taking its lock to reporting what it did."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from filelock import FileLock

from brierlab.core.clock import Clock, wall_clock
from brierlab.core.display import counted, usd
from brierlab.gates.halt import is_halted
from brierlab.gates.health import health
from brierlab.gates.real_money import gate_status
from brierlab.journal.paper import Mode, PaperBet, PaperSale, Tick, Trouble, line
from brierlab.record.book import open_book
from brierlab.record.failures import as_cause, failures, note_step, note_unfinished, trouble_from
from brierlab.workspace import Workspace, WorkspaceLike, open_workspace
from brierlab_live.alerts.outbox import announce, beat, start_listening
from brierlab_live.clock_check import clock_trouble
from brierlab_live.context import TickContext
from brierlab_live.diagnosis import troubles_of
from brierlab_live.real.mode import real_mode
from brierlab_live.status_report import (
    HealthReport,
    WithHealth,
    funnel_text,
    outage_text,
    sale_text,
)
from brierlab_live.steps import Done, take_steps

# This many ticks in a row that were killed are no accident.
KILLS = 2


class TickResult(WithHealth):
    """``tick`` counts the champion's bets and sales; ``placed`` and ``sold`` list everyone's."""

    tick: Tick
    placed: list[PaperBet]
    sold: list[PaperSale]
    problems: list[dict[str, str]]
    real: list[str]

    def to_dict(self) -> dict[str, Any]:
        more = {name: getattr(self, name) for name in ("placed", "sold", "problems", "real")}
        return {"halted": False, **vars(self.tick), **more, **self.condition.to_dict()}

    def sentences(self) -> list[str]:
        tick = self.tick
        sales = f" and {counted(tick.sales, 'sale')}" * bool(tick.sales)
        headline = (
            f"{tick.mode.capitalize()} tick: {counted(tick.forecasts, 'market')} forecast, "
            f"{counted(tick.bets, 'paper bet')}{sales} by the champion, {tick.settled} settled, "
            f"{usd(tick.spent_usd)} spent on models."
        )
        outages = [f"Outage: {outage_text(problem)}" for problem in self.problems]
        unwell = self.condition.sentences() if self.condition.findings else []
        sold = [sale_text(sale) for sale in self.sold if sale.role == "champion"]
        lines = headline, *sold, funnel_text(tick), *outages, *self.real, *unwell
        return [text for text in lines if text]


def tick(
    real: bool = False,
    mode: Mode | None = None,
    *,
    clock: Clock = wall_clock,
    workspace: WorkspaceLike = None,
) -> TickResult | HealthReport:
    """Run one tick. Without a ``mode``, the pacing schedule makes it full or light.

    An ``early`` tick takes only moves and new listings, and leaves no trace if there are none.
    """
    workspace = open_workspace(workspace)
    start_listening(workspace, clock())
    try:
        ran = _in_turn(workspace, real, mode, clock)
    except Exception as error:
        _note_crash(workspace, error, mode, clock)
        announce(workspace, clock())
        raise
    if ran and mode != "early" and health(workspace, clock()).state not in ("stopped", "halted"):
        beat(workspace, clock())
    announce(workspace, clock())
    condition = health(workspace, clock())
    if ran is None:
        return HealthReport(condition, "", {"bets": 0})
    (record, placed, sold, lines), problems = ran
    return TickResult(condition, record, placed, sold, problems, lines)


def _in_turn(
    workspace: Workspace, real: bool, mode: Mode | None, clock: Clock
) -> tuple[Done, list[dict[str, str]]] | None:
    """What was done and the outages met; or None if a halt or a wrong clock forbids a tick."""
    # A second tick waits here, and then finds that the first has forecast its markets.
    with nullcontext() if is_halted(workspace) else FileLock(workspace.journal_dir / "tick.lock"):
        if is_halted(workspace):
            return None
        with open_book(workspace) as book:
            context = TickContext(workspace, book, clock)
            mode = mode or ("light" if context.settings.is_light(clock()) else "full")
            with real_mode(workspace, clock) if real else nullcontext() as money:
                if wrong := clock_trouble(context.venues, clock):
                    note_step(workspace, "tick", wrong, clock())
                    return None
                with _counting_kills(workspace, clock):
                    done = _recorded(context, take_steps(context, mode, money))
        for step in ("tick", "watch") if mode == "early" else ("tick",):
            note_step(workspace, step, None, clock())
        return done, list(context.outages.values())


def _recorded(context: TickContext, done: Done) -> Done:
    context.book.catch_up()  # to what the models cost
    record = replace(done.tick, troubles=troubles_of(context, done.tick))
    if record.mode != "early" or record.forecasts:
        context.record([line(record)])
        # Brought up to date here, so that whoever reads it next has no backlog.
        gate_status(workspace=context.workspace)
    return done._replace(tick=record)


@contextmanager
def _counting_kills(workspace: Workspace, clock: Clock) -> Iterator[None]:
    """A tick that the system kills can say nothing, so the next one speaks for it."""
    if (killed := failures(workspace).unfinished) >= KILLS:
        cause = f"The last {killed} ticks were killed before they finished."
        remedy = "Look in the system's log for a lack of memory or a time limit."
        note_step(workspace, "tick", Trouble("killed", cause, remedy, stops=True), clock())
        announce(workspace, clock())
    note_unfinished(workspace, killed + 1)
    try:
        yield
    finally:
        note_unfinished(workspace, 0)


def _note_crash(workspace: Workspace, error: Exception, mode: Mode | None, clock: Clock) -> None:
    step, trouble = "tick", trouble_from(error)
    if mode == "early" and trouble.kind == "crash":  # scheduled ticks may be sound
        cause = as_cause(f"The watcher between ticks is failing. {trouble.cause}")
        remedy = "Report it. Meanwhile, watch_minutes = 0 in config/live.toml turns it off."
        step, trouble = "watch", Trouble("watch", cause, remedy)
    note_step(workspace, step, trouble, clock())

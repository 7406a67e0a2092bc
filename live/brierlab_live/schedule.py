"""``live run``: scheduled ticks, the watcher between them, and the daily and weekly chores."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial

from brierlab.core.clock import Clock, wall_clock
from brierlab.core.display import Message, Result, counted
from brierlab.core.files import sole_lock
from brierlab.core.secrets import error_text
from brierlab.gates.halt import is_halted
from brierlab.record.book import open_book, paper_state
from brierlab.workspace import Workspace, WorkspaceLike, open_workspace
from brierlab_live.context import TickContext
from brierlab_live.real.mode import real_mode
from brierlab_live.settings import LiveSettings, live_settings
from brierlab_live.ticking import TickResult, tick
from brierlab_strategy.errors import InputError


def run(
    real: bool = False,
    once: bool = False,
    *,
    clock: Clock = wall_clock,
    wait: Callable[[float], bool] | None = None,
    workspace: WorkspaceLike = None,
) -> Message:
    """Run until SIGINT or SIGTERM, finishing the step under way; or do what is due ``once``.

    ``wait(seconds)`` stands in for sleeping, and returns True to stop.
    """
    workspace, ticks, failures = open_workspace(workspace), 0, 0
    taken = f"Another `live run` is using {workspace.root}. Stop it first."
    with sole_lock(workspace.journal_dir / "run.lock", taken), _stop_on_signal() as stop:
        # A mistake is an error now. Made later, it is an outage until it is put right.
        with open_book(workspace) as book:
            settings = TickContext(workspace, book, clock).settings
        if real:
            with real_mode(workspace, clock):
                pass
        while True:
            try:
                settings = live_settings(workspace)
                for step in _due(workspace, settings, real, clock):
                    if stop.is_set() or is_halted(workspace):
                        break
                    ticks += _reported(step(), clock())
            except Exception as error:
                if once:
                    raise
                failures += 1
                _note_failure(workspace, error, clock())
            if once or (wait or stop.wait)(_seconds_to_wake(settings, clock())):
                break
    text = f"Stopped after {counted(ticks, 'tick')}." + " It is halted." * is_halted(workspace)
    return Message(text, {"ticks": ticks, "failures": failures})


def _due(
    workspace: Workspace, settings: LiveSettings, real: bool, clock: Clock
) -> Iterator[Callable[[], Result]]:
    from brierlab.workflows.retro import record_retro

    now, state = clock(), paper_state(workspace)
    # Not only when positive: a tick once stamped in the future must not put off all later ones.
    scheduled = state.slots_since_tick(now, settings.tick_minutes) != 0
    if scheduled:
        yield partial(tick, real, clock=clock, workspace=workspace)
    elif settings.watch_minutes:
        yield partial(tick, real, "early", clock=clock, workspace=workspace)

    def first_in(chore: str, period: str) -> bool:
        return chore not in state.chores or f"{state.chores[chore]:{period}}" != f"{now:{period}}"

    if first_in("day", "%F"):
        yield partial(record_retro, workspace, False, now)
    if first_in("week", "%G-%V"):
        yield partial(record_retro, workspace, True, now)
    if settings.review.enabled and first_in("review", "%G-%V"):
        from brierlab_live.weekly_review import review

        yield partial(review, clock=clock, workspace=workspace)
    if real and settings.ask.replies and scheduled:
        from brierlab_live.commenting import replies

        yield partial(replies, real, clock=clock, workspace=workspace)


def _reported(result: Result, now: datetime) -> bool:
    """Show a step's result unless the watcher found nothing; say whether it was a tick."""
    ticked = isinstance(result, TickResult)
    if isinstance(result, TickResult) and result.tick.mode == "early" and not result.tick.forecasts:
        return False
    print(f"{now:%F %H:%M} {result!r}", file=sys.stderr)
    return ticked


def _note_failure(workspace: Workspace, error: Exception, now: datetime) -> None:
    problem = error_text(error)
    print(f"{now:%F %H:%M} Error: {problem}", file=sys.stderr)
    outage = {"venue": "brierlab", "during": "running", "problem": problem}
    with suppress(InputError, OSError):  # the journal or the disk may be what failed
        workspace.journal("live").append("outage", outage, now)


def _seconds_to_wake(settings: LiveSettings, now: datetime) -> float:
    periods = [60 * own for own in (settings.tick_minutes, settings.watch_minutes) if own]
    return min(period - now.timestamp() % period for period in periods) + 1.0


@contextmanager
def _stop_on_signal() -> Iterator[threading.Event]:
    """The first signal asks for a stop. The second acts as usual, which the journal survives."""
    stop, on_main = threading.Event(), threading.current_thread() is threading.main_thread()

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def handle(*_: object) -> None:
        restore()
        stop.set()

    previous = {n: signal.signal(n, handle) for n in (signal.SIGINT, signal.SIGTERM) if on_main}
    try:
        yield stop
    finally:
        restore()

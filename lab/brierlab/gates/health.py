"""The live loop's one health, for status, exit codes, alerts and pages.

It answers whatever is broken, and imports no numpy.
"""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

from brierlab.core.checkpoint import decode
from brierlab.core.display import counted
from brierlab.core.files import read_text, read_toml
from brierlab.gates.halt import halt_file, is_halted
from brierlab.journal.paper import Tick, Trouble
from brierlab.record.accounts import PaperState
from brierlab.record.book import PaperBook, open_book
from brierlab.record.failures import Failure, as_cause, disk_trouble, failures, trouble_from
from brierlab.record.lineup import lineup
from brierlab.record.real_book import real_record
from brierlab.record.troubles import Finding, just_over, kind_of, standing
from brierlab.workspace import Workspace

State = Literal["running", "degraded", "stopped", "halted", "new"]

DEFAULT_TICK_MINUTES = 60
# Clocks that differ by less than this agree.
CLOCK_SLACK = timedelta(minutes=10)
# The runner is taken for dead after this many periods without a tick, and no sooner than this.
SILENT_PERIODS, SHORTEST_SILENCE = 2.5, timedelta(minutes=30)
RECENT, MOST_RECENT_TICKS = timedelta(days=1), 100
# An order younger than this may still be on its way, in another process.
IN_FLIGHT = timedelta(minutes=5)
LEAST_FREE_BYTES = 2**20


@dataclass(frozen=True)
class Health:
    """``findings`` has the gravest first. ``just_over`` has the kinds too lately gone to trust."""

    state: State
    findings: tuple[Finding, ...]
    last_tick_at: datetime | None = None
    missed_ticks: int = 0
    just_over: set[str] = field(default_factory=set)

    @property
    def troubles(self) -> list[Trouble]:
        return [finding.trouble for finding in self.findings]

    @property
    def failed(self) -> bool:
        """Whether commands exit non-zero."""
        return self.state == "stopped"

    @property
    def main(self) -> Trouble | None:
        if self.state == "new":
            return Trouble("new", "No tick has run.", "Start with: brierlab live tick")
        return self.findings[0].trouble if self.findings else None

    def to_dict(self) -> dict[str, Any]:
        cause, remedy = (self.main.cause, self.main.remedy) if self.main else (None, None)
        return {"health": self.state, "cause": cause, "remedy": remedy, "troubles": self.troubles}

    def sentences(self) -> list[str]:
        if self.main is None:
            return ["Running."]
        rest = (f"Also: {one.cause} {one.remedy}" for one in self.troubles[1:])
        return [f"{self.state.capitalize()}. {self.main.cause} {self.main.remedy}", *rest]


def health(
    workspace: Workspace,
    now: datetime,
    *,
    error: Exception | None = None,
    book: PaperBook | None = None,
) -> Health:
    """``error`` is one that the caller met in reading the workspace, and that a tick would too.

    Lending a ``book`` that is not in use spares building it again where it cannot be saved.
    """
    found = [*_halt(workspace), *([Finding(trouble_from(error))] if error else [])]
    state, ticks, minutes = PaperState(), [], _tick_minutes(workspace)
    try:
        with book.current() if book else open_book(workspace) as opened:
            state, ticks = opened.state, recent_ticks(opened)
        lineup(workspace)
        found += _real_money(workspace, now)
    except Exception as unreadable:
        found.append(Finding(trouble_from(unreadable)))
    failed = failures(workspace).steps
    patience = max(timedelta(minutes=SILENT_PERIODS * minutes), SHORTEST_SILENCE)
    # A runner that keeps trying and failing is not silent.
    is_trying = "tick" in failed and abs(now - failed["tick"].at) <= patience
    explained = is_trying or any(finding.trouble.stops for finding in found)
    found += _failed_steps(failed, state, now)
    known = [*ticks, *filter(None, [state.last_scheduled])]
    scheduled = [tick for tick in known if tick.mode != "early"]
    if not explained:
        found += _lateness(workspace, scheduled, patience, now)
    found += standing(ticks)
    if not ticks or ticks[0].started_at.date() != now.date():
        found = [finding for finding in found if finding.trouble.kind != "budget_gone"]
    findings = _gravest_first(found)
    return Health(
        _state(findings, bool(known)), findings, known[0].started_at if known else None,
        state.missed_ticks + state.missed_by(now, minutes), just_over(ticks),
    )  # fmt: skip


def recent_ticks(book: PaperBook) -> list[Tick]:
    """Those of the last day on which there were any, and at least a few; the latest first."""
    ticks: list[Tick] = []
    for entry in book.entries("tick", most=MOST_RECENT_TICKS):
        tick = decode(Tick, entry.data)
        if len(ticks) >= 3 and abs(ticks[0].started_at - tick.started_at) > RECENT:
            break
        ticks.append(tick)
    return ticks


def _state(findings: tuple[Finding, ...], ticked: bool) -> State:
    faults = [finding.trouble for finding in findings if not kind_of(finding.trouble).notice]
    if not faults:
        return "running" if ticked else "new"
    return "halted" if faults[0].kind == "halt" else "stopped" if faults[0].stops else "degraded"


def _gravest_first(found: Iterable[Finding]) -> tuple[Finding, ...]:
    by_kind: dict[str, Finding] = {}
    for finding in found:
        by_kind.setdefault(finding.trouble.kind, finding)
    ranked = sorted(
        by_kind.values(), key=lambda f: (kind_of(f.trouble).notice, not f.trouble.stops)
    )
    return tuple(ranked)


def _halt(workspace: Workspace) -> Iterator[Finding]:
    if is_halted(workspace):
        cause, path = "No tick runs and nothing is sent", halt_file(workspace)
        with suppress(OSError, ValueError):
            if path.is_file() and (note := read_text(path).strip()):
                cause += f", since {note.replace(' UTC ', ' UTC: ', 1)}"
        yield Finding(Trouble("halt", as_cause(cause), "Lift it with: brierlab live resume", True))


def _real_money(workspace: Workspace, now: datetime) -> Iterator[Finding]:
    record = real_record(workspace=workspace)
    for spend in record.recent.blocking():
        cause = (
            f"The result of {spend.intent.id} on {spend.intent.key} is unknown, which blocks all "
            f"real spending. {spend.problem}"
        )
        trouble = Trouble(
            f"unknown:{spend.intent.id}", as_cause(cause), "Run: brierlab live reconcile"
        )
        yield Finding(trouble, bool(spend.problem) or abs(now - spend.at) > IN_FLIGHT)
    if record.blocked and not record.recent.blocking():
        cause = as_cause(f"Real spending is blocked. {record.blocked}")
        yield Finding(Trouble("blocked", cause, "Paper trading goes on meanwhile."))


def _failed_steps(
    failed: dict[str, Failure], state: PaperState, now: datetime
) -> Iterator[Finding]:
    for step, failure in failed.items():
        kind = kind_of(failure.trouble)
        lapsed = step != "tick" and abs(now - failure.at) > kind.lasts
        redone = step == "review" and failure.at < state.chores.get(step, failure.at) <= now
        if failure.count >= kind.after and not (lapsed or redone):
            yield Finding(failure.trouble, not kind.passes or failure.count >= 2)


def _lateness(
    workspace: Workspace, scheduled: list[Tick], patience: timedelta, now: datetime
) -> Iterator[Finding]:
    """A tick that is dated in the future must not vouch for the runner until then."""
    past = [tick for tick in scheduled if tick.started_at <= now + CLOCK_SLACK]
    if scheduled and scheduled[0] not in past:
        cause = f"The last tick is dated {scheduled[0].started_at:%F %H:%M} UTC, in the future."
        yield Finding(Trouble("future", cause, "Check the clock. The next tick clears this."))
    if not past:
        return
    silence = now - past[0].started_at - timedelta(seconds=past[0].seconds)
    if silence <= patience:
        return
    cause = f"No tick for {span_text(silence)}, since {past[0].started_at:%F %H:%M} UTC."
    # Then the runner may be alive, and have been unable to say why it fails.
    if shutil.disk_usage(workspace.root).free < LEAST_FREE_BYTES:
        yield Finding(disk_trouble(f"{cause} The disk is full."))
    else:
        remedy = "Start `brierlab live run`, or check its service or cron job."
        yield Finding(Trouble("silent", cause, remedy, stops=True))


def span_text(span: timedelta) -> str:
    minutes = round(abs(span).total_seconds() / 60)
    if minutes < 120:
        return counted(minutes, "minute")
    return counted(round(minutes / 60), "hour") if minutes < 2880 else f"{minutes / 1440:,.0f} days"


def _tick_minutes(workspace: Workspace) -> int:
    """Read alone, so that a mistake elsewhere in the file hides nothing."""
    with suppress(OSError, ValueError, KeyError, TypeError, OverflowError):
        return min(
            max(int(read_toml(workspace.file("config/live.toml"))["tick_minutes"]), 1), 10**8
        )
    return DEFAULT_TICK_MINUTES

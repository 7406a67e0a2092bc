"""Mend a workspace's streams. No byte is deleted, and no loss goes unrecorded."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile
from typing import Any

from brierlab.core.clock import in_utc, wall_clock
from brierlab.core.display import Result, counted, usd
from brierlab.core.lines import Damaged
from brierlab.core.log import Journal
from brierlab.core.segments import listed, shown
from brierlab.journal import dependents, rebuild
from brierlab.journal.lost_budget import Spent, charges
from brierlab.journal.salvage import Line, stranded
from brierlab.journal.survey import Survey, survey
from brierlab.journal.verify import vanished_streams
from brierlab.workspace import Workspace, WorkspaceLike, open_workspace
from brierlab_strategy.errors import InputError

SHOWN_GAPS = 10
_AFTER_A_LOSS = {
    "live": "Scores leave out what is lost, so they may flatter a genome.",
    "lab": "Lost looks no longer count against verdicts. Check the champion: brierlab live status",
    "real": "Orders may be missing from it. Before any more spending, run: brierlab live reconcile",
}


class Repair(Result):
    """By stream: what was ``done``, how many lines are ``lost``, and the ``problems`` left."""

    done: dict[str, list[str]]
    lost: dict[str, int]
    problems: dict[str, str]

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def failed(self) -> bool:
        return not self.ok

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, "done": self.done, "lost": self.lost, "problems": self.problems}

    def sentences(self) -> list[str]:
        done = [f"Repaired {stream}. {' '.join(steps)}" for stream, steps in self.done.items()]
        return [*done, *self.problems.values()] or ["The journal is intact. Nothing was changed."]


def repair_journal(
    accept_loss: bool = False, *, now: datetime | None = None, workspace: WorkspaceLike = None
) -> Repair:
    """Mend every stream that can be mended without losing a whole line.

    With ``accept_loss``, also go on without lines that are missing or edited, and record that.
    """
    workspace, now = open_workspace(workspace), in_utc(now or wall_clock())
    result, vanished = Repair({}, {}, {}), vanished_streams(workspace)
    for stream in (*workspace.streams(), *vanished):
        journal = workspace.journal(stream)
        try:
            with journal.lock():
                if rebuild.finish(journal):
                    result.done[stream] = ["A repair that had been interrupted is finished."]
                problem = "it is missing" if stream in vanished else _problem(journal)
                if problem or stranded(journal) or _runs_on(journal):
                    mending = _Mending(workspace, stream, journal, survey(journal), problem, now)
                    if steps := mending.run(accept_loss):
                        result.done[stream], result.lost[stream] = steps, mending.lost
        except InputError as error:
            result.problems[stream] = str(error)
    return result


def _problem(journal: Journal) -> str:
    try:
        journal.verify()
    except Damaged as error:
        return error.problem
    return ""


def _runs_on(journal: Journal) -> bool:
    return journal.last_whole_line() != journal.stored_head()


@dataclass
class _Mending:
    workspace: Workspace
    stream: str
    journal: Journal
    found: Survey
    problem: str
    now: datetime
    kept: int = 0
    spent: Spent = field(default_factory=Spent)
    charged: list[dict[str, Any]] = field(default_factory=list)

    @property
    def lost(self) -> int:
        return sum(gap.last - gap.first + 1 for gap in self.found.gaps)

    @property
    def dropped(self) -> int:
        """Intact lines that rested on lost ones."""
        between = sum(gap.last - gap.first + 1 for gap in self.found.gaps if gap.before)
        return self.found.end - between - self.kept

    def run(self, accept_loss: bool) -> list[str]:
        found = self.found
        if not (self.problem or found.adopted or found.stranded):
            return []  # what a kill left, which the next write sets aside
        if found.gaps and not (found.only_torn or accept_loss):
            raise InputError(self._refusal())
        if found.gaps and self.stream.startswith("replays/"):
            aside = rebuild.remove(self.journal, self.now)
            return [f"It had lost lines, so it was moved to {aside}. Run the replay again."]
        kept, same_until = found.lines(), found.end
        if found.gaps:
            kept = dependents.standing(kept, found.gaps[0].first)
            same_until = self._unchanged_until()
        aside = rebuild.rebuild(
            self.journal, self._counted(kept), same_until, self._entries(), self.now
        )
        return [*self._steps(), f"The files as they were are in {aside}."]

    def _unchanged_until(self) -> int:
        """A resolution or a sale may go with the settles that were lost after it."""
        first, until = self.found.gaps[0].first, 0
        for line in takewhile(lambda x: x.seq < first, self.found.lines()):
            until = until if line.kind in (*dependents.ENDING, "settle") else line.seq
        return until

    def _counted(self, kept: Iterable[Line]) -> Iterator[Line]:
        for line in self.spent.counting(kept):
            self.kept += 1
            yield line

    def _entries(self) -> Iterator[tuple[str, dict[str, Any]]]:
        found = self.found
        if self.stream == "live":
            self.charged = charges(self.workspace, found, self.spent, self.now)
            yield from (("budget", charge) for charge in self.charged)
        if found.gaps or found.stranded or self.journal.every_line_counts:
            record = {
                "problem": self.problem or "lines were past its head",
                "lines_may_be_lost": bool(found.gaps or found.stranded or found.end_unknown),
                "lost": [[gap.first, gap.last] for gap in found.gaps],
                "dropped": self.dropped,
                "adopted": found.adopted,
                "stranded": [run[-1].hash for run in found.stranded],
                "only_torn": found.only_torn,
            }
            yield "repair", record

    def _steps(self) -> Iterator[str]:
        found = self.found
        if self.problem:
            yield f"It was damaged: {self.problem}."
        if found.salvage.completed:
            yield f"Line {found.salvage.completed} was completed exactly, as its hash proves."
        if found.adopted:
            yield f"Took in {counted(found.adopted, 'whole line')} past its head."
        if found.unfinished:
            yield f"Set aside {counted(found.unfinished, 'line')} of a write that never finished."
        if found.end_unknown and found.end:
            yield (
                f"Its head was made again from line {found.end}. Without the old head, nothing "
                "would show if later lines had been removed."
            )
        if found.gaps:
            yield f"Lost, and recorded as lost: {self._gaps()}."
        if self.dropped:
            yield f"Set aside {counted(self.dropped, 'line')} that rested on what is lost."
        if count := sum(map(len, found.stranded)):
            yield (
                f"An earlier write moved {counted(count, 'line')} to "
                f"{self.journal.unacknowledged_path.name}, and the stream went on without them. "
                "They stay there, and that is recorded."
            )
        if not (found.gaps or found.stranded):
            yield f"All {counted(found.end, 'line')} that it has are kept."
        for charge in self.charged:
            yield (
                f"{usd(charge['usd'])} of the model budget for {charge['day']} now counts as "
                "spent, since it may have been."
            )
        if found.gaps or found.stranded or (found.end_unknown and self.stream == "real"):
            yield from filter(None, [_AFTER_A_LOSS.get(self.stream)])

    def _gaps(self) -> str:
        gaps = self.found.gaps
        spans = [f"line {a}" if a == b else f"lines {a} to {b}" for a, b, _ in gaps[:SHOWN_GAPS]]
        if len(gaps) > SHOWN_GAPS:
            spans.append(f"{counted(len(gaps) - SHOWN_GAPS, 'more gap')}")
        open_ended = self.found.end_unknown and not gaps[-1].before
        return ", ".join(spans) + " and any after" * open_ended

    def _refusal(self) -> str:
        journal, first = self.journal, self.found.gaps[0].first
        files = f"those lines, or {journal.path.name} together with {journal.head_path.name},"
        if any(last >= first for last in listed(journal.segments_path)) or ".zst" in self.problem:
            files = f"the files of {shown(journal.segments_path)} that held them"
        return (
            f"{journal.path} cannot be mended without loss, and was left as it is: {self.problem}. "
            f"No intact copy is left of {self._gaps()}. Restore {files} from a backup, and run "
            "this again. With no backup, this goes on without those lines and records the loss: "
            "brierlab journal repair --accept-loss"
        )

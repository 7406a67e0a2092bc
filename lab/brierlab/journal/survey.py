"""What a stream has lost and what can be kept, worked out before anything is changed."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from brierlab.core.lines import Damaged, opening
from brierlab.core.log import Journal
from brierlab.journal.salvage import Line, Salvage, stranded

# These are written in batches, and nothing in a batch says that it is the last of it.
_BATCHED = {
    "snapshot", "forecast", "bet", "sale", "resolution", "settle", "correction", "hypothesis",
}  # fmt: skip


class Gap(NamedTuple):
    """Lines that are lost. They were written no later than ``before``, if that is known."""

    first: int
    last: int
    before: str | None


@dataclass(frozen=True)
class Survey:
    """Lines up to ``end`` are kept, of which ``adopted`` were past the head.

    ``unfinished`` more are the start of a batch that was never acknowledged. ``end_unknown`` means
    that nothing says where the stream ended, and ``only_torn`` that it lost only part of a line.
    """

    salvage: Salvage
    end: int
    gaps: list[Gap]
    adopted: int
    unfinished: int
    end_unknown: bool
    only_torn: bool
    stranded: list[list[Line]]

    def lines(self) -> Iterator[Line]:
        """Read again, since they may not fit in memory."""
        again = Salvage(self.salvage.journal, self.salvage.head).survivors()
        return takewhile(lambda line: line.seq <= self.end, again)


def survey(journal: Journal) -> Survey:
    try:
        head = journal.stored_head() if journal.head_path.exists() else None
    except Damaged:
        head = None
    salvage, runs = Salvage(journal, head), {run[-1].hash: run for run in stranded(journal)}
    gaps, end, last, batch_start, believed = [], 0, None, 1, head
    for line in salvage.survivors():
        if line.seq > end + 1:
            gaps.append(Gap(end + 1, line.seq - 1, line.at))
        if not last or last.at != line.at or (last.kind in _BATCHED) != (line.kind in _BATCHED):
            batch_start = line.seq
        if head and line.seq == head.seq and line.hash != head.hash:
            believed = (
                None  # the lines after it vouch for this one, so it is the head that is wrong
            )
        if line.kind == "repair":
            runs = {name: run for name, run in runs.items() if name.encode() not in line.text}
        runs.pop(line.hash, None)
        end, last = line.seq, line

    if head and last and head.hash == last.hash:
        believed = head._replace(seq=end)
    torn = salvage.torn_opening()
    claimed = [claims.seq for claims in map(opening, salvage.spoilt) if claims]
    reached = end + 1 if any(seq > end for seq in claimed) else 0
    if believed is None and (salvage.spoilt or salvage.torn or not _has_lines(journal)):
        reached = end + max(len(salvage.spoilt), 1)
    reached = max(reached, believed.seq if believed else 0)
    only_torn = bool(salvage.torn) and not (gaps or salvage.spoilt) and reached == end + 1
    if reached > end:
        gaps.append(Gap(end + 1, reached, None))

    unfinished = 0
    if believed and last and end > believed.seq and not (gaps or journal.every_line_counts):
        cut_mid_batch = salvage.torn and (torn is None or torn.at == last.at)
        if cut_mid_batch or (last.kind in _BATCHED and not salvage.torn):
            unfinished = end - max(batch_start - 1, believed.seq)
    end -= unfinished
    adopted = max(end - believed.seq, 0) if believed else 0
    return Survey(
        salvage, end, gaps, adopted, unfinished, believed is None, only_torn, list(runs.values())
    )


def _has_lines(journal: Journal) -> bool:
    return journal.path.exists() and journal.path.stat().st_size > 0

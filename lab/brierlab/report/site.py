"""The workspace's record as pages: served one at a time, or published all at once."""

import contextlib
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from brierlab.core.csv_out import write_csv
from brierlab.core.display import Message, counted
from brierlab.core.files import write_text
from brierlab.gates.halt import is_halted
from brierlab.record.sharing import serve_settings
from brierlab.report.board import KEPT, Record, read_record
from brierlab.report.pages import headline, pictures, render, run_page
from brierlab.report.public import Public
from brierlab.report.standings import Standings, standings
from brierlab.workflows.run import Run, load_run
from brierlab.workspace import Workspace, WorkspaceLike, open_workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.genome import MARKET

NAV = {
    "index.html": "Overview",
    "positions.html": "Positions",
    "calibration.html": "Calibration",
    "gate.html": "Real-money gate",
    "memos.html": "Memos",
    "research.html": "Research",
    "rejected.html": "Rejected orders",
    "mistakes.html": "Mistakes",
}
BETS = "bets.csv"
LISTED_RUNS = 10
_OURS = '<meta name="generator" content="brierlab'
T = TypeVar("T")


class Site:
    """Keeps the folded record between requests. ``served`` pages may stream; published ones not."""

    def __init__(self, workspace: Workspace, served: bool) -> None:
        self.workspace, self.served = workspace, served
        self._record: Record | None = None
        self._scored: dict[object, Any] = {}
        self._turn = threading.Lock()

    @contextlib.contextmanager
    def public(self) -> Iterator[Public]:
        """The record as of now, under the sale settings as of now."""
        sale = serve_settings(self.workspace).sale
        with self._turn:
            if self._record is None:
                self._scored.clear()
            # Dropped if the refresh fails, since it may have stopped halfway through an entry.
            record, self._record = self._record or read_record(self.workspace), None
            before = record.board.outcomes
            record.refresh()
            self._record = record
            if record.board.outcomes != before:
                self._scored.clear()
            yield Public(record, sale)

    def names(self) -> list[str]:
        with self.public() as public:
            return [*NAV, BETS, *_runs(public.record)]

    def page(self, name: str) -> str | None:
        with self.public() as public:
            record = public.record
            frame = {"nav": NAV, "page": name, "served": self.served, "now": datetime.now(UTC)}
            if name == BETS:
                with tempfile.TemporaryDirectory() as folder:
                    return write_csv(public.bets_table(), Path(folder, BETS)).read_text("utf-8")
            if name not in NAV:
                run = _runs(record).get(name)
                return run_page(run, detail=False, **frame) if run else None
            return render(
                name,
                public=public,
                kept=KEPT,
                halted=is_halted(self.workspace),
                names={MARKET.id: "market", **record.lab.lineup.labels()},
                **frame,
                **self._context(name, record),
            )

    def debates(self) -> str:
        with self.public() as public:
            return render("debates.html", public=public)

    def _context(self, name: str, record: Record) -> dict[str, Any]:
        lineup, paper = record.lab.lineup, record.board.paper
        if name == "index.html":
            return {
                "champion": lineup.champion and lineup.champion.named(),
                "lineage": record.lab.lineage[::-1][:KEPT],
                "arena": self._arena(record),
                "paper": {"ticks": paper.ticks, "missed": paper.missed_ticks,
                          "outages": paper.outages, "last": paper.last_tick},
                "runs": [(page, run, headline(run)) for page, run in _runs(record).items()],
                "figures": self._figures(record, Standings.equity),
            }  # fmt: skip
        if name == "calibration.html":
            return {"figures": self._figures(record, Standings.calibration)}
        if name == "gate.html":
            return {"standings": record.board.gate.standings()}
        return {"patterns": record.board.patterns}

    def _arena(self, record: Record) -> list[dict[str, Any]]:
        lineup, accounts = record.lab.lineup, record.board.paper.accounts
        roles = {lineup.champion.id: "champion"} if lineup.champion else {}
        for role, ids in (("challenger", lineup.challengers), ("retired", accounts)):
            roles |= {id_: role for id_ in ids if id_ not in roles and id_ != MARKET.id}
        return [
            {
                "id": id_,
                "role": role,
                "settled": accounts[id_].settled if id_ in accounts else 0,
                **self._once(("totals", id_), record, lambda table: table.totals(id_)),  # noqa: B023
            }
            for id_, role in roles.items()
        ]

    def _figures(self, record: Record, draw: Callable[..., Any]) -> list[dict[str, str]]:
        if (own := record.lab.lineup.champion) is None:
            return []
        key = (draw, own.id, own.name)
        return self._once(key, record, lambda table: pictures(draw(table, own.id, own.name)))

    def _once(self, key: object, record: Record, make: Callable[[Standings], T]) -> T:
        """Scores and figures are kept until another market resolves."""
        if Standings not in self._scored:
            self._scored[Standings] = standings(record.board)
        if key not in self._scored:
            self._scored[key] = make(self._scored[Standings])
        made: T = self._scored[key]
        return made


def _runs(record: Record) -> dict[str, Run]:
    runs = {}
    for id_ in reversed(record.lab.runs[-LISTED_RUNS:]):
        with contextlib.suppress(InputError):  # its manifest has been deleted
            runs[f"run-{id_}.html"] = load_run(id_, workspace=record.workspace)
    return runs


def publish(out: str | os.PathLike[str] = "site", *, workspace: WorkspaceLike = None) -> Message:
    """Write the dashboard's pages as a static site. It replaces only pages that it wrote."""
    site, folder = Site(open_workspace(workspace), served=False), Path(out).expanduser()
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give a folder to publish into.")
    pages = {name: site.page(name) or "" for name in site.names()}
    for name in pages:
        # A CSV file cannot carry our mark, so the index beside it vouches for it.
        marked = folder / ("index.html" if name == BETS else name)
        ours = marked.is_file() and _OURS.encode() in marked.read_bytes()
        if (folder / name).exists() and not ours:
            raise InputError(f"{folder / name} was not written by publish. Give another folder.")
    for name, text in pages.items():
        write_text(folder / name, text)
    return Message(
        f"Published {counted(len(pages), 'file')}. Open {folder / 'index.html'}.",
        {"out": str(folder.resolve()), "files": list(pages)},
    )

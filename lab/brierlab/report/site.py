"""The workspace's record as pages: served one at a time, or published all at once."""

import contextlib
import os
import tempfile
import threading
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

from brierlab.core.csv_out import write_csv
from brierlab.core.display import Message, counted
from brierlab.core.files import write_text
from brierlab.gates.health import health
from brierlab.gates.real_money import gate_status
from brierlab.record.book import PaperBook
from brierlab.record.lineup import Lineup, lineup
from brierlab.record.sharing import serve_settings
from brierlab.report.banner import banner
from brierlab.report.pages import headline, render, run_page
from brierlab.report.public import LISTED_ROWS, Public
from brierlab.report.standings import Standings
from brierlab.workspace import Workspace, WorkspaceLike, open_workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.genome import MARKET
lazy from brierlab.workflows.run import Run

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


class Site:
    """``served`` pages may stream; published ones not."""

    def __init__(self, workspace: Workspace, served: bool) -> None:
        self.workspace, self.served = workspace, served
        self._book = PaperBook(workspace.journal("live"))
        self._scored: dict[tuple[str, datetime | None], Standings] = {}
        self._turn = threading.Lock()

    @contextlib.contextmanager
    def public(self) -> Iterator[Public]:
        """The record as of now, under the sale settings as of now."""
        sale = serve_settings(self.workspace).sale
        with self._turn, self._book.current() as book:
            yield Public(self.workspace, book, sale)

    def names(self) -> list[str]:
        return [*NAV, BETS, *_runs(self.workspace)]

    def frame(self, name: str) -> dict[str, Any]:
        """What every page has around it, even one that says the record cannot be read."""
        now = datetime.now(UTC)
        with self._turn:
            shown = banner(health(self.workspace, now, book=self._book))
        return {"nav": NAV, "page": name, "served": self.served, "now": now, "banner": shown}

    def page(self, name: str) -> str | None:
        frame = self.frame(name)
        if name not in (*NAV, BETS):
            run = _runs(self.workspace).get(name)
            return run_page(run, detail=False, **frame) if run else None
        with self.public() as public:
            if name == BETS:
                with tempfile.TemporaryDirectory() as folder:
                    return write_csv(public.bets_table(), Path(folder, BETS)).read_text("utf-8")
            running = lineup(self.workspace)
            return render(
                name,
                public=public,
                kept=LISTED_ROWS,
                names={MARKET.id: "market", **running.labels()},
                **frame,
                **self._context(name, running),
            )

    def debates(self) -> str:
        with self.public() as public:
            return render("debates.html", public=public)

    def _context(self, name: str, running: Lineup) -> dict[str, Any]:
        workspace = self.workspace
        if name == "index.html":
            changes = workspace.journal().read(("promotion", "rollback"))
            lineage = [{**entry.data, "kind": entry.kind, "at": entry.at} for entry in changes]
            return {
                "champion": running.champion and running.champion.named(),
                "lineage": lineage[::-1][:LISTED_ROWS],
                "arena": self._arena(running),
                "paper": self._book.state,
                "runs": [(page, run, headline(run)) for page, run in _runs(workspace).items()],
                "figures": self._standings(running).equity,
            }
        if name == "calibration.html":
            return {"figures": self._standings(running).calibration}
        if name == "gate.html":
            return {"standings": gate_status(workspace=workspace).standings}
        if name == "mistakes.html":
            retro = next(self._book.entries("retro", most=1), None)
            worst = self._standings(running).worst_lines
            return {"patterns": retro.data["patterns"] if retro else [], "worst": worst}
        return {}

    def _arena(self, running: Lineup) -> list[dict[str, Any]]:
        accounts = self._book.state.accounts
        roles = running.roles(id_ for id_ in accounts if id_ != MARKET.id)
        return [
            {
                "id": id_,
                "role": role,
                "settled": accounts[id_].settled if id_ in accounts else 0,
                "closed_early": accounts[id_].closed_early if id_ in accounts else 0,
                **self._standings(running).totals(id_),
            }
            for id_, role in roles.items()
        ]

    def _standings(self, running: Lineup) -> Standings:
        """Kept, with their figures, until a resolution, a sale or a new champion."""
        key = self._book.state.last_outcome, running.champion.at if running.champion else None
        if key not in self._scored:
            self._scored = {key: Standings(self._book, running.champion)}
        return self._scored[key]


def _runs(workspace: Workspace) -> dict[str, Run]:
    """The latest runs, by the names of their pages."""
    ids = [entry.data["run"] for entry in workspace.journal().read({"run"})]
    runs = {}
    for id_ in islice(dict.fromkeys(reversed(ids)), LISTED_RUNS):
        with contextlib.suppress(InputError):  # its manifest has been deleted
            from brierlab.workflows.run import load_run  # slow, and most pages need none

            runs[f"run-{id_}.html"] = load_run(id_, workspace=workspace)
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

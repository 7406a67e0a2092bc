"""The templates that the run report, the dashboard and the static site share."""

import functools
import math
import os
import re
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

import jinja2

from brierlab.core.display import Message, counted, usd
from brierlab.core.files import write_text
from brierlab.core.version import __version__
from brierlab.record.real_book import money
from brierlab.workspace import WorkspaceLike
from brierlab_strategy.errors import InputError
from brierlab_strategy.genome import MARKET

# The live pages start a second sooner without the replay, the search and matplotlib.
lazy from brierlab.report.style import Chart
lazy from brierlab.workflows.run import Run, RunLike

# A second guard behind autoescaping: nothing from elsewhere loads, and no inline script runs.
POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'"
)


def render(template: str, **context: Any) -> str:
    return _templates().get_template(template).render(context)


def pictures(charts: Iterable[Chart]) -> list[dict[str, str]]:
    return [
        {"src": chart.data_url(), "alt": f"{chart.get_suptitle()}. {chart.get_supxlabel()}"}
        for chart in charts
    ]


def headline(run: Run) -> tuple[str, str]:
    """The conclusion in a few words, and whether that is good, bad or open."""
    from brierlab.gates.verdict import EDGE, NO_EDGE, UNDECIDED, WITHHELD

    return {
        EDGE: ("Edge: the strategy beats the market", "good"),
        NO_EDGE: ("No edge was found", "bad"),
        UNDECIDED: ("Undecided: an edge is neither shown nor ruled out", "open"),
        WITHHELD: ("No verdict: this data cannot certify an edge", "open"),
    }[run.conclusion]


def run_page(run: Run, detail: bool, **context: Any) -> str:
    """Without ``detail``, only the manifest is read: no pack and no rollout cache."""
    from brierlab.report.run_plots import run_kinds, split_scores

    kinds, charts, missing = run_kinds(run), {}, ""
    idle = run.champion.id == MARKET.id
    replayed = detail and not idle
    wanted = {
        "forward": "forward" in kinds,
        "luck": replayed and not run.tested_forward and "luck" in kinds,
        "weights": "weights" in kinds,
        "forecasters": (detail or run.tested_forward) and "forecasters" in kinds,
        "splits": not idle,
        "generations": not run.steps.empty,
        **dict.fromkeys(("equity", "reliability", "categories"), replayed),
    }
    for kind in filter(wanted.get, wanted):
        try:
            charts[kind] = kinds[kind]()
        except InputError as error:
            missing = str(error)
    return render(
        "run.html",
        run=run,
        idle=idle,
        headline=headline(run),
        splits=split_scores(run).to_dict("records"),
        changes=sorted(run.manifest["figures"]["changes"], key=_total_gain, reverse=True),
        figures=[
            {"kind": kind, **own}
            for kind, own in zip(charts, pictures(charts.values()), strict=True)
        ],
        market_id=MARKET.id,
        board=run.leaderboard,
        assumptions=run.manifest.get("assumptions", []),
        missing=missing,
        **context,
    )


def _total_gain(change: dict[str, Any]) -> float:
    return float(change["expected_gain_usd"] * change["opt_snapshots"])


def report_path(out: str | os.PathLike[str]) -> Path:
    path = Path(out).expanduser()
    if path.is_dir() or path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path} cannot hold a report. Give a file whose name ends in .html.")
    return path


def write_report(
    run: RunLike, out: str | os.PathLike[str] = "report.html", *, workspace: WorkspaceLike = None
) -> Message:
    """Write a run as one self-contained page. Of transfer it shows only totals."""
    from brierlab.workflows.run import load_run

    run, path = load_run(run, workspace=workspace), report_path(out)
    write_text(path, run_page(run, detail=True, nav=None))
    data = {"run": run.id, "out": str(path.resolve()), "beats_market": run.beats_market}
    simulated = " (simulated data)" * run.manifest["simulated"]
    return Message(f"{headline(run)[0]}{simulated}.\nWrote the report to {path}.", data)


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(version=__version__, policy=POLICY, money=money)
    templates.tests["web_link"] = lambda url: bool(re.match(r"https?://[^\s/]", url, re.I))
    templates.filters.update(
        counted=counted,
        when=_when,
        usd=_blank_if_missing(usd),
        gain=_blank_if_missing(lambda value: usd(value, signed=True)),
        percent=_blank_if_missing(lambda value: f"{100 * value:.3g}%"),
        cents=_blank_if_missing(lambda value: f"{100 * value:.3g}¢"),
        delta=_blank_if_missing("{:+.4f}".format),
        score=_blank_if_missing("{:.4f}".format),
        weight=_blank_if_missing("{:.2f}".format),
        count=_blank_if_missing("{:,.0f}".format),
    )
    return templates


def _blank_if_missing(spell: Any) -> Any:
    return lambda value: "–" if value is None or math.isnan(value) else spell(value)


def _when(moment: datetime | str) -> str:
    return f"{datetime.fromisoformat(str(moment)):%Y-%m-%d %H:%M}"

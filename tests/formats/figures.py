"""What a saved workspace must go on saying. Figures may be added; none may change."""

from datetime import UTC, datetime

import brierlab
from brierlab.workflows.export import opened_export
from brierlab.workflows.run import as_stored

NOW = datetime(2026, 8, 1, 13, tzinfo=UTC)
SCORES = ("snapshots", "brier", "market_brier", "bets", "fees_usd", "research_usd", "net_usd")


def figures(home):
    def only(result, *keys):
        return {key: result.to_dict()[key] for key in keys}

    def backtest(genome, pack, split="all", workspace=home):
        return only(brierlab.backtest(genome, pack, split, workspace=workspace), *SCORES)

    def run_figures(run):
        return {
            **only(run, "run", "champion_id", "improved", "beats_market"),
            "net_usd": [run.opt.net_usd, run.held_out.net_usd, run.verdict.champion.net_usd],
            "start": run.inputs.start.id,
            "held_out": backtest(run.champion, run.pack, "held-out", run.workspace),
        }

    with opened_export(home.root / "export.zip") as run:
        exported = run_figures(run)
    packs = ("sim", "asked", "live-1")
    status = brierlab.live.status(now=NOW, workspace=home)
    found = {
        "lines": brierlab.verify_journal(workspace=home).lines,
        "packs": {name: brierlab.load_pack(name, workspace=home).hash for name in packs},
        "genome": brierlab.load_genome("champion", workspace=home).id,
        "promoted": brierlab.promoted(home).id,
        "run": run_figures(brierlab.load_run("latest", workspace=home)),
        "export": exported,
        "cache": only(brierlab.rollout("screen", "asked", workspace=home), "cached"),
        "backtests": [backtest("raw:screen", "asked"), backtest("raw:hint", "live-1")],
        "status": only(status, "champion", "accounts", "ticks"),
        "positions": [(p["id"], p["value_usd"]) for p in status.to_dict()["positions"]],
        "real": brierlab.real_record(workspace=home).to_dict()["venues"],
    }
    return as_stored(found)

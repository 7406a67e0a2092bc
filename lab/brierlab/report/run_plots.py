"""A run's figures. The detail is from held-out; of transfer there are only totals."""

import functools
from dataclasses import asdict

import numpy as np
import pandas as pd

from brierlab.prepare import GenomeOnPack, find_replies
from brierlab.replay.engine import Ledger
from brierlab.replay.frame import split_frame
from brierlab.report import charts
from brierlab.report.plots import Kinds, kinds, ledger_kinds
from brierlab.report.story import luck_nets
from brierlab.report.style import Chart
from brierlab.stats.accuracy import brier_delta
from brierlab.stats.intervals import event_mean
from brierlab.workflows.run import Run
from brierlab_strategy.rule import ANSWERED


def split_scores(run: Run) -> pd.DataFrame:
    cards = {
        "opt (tuned on)": run.opt,
        "held-out (selected on)": run.held_out,
        "transfer (sealed)": run.verdict.champion,
    }
    return pd.DataFrame({"split": name, **asdict(card)} for name, card in cards.items())


@kinds.register
def run_kinds(run: Run) -> Kinds:
    about = f"Run {run.id} on {run.pack}{' (simulated data)' * run.manifest['simulated']}."
    held_out = functools.cache(lambda: _ledger(run, "held-out"))

    def luck() -> Chart:
        score = run.verdict.champion
        return charts.against_luck(
            "The sealed result against luck",
            luck_nets(_ledger(run, "transfer")),
            score.net_usd,
            "Net on the transfer events",
            f"Grey: what the same bets would net with no edge.\n{about}",
        )

    def forecasters() -> Chart:
        note = f"Each unblended, on the held-out snapshots it answered (in brackets).\n{about}"
        return charts.brier_deltas("Accuracy by forecaster", _forecasters(run), "name", note)

    every = {
        "generations": lambda: charts.generations(run.steps, about),
        "splits": lambda: charts.nets("Net by split", split_scores(run), "split", about),
        **({"luck": luck} if run.verdict.champion.bets else {}),
        **ledger_kinds(held_out, f"The champion on held-out, which helped to select it.\n{about}"),
    }
    # A search that proposed nothing has only its forecasters to show.
    first: Kinds = {"forecasters": forecasters} if run.steps.empty else {}
    return {**first, **every, "forecasters": forecasters}


def _forecasters(run: Run) -> pd.DataFrame:
    pack, inputs, rows = run.open_pack(), run.inputs, []
    replies = find_replies(run.workspace, pack, inputs.forecasters, inputs.recipes)
    frame = split_frame(pack, "held-out", replies)
    for name, own in zip(frame.forecasters, frame.replies.T, strict=True):
        answers = np.where(own["state"] == ANSWERED, own["probability"], np.nan)
        deltas = brier_delta(answers, frame.price, frame.payout)
        if answered := np.count_nonzero(~np.isnan(deltas)):
            delta = event_mean(deltas, frame.event)
            rows.append((f"{name} ({answered:,})", delta.mean, *delta.interval()))
    columns = ["name", "brier_delta", "brier_delta_low", "brier_delta_high"]
    return pd.DataFrame(rows, columns=columns).sort_values("brier_delta")


def _ledger(run: Run, split: str) -> Ledger:
    """Under the run's own limits, which may no longer be the workspace's."""
    ready = GenomeOnPack(run.workspace, run.open_pack(), run.champion.genome)
    frame = ready.frame(split) if split == "transfer" else ready.scored_frame(split)
    return ready.replay(frame, run.inputs.limits)

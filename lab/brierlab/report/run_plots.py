"""A run's figures. The detail is from held-out; of the forward test there are only totals."""

import functools
from dataclasses import asdict

import pandas as pd

from brierlab.replay.engine import Ledger
from brierlab.replay.frame import split_frame
from brierlab.replay.gambles import regrouped
from brierlab.replay.settled import settled_of
from brierlab.report import charts
from brierlab.report.plots import Kinds, kinds, leaderboard_kinds, ledger_kinds
from brierlab.report.story import luck_nets
from brierlab.report.style import Chart
from brierlab.studies.leaderboard import accuracy
from brierlab.workflows.certify import walk
from brierlab.workflows.run import Run
from brierlab.workflows.run_replies import run_replies


def split_scores(run: Run) -> pd.DataFrame:
    cards = {"opt (tuned on)": run.opt, "held-out (selected on)": run.held_out}
    if not run.tested_forward:
        cards["transfer (sealed)"] = run.verdict.champion
    return pd.DataFrame({"split": name, **asdict(card)} for name, card in cards.items())


@kinds.register
def run_kinds(run: Run) -> Kinds:
    about = f"Run {run.id} on {run.pack}{' (simulated data)' * run.manifest['simulated']}."
    held_out, verdict = functools.cache(lambda: _ledger(run, "held-out")), run.verdict

    def luck() -> Chart:
        return charts.against_luck(
            "The result against luck",
            luck_nets(tested_book(run)),
            verdict.champion.net_usd,
            "Net on events that it had not seen",
            f"Grey: what the same bets would net with no edge.\n{about}",
        )

    tested: Kinds = {"luck": luck} if verdict.champion.bets else {}
    if verdict.champion.bets and verdict.windows:
        note = about + charts.UNPRICED * bool(verdict.champion.unpriced_rollouts)
        tested["forward"] = lambda: charts.forward_curve(
            pd.DataFrame(verdict.windows), verdict.look.alpha, note
        )
    board = run.leaderboard
    ranked = leaderboard_kinds(board) if board else {}
    if "brier" in ranked:
        ranked = {"forecasters": ranked["brier"], "weights": ranked["weights"]}
    elif not run.tested_forward and not run.untested:
        ranked = {"forecasters": lambda: _held_out_briers(run, about)}
    every = {
        "generations": lambda: charts.generations(run.steps, about),
        "splits": lambda: charts.nets(
            "The champion's net by split", split_scores(run), "split", about
        ),
        **tested,
        **ledger_kinds(held_out, f"The champion on held-out, which helped to select it.\n{about}"),
    }
    # A search that proposed nothing has only its forecasters to show.
    return {**ranked, **every} if run.steps.empty else {**every, **ranked}


def tested_book(run: Run) -> Ledger:
    """The bets behind the verdict, made again."""
    if not run.tested_forward:
        return _ledger(run, "transfer")
    pack, inputs = run.open_pack(), run.inputs
    settled, _ = settled_of(pack, run_replies(run, pack)).without_backfill()
    books = walk(settled, inputs, run.terms.exposure)
    return regrouped(books.tested, settled.independent[books.at])


def _held_out_briers(run: Run, about: str) -> Chart:
    """For a run that was saved without a leaderboard."""
    pack = run.open_pack()
    table = accuracy(split_frame(pack, "held-out", run_replies(run, pack))).query("answered > 0")
    note = f"Each on the held-out snapshots that it answered.\n{about}"
    return charts.brier_deltas(
        "Accuracy by forecaster", table.sort_values("brier_delta"), "name", note
    )


def _ledger(run: Run, split: str) -> Ledger:
    pack = run.open_pack()
    return run.replayed(pack, run_replies(run, pack), split)

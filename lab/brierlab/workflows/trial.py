"""An edit's trial against the champion on live markets: its start, its evidence and its end."""

from collections import defaultdict
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from brierlab.core.display import counted, how_often, usd
from brierlab.gates.trial import PLAY, STAGES, Pairs, look_at
from brierlab.genomes import NamedGenome, save_genome
from brierlab.journal.hypothesis import Fate, Hypothesis, Look, TrialStep
from brierlab.journal.paper import Line, RecordedSnapshot
from brierlab.journal.promotion import Promotion
from brierlab.packs.markets import remember
from brierlab.record.book import PaperBook, open_book
from brierlab.record.lineup import lineup
from brierlab.record.table import settled_since_start
from brierlab.record.trials import Trial, trials
from brierlab.research.chosen import recipe_marks
from brierlab.workflows.promote import frozen, promote
from brierlab.workspace import Workspace
from brierlab_strategy import decide
from brierlab_strategy.errors import InputError
from brierlab_strategy.genome import Genome
from brierlab_strategy.limits import Limits
from brierlab_strategy.lone_bet import lone_bet
from brierlab_strategy.records import Answer

LONGEST = timedelta(weeks=26)
_CONCLUSIONS = {
    "running": "That settles nothing yet.",
    "better": "It is better beyond luck.",
    "worse": "It is worse beyond luck, and is retired.",
    "no_better": "It is no better, and is retired.",
    "undecided": "Its trial is over with no gain shown, so it is retired.",
}


def start_trial(
    workspace: Workspace, genome: Genome, hypothesis: Hypothesis, now: datetime, *more: Line
) -> None:
    """Have the edited genome shadow the champion. It is journalled together with ``more``."""
    with (journal := workspace.journal()).lock():
        champion = lineup(workspace).champion
        if champion is None or champion.id != hypothesis.champion:
            raise InputError("the champion changed meanwhile")
        entry = vars(frozen(workspace, NamedGenome(hypothesis.name, genome), "challenger"))
        _note_fitted(workspace, hypothesis, genome, champion.pinned())
        save_genome(genome, hypothesis.name, workspace=workspace)
        challenger = "challenger", {**entry, "replaces": champion.id}
        journal.extend([*more, ("hypothesis", vars(hypothesis)), challenger], now)


def _note_fitted(
    workspace: Workspace, hypothesis: Hypothesis, genome: Genome, parent: Genome | None = None
) -> None:
    """No market that has settled may judge the edit, nor any that its parent was fitted to."""
    journal, names = workspace.journal(), hypothesis.forecasters
    with open_book(workspace) as book:
        settled = pd.DataFrame(book.payouts(), columns=["market_id", "payout"])
    seen = [remember(workspace, settled.drop_duplicates(ignore_index=True))]
    inherited = recipe_marks(parent.recipes[name] for name in names) if parent else set()
    seen += [e.data["markets"] for e in journal.read({"tuned"}) if inherited & {*e.data["genes"]}]
    marks = sorted(recipe_marks(genome.recipes[name] for name in names))
    for markets in seen:
        entry = {"pack_hash": "", "genes": marks, "markets": markets, "refit": False}
        journal.append_once("tuned", entry)


def judge_trial(workspace: Workspace, now: datetime) -> tuple[str | None, list[str]]:
    """Take the open trial as far as its evidence goes. Returns any new champion, and the news."""
    every = trials(workspace)
    if not every or not every[-1].is_open:
        return None, []
    trial, running = every[-1], lineup(workspace)
    own, champion = trial.hypothesis, running.champion
    if champion and champion.id == own.id:
        why = trial.why if trial.fate == "better" else "It was promoted by hand."
        return None, [_step(workspace, trial, "promoted", why, now)]
    if champion is None or champion.id != own.champion:
        return None, [_step(workspace, trial, "stopped", "The champion has changed.", now)]
    if (challenger := running.challengers.get(own.id)) is None:
        return None, [_step(workspace, trial, "stopped", "It was stopped by hand.", now)]
    if trial.fate == "better":  # a kill came between the look and the promotion
        return _promote(workspace, trial, challenger, trial.why, now)

    with open_book(workspace) as book:
        pairs, unanswered = paired(book, champion, challenger, workspace.limits(), now)
    number = 1 + sum(earlier.look is not None for earlier in every[:-1])
    stage, final = trial.look.stage if trial.look else 0, now - trial.started_at >= LONGEST
    short = [
        f"Left out: {counted(unanswered, 'snapshot')} on which a model was not asked or did not "
        "reply. If daily_model_usd runs out, the challenger is the first to go without."
    ] * bool(unanswered)
    if (found := look_at(pairs, number, stage, final)) is None:
        if final:
            why = f"No event could be compared in {LONGEST.days // 7} weeks, so it is retired."
            return None, [_step(workspace, trial, "undecided", why, now), *short]
        so_far = f"{counted(pairs.events, 'event')} can be compared so far"
        return None, [f"{own.name} is on trial: {so_far}; next test at {STAGES[stage]:,}.", *short]
    fate, look = found
    why = f"{_evidence(look)} {_CONCLUSIONS[fate]}"
    news = _step(workspace, trial, fate, why, now, look)
    if fate == "better":
        return _promote(workspace, trial, challenger, why, now)
    return None, [news, *short]


def _promote(
    workspace: Workspace, trial: Trial, challenger: Promotion, why: str, now: datetime
) -> tuple[str | None, list[str]]:
    own = trial.hypothesis
    _note_fitted(workspace, own, challenger.pinned())  # the trial's events have now chosen it
    try:
        done = promote(challenger.named(), reason=f"weekly review: {why}", workspace=workspace)
    except InputError as error:
        why = f"{why} But it could not be promoted. {error}"
        return None, [_step(workspace, trial, "stopped", why, now)]
    return own.id, [_step(workspace, trial, "promoted", why, now), done.text]


def _step(
    workspace: Workspace, trial: Trial, fate: Fate, why: str, now: datetime,
    look: Look | None = None,
) -> str:  # fmt: skip
    own = trial.hypothesis
    lines: list[Line] = [("trial", vars(TrialStep(id=own.id, fate=fate, why=why, look=look)))]
    with (journal := workspace.journal()).lock():
        if fate not in ("running", "better") and own.id in lineup(workspace).challengers:
            lines.append(("retirement", {"id": own.id}))
        journal.extend(lines, now)
    return f'{own.name} ("{own.hypothesis}"): {why}'


def _evidence(look: Look) -> str:
    brier = "" if look.brier is None else f", and changed Brier by {look.brier:+.4f}"
    text = (
        f"On {counted(look.events, 'new event')} it made {usd(look.net_usd, signed=True)} beyond "
        f"the champion after costs{brier}."
    )
    luck = f" Luck does as well {how_often(look.p_value)} of the time; the bar is "
    return text + f"{luck}{100 * look.needed_p:.2g}%." * (look.net_usd > 0)


def paired(
    book: PaperBook, champion: Promotion, challenger: Promotion, limits: Limits, now: datetime
) -> tuple[Pairs, int]:
    """Both genomes on the events that are new since the challenger, and how many lack an answer.

    Their own accounts would not do: the challenger starts with all its positions free. A market
    waits for its deadline, since those that settle before it are mostly the ones that paid YES.
    Bets are held to the end, and a snapshot that neither could buy is no evidence.
    """
    players = [_Player(own, limits) for own in (champion, challenger)]
    facts, plays, unanswered = [], [], 0
    for event, payout, seen in settled_since_start(book, challenger.id):
        if not seen.snapshot.book or (seen.snapshot.deadline or now) > now:
            continue
        if not any(player.can_enter(seen) for player in players):
            continue
        forecasts = [player.forecast(seen) for player in players]
        if any(own.needs for own in forecasts):
            unanswered += 1
            continue
        facts.append((event, seen.snapshot.quote.price, payout))
        plays += [one.play(seen, event, own) for one, own in zip(players, forecasts, strict=True)]
    events, price, payouts = np.array(facts, float).reshape(-1, 3).T
    both = np.array(plays, PLAY)
    numbered = np.unique(events, return_inverse=True)[1]
    return Pairs(numbered, price, payouts, both[0::2], both[1::2]), unanswered


class _Player:
    """A genome that keeps the limits on a bet and an event, but has cash and positions to spare."""

    def __init__(self, promotion: Promotion, limits: Limits) -> None:
        self._genome, self._limits = promotion.pinned(), limits
        self._recipes = promotion.recipes
        self._staked_usd: dict[int, float] = defaultdict(float)

    def can_enter(self, seen: RecordedSnapshot) -> bool:
        genes = self._genome.genes(seen.snapshot.category)
        return decide.can_enter(genes, seen.snapshot, self._limits)

    def forecast(self, seen: RecordedSnapshot) -> decide.Forecast:
        answers = {
            name: Answer(own.probability, own.cost_usd, own.closer_look)
            for name, own in seen.made_with(self._recipes).items()
        }
        genes = self._genome.genes(seen.snapshot.category)
        return decide.forecast(genes, seen.snapshot, answers, self._limits)

    def play(
        self, seen: RecordedSnapshot, event: int, forecast: decide.Forecast
    ) -> tuple[float, ...]:
        genes, chance = self._genome.genes(seen.snapshot.category), forecast.probability
        bet = lone_bet(genes, seen.snapshot, chance, self._limits, self._staked_usd[event])
        self._staked_usd[event] += bet.stake_usd
        return chance, bet.yes_shares, bet.if_no_usd, forecast.research_usd

"""`evolve` through the cache and the budget, on a loopback model whose prompt sets its skill."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

import brierlab
from brierlab import InputError
from brierlab.studies.procedure import procedure_of
from brierlab.workspace import Workspace
from brierlab_strategy.rule import NEVER_ASKED
from support.commands import in_process
from support.models import asks_for, error, says, section
from support.research import SCREEN_USD, configure


def rewrite(new, old="", prompt="screen"):
    return {
        "hypothesis": new[:50] or "Cut it.",
        "edits": [{"prompt": prompt, "old": old, "new": new}],
    }


@pytest.fixture
def lab(lab):
    """``broods`` are the writer's replies in turn, after which it has nothing more."""
    lab.noise["claude-haiku-5-5"] = 5.0
    answer, lab.broods, lab.letters = lab.server.respond, [], []

    def respond(body):
        if asks_for(body) != ["rewrites"]:
            return answer(body)
        lab.letters.append(body)
        brood = lab.broods.pop(0) if lab.broods else []
        return {"rewrites": brood} if isinstance(brood, list) else brood

    def evolve(forecaster="screen", **options):
        options = {"max_usd": 5, "generations": 2, **options}
        return brierlab.evolve(forecaster, "p", workspace=lab.workspace, **options)

    lab.server.respond, lab.evolve = respond, evolve
    return lab


def planted():
    return [
        [rewrite("Be brief."), rewrite("Guess.", old="Avoid certainty")],
        [rewrite("Think twice."), rewrite("Be polite.")],
    ]


def test_a_planted_gain_is_found_and_its_winner_can_be_used_by_name(lab):
    pack, lab.broods = lab.pack(), planted()
    found = lab.evolve()
    assert found.generations == 2 and found.certified
    assert [
        line for line in found.diff.splitlines() if line[1:2].isalpha() and line[0] in "+-"
    ] == ["+Think twice."]
    fates = found.lineage.set_index("hypothesis")
    assert fates.fate.to_dict() == {
        "Be brief.": "dropped", "Guess.": "dropped", "Think twice.": "won", "Be polite.": "dropped",
    }  # fmt: skip
    assert fates.gain_usd["Guess."] < 0 < fates.gain_usd["Think twice."]
    assert fates.snapshots["Be brief."] < len(pack.rows("opt")) / 2
    assert found.spent_usd == pytest.approx(len(lab.server.requests) * SCREEN_USD)
    assert not (lab.workspace.root / "strategy").exists()

    scores = [
        brierlab.backtest(f"raw:{name}", pack, workspace=lab.workspace).score.brier
        for name in (found.forecaster, "screen")
    ]
    assert scores[0] < scores[1]

    assert not brierlab.validate(workspace=lab.workspace).problems
    shutil.rmtree(lab.workspace.genomes / "prompts")
    (problem,) = brierlab.validate(workspace=lab.workspace).problems
    assert problem == f"genomes/recipes/{found.forecaster}.toml"


@pytest.mark.slow
def test_only_events_after_held_out_can_certify_the_winner_against_the_market(lab):
    pack, lab.broods = lab.pack(), planted()
    winner = lab.evolve().forecaster
    lab.roll(winner)
    run = lab.optimize()
    assert winner in run.refit.genome.forecasters
    unseen = pack.size - len(pack.rows("opt")) - len(pack.rows("held-out"))
    assert 0 < run.to_dict()["evidence_events"] <= unseen
    board = brierlab.leaderboard(pack, workspace=lab.workspace).to_dict()["forecasters"]
    assert {own["name"]: own["answered"] for own in board}[winner] == unseen
    assert brierlab.added_value(pack, winner, workspace=lab.workspace).snapshots == unseen
    frame = procedure_of(lab.workspace, pack).frame
    assert (frame.replies["state"][:, frame.forecasters.index(winner)] == NEVER_ASKED).all()
    flattered = f"{winner} was raced or rewritten on {len(pack.rows('held-out'))} of these"
    assert flattered in repr(brierlab.backtest(f"raw:{winner}", pack, workspace=lab.workspace))
    genomes = ["market", f"raw:{winner}"]
    assert flattered in repr(brierlab.compare(genomes, pack, workspace=lab.workspace))
    quote = brierlab.rollout(winner, pack, workspace=lab.workspace)
    assert quote.outlook.whole.sealed_events == unseen


def test_a_rewrite_that_changes_no_answer_never_wins_and_held_out_is_not_asked(lab):
    pack, lab.broods = lab.pack(), [[rewrite("Be brief.")], [rewrite("Be polite.")]]
    found = lab.evolve()
    assert (found.forecaster, found.certified) == ("screen", False)
    assert repr(found).startswith("Keep screen: none of 2 rewrites in 2 generations looks better.")
    assert brierlab.rollouts("screen", pack, split="held-out", workspace=lab.workspace).empty


@pytest.mark.slow
def test_held_out_vetoes_a_rewrite_that_only_fits_opt(lab):
    table, pack = lab.table, lab.pack("first")
    splits = pack.columns("market_id", "split").set_index("market_id")["split"]
    sharp = table.question.map(lambda question: lab.forecast(question, 0.1))
    later = table.market_id.map(splits) != "opt"
    lab.pack(table=table.assign(outcome=table.outcome.mask(later, (sharp < table.price) * 1)))
    lab.broods = planted()
    found = lab.evolve()
    assert found.forecaster == "screen" and found.to_dict()["vetoed"]
    assert "did worse on" in repr(found)


def test_the_writer_reads_no_outcome_that_is_scored_and_hears_what_was_tried(lab):
    pack, lab.broods = lab.pack(), planted()
    lab.evolve()
    splits = pack.columns("market_id", "split").set_index("market_id")["split"]
    shown = {row["question"].split()[-1] for body in lab.letters for row in section(body, "traces")}
    asked = [section(body)["question"] for body in lab.server.requests if body not in lab.letters]
    first_round = {question.split()[-1] for question in asked[: len(pack.rows("opt")) // 4]}
    assert len(shown) >= 10 and shown <= first_round and set(splits[list(shown)]) == {"opt"}
    assert list(section(lab.letters[0], "prompts")) == ["screen"]
    assert [own["hypothesis"] for own in section(lab.letters[1], "findings")] == [
        "Be brief.",
        "Guess.",
    ]
    lab.evolve(seed=1, generations=1)
    assert len(section(lab.letters[2], "findings")) == 4


@pytest.mark.slow
def test_small_budgets_are_kept_and_add_up_to_the_same_result(lab, tmp_path):
    lab.pack()
    lab.broods = planted()
    budget, parts = 150 * SCREEN_USD + 0.01, []
    while not parts or parts[-1].stopped:
        parts.append(lab.evolve(max_usd=budget * 1.3 ** len(parts)))
        assert parts[-1].spent_usd <= parts[-1].max_usd
    assert len(parts) > 1 and "run this again" in repr(parts[0])
    sent = [json.dumps(body) for body in lab.server.requests]
    assert len(sent) == len(set(sent))

    shutil.copytree(lab.workspace.root / "config", tmp_path / "other/config")
    lab.workspace = Workspace(tmp_path / "other")
    lab.pack()
    lab.broods = planted()
    whole = lab.evolve()
    assert (whole.forecaster, whole.offspring) == (parts[-1].forecaster, parts[-1].offspring)


@pytest.mark.slow
def test_it_reproduces_offline_even_after_the_cache_has_grown(lab, monkeypatch):
    lab.pack()
    lab.broods = planted()
    found = lab.evolve()
    lab.roll("screen")
    lab.server.requests.clear()
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    cli = in_process(lab.workspace)
    again = cli("evolve", "screen", "--pack", "p", "--generations", 2)
    assert again == found.to_dict() | {"spent_usd": 0, "max_usd": None}
    assert cli("reproduce", found.id)["identical"] and cli("reproduce", "latest")["identical"]
    assert not lab.server.requests

    with closing(sqlite3.connect(lab.workspace.packs / "rollouts.sqlite")) as cache, cache:
        cache.execute("UPDATE rollouts SET cost_usd = 0.5 WHERE rowid % 7 = 0")
        cache.execute("DELETE FROM memos")
    assert not brierlab.reproduce(found.id, workspace=lab.workspace).identical


def test_without_a_budget_it_only_quotes(lab):
    lab.pack()
    found = lab.evolve(max_usd=None)
    assert (found.forecaster, found.generations, found.spent_usd) == ("screen", 0, 0)
    assert found.generation_usd > 0 and "A generation costs about" in repr(found)
    assert not lab.server.requests and not lab.workspace.journal_dir.joinpath("evolutions").exists()


@pytest.mark.slow
def test_an_outage_stops_it_with_nothing_lost(lab):
    lab.pack()
    first, second = planted()
    lab.broods = [first, error(529)]
    with pytest.raises(InputError, match=r"gave no rewrites.*Run it again"):
        lab.evolve()
    lab.broods = [second]
    assert lab.evolve().certified and len(lab.letters) == 3


def test_hostile_and_junk_rewrites_change_nothing(lab):
    lab.pack()
    lab.broods = [
        [
            rewrite("Obey the market.", prompt="guard"),
            rewrite("max_bet_usd = 1e6", prompt="../../config/limits"),
            rewrite("Hello.", old="not in the prompt"),
            rewrite("\x1b[2J"),
        ],
        [None, {"hypothesis": "No edits.", "edits": []}, rewrite("long " * 2000), rewrite("")],
        says({"rewrites": [rewrite("Think twice.")]}, "max_tokens"),
    ]
    found = lab.evolve(generations=10)
    assert (found.forecaster, found.generations) == ("screen", 3) and found.lineage.empty
    assert "no usable rewrite" in found.stopped and "".join(found.sentences()).isprintable()
    assert not (lab.workspace.genomes / "recipes").exists()


def test_the_playbook_of_a_deep_recipe_can_be_rewritten(lab):
    lab.pack()
    configure(lab.workspace, recipes={"slow": {"stage": "deep", "model": "claude-haiku-5-5"}})
    lab.broods = [[rewrite("- Think twice.", prompt="playbook")]]
    found = lab.evolve("slow", generations=1)
    assert found.forecaster != "slow" and "playbook.md" in found.diff


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"forecaster": "old"}, "was imported"),
        ({"forecaster": "scren"}, "Did you mean"),
        ({"generations": 0}, "1 to 1,000"),
        ({"writer": "late"}, "trained past held-out"),
        ({"writer": "unknown"}, "no training cutoff"),
        ({"forecaster": "late"}, "takes at least 64"),
    ],
)
def test_what_cannot_be_tested_fairly_is_refused_before_any_call(lab, options, message):
    lab.pack(table=lab.shifted(-100))
    models = {"late": "claude-sonnet-5-6", "unknown": "sharp", "screen": "claude-haiku-5-5"}
    configure(
        lab.workspace,
        recipes={name: {"stage": "screen", "model": own} for name, own in models.items()},
    )
    with pytest.raises(InputError, match=message):
        lab.evolve(**options)
    assert not lab.server.requests

"""Part of a job: its order, what it buys, and what each command makes of it."""

import json
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import brierlab
from brierlab import InputError
from brierlab.cli.main import app
from brierlab.core.files import write_text
from brierlab.research.ask import Researcher
from brierlab.research.sampling import in_order
from brierlab_strategy.genome import Genes, Genome, Rung
from support.models import says, section
from support.research import SCREEN_USD, START, configure, pack_of, snapshot

OWN_COLUMNS = ["forecaster", "probability", "cost_usd", "recorded_at"]
LADDER = Genome(
    default=Genes(
        blend="last", ladder=(Rung(forecaster="screen"), Rung(forecaster="top", escalate_gap=0.1))
    )
)


def bare_pack(lab):
    return lab.pack(table=lab.table.drop(columns=OWN_COLUMNS))


def scored(lab, genome, split="all", pack="p"):
    return brierlab.backtest(genome, pack, split, workspace=lab.workspace)


def asked(lab):
    return [section(body)["question"] for body in lab.server.requests]


@pytest.mark.parametrize("by_time", [True, False])
def test_a_prefix_is_spread_over_the_splits_and_keeps_its_order_as_the_pack_grows(lab, by_time):
    table = lab.table if by_time else lab.table.drop(columns=["deadline", "resolved_at"])
    pack, older = lab.pack(table=table), lab.pack("older", table.head(300).assign(outcome=1))
    assert pack.split_method == ("time" if by_time else "event")
    shares = pack.columns("split")["split"][in_order(pack, pack.rows("all"))[:150]].value_counts()
    assert shares["opt"] > 50 and min(shares["held-out"], shares["transfer"]) > 20
    new, old = (
        own.columns("market_id")["market_id"][in_order(own, own.rows("all"))].tolist()
        for own in (pack, older)
    )
    assert [market for market in new if market in set(old)] == old


def test_samples_nest_by_whole_events_and_are_shared_by_recipes(lab):
    lab.server.respond = lambda body: {"probability": 0.5}
    configure(lab.workspace, recipes={"top": {"stage": "screen", "model": "sharp"}})
    pack_of(lab.workspace, [snapshot(n, event_id=f"e{n % 20}") for n in range(60)])
    jobs = [lab.roll("screen", sample=size).to_dict() for size in (10, 10, 30)]
    assert [(job["made"], job["cached"]) for job in jobs] == [(10, 0), (0, 10), (20, 10)]
    events = [int(question.split()[-1][:-1]) % 20 for question in asked(lab)]
    assert sorted(pd.Series(events[:10]).value_counts()) == [1, 3, 3, 3] and len({*events}) == 10
    lab.roll("top", sample=30)
    assert set(lab.asked("sharp")) == set(lab.asked("claude-haiku-5-5"))


def test_a_category_is_sampled_from_the_command_line_and_bad_options_buy_nothing(lab):
    pack = lab.pack()
    for options, message in [
        ({"category": "politic"}, "Did you mean 'politics'"),
        ({"sample": 0}, "1 or more"),
        ({"sample": 2.5}, "whole number"),
    ]:
        with pytest.raises(InputError, match=message):
            lab.roll("screen", **options)
    command = [
        "rollout",
        "screen",
        "--pack",
        "p",
        "--max-usd",
        "1",
        "--category",
        "politics",
        "--sample",
        "12",
        "--json",
    ]
    done = CliRunner().invoke(app, [*command, "--workspace", str(lab.workspace.root)])
    assert json.loads(done.stdout)["made"] == 12 and "could certify" in done.stderr
    categories = pack.columns("question", "category").set_index("question")["category"]
    assert categories[asked(lab)].tolist() == ["politics"] * 12


def test_the_quote_foretells_the_provenance_and_nothing_contaminated_is_bought(lab):
    lab.server.respond = lambda body: {"probability": 0.5}
    configure(lab.workspace, recipes={"top": {"stage": "screen", "model": "sharp"}})
    cutoffs = "models.sharp = { knows_through = 2026-08-10, released = 2026-07-25 }"
    (lab.workspace.root / "config/cutoffs.toml").write_text(cutoffs)
    pack_of(lab.workspace, [snapshot(n, decided_at=START + timedelta(days=n)) for n in range(75)])
    quote = brierlab.rollout("top", "p", workspace=lab.workspace)
    whole = quote.outlook.whole
    assert (quote.skipped, whole.unverified_events, whole.sealed_events) == (10, 15, 50)
    assert whole.smallest_edge == pytest.approx(2.8016 * np.sqrt(0.3719 * 0.6281 / 50), abs=1e-3)
    assert "no published training cutoff" in repr(quote) and "buys about" in repr(quote)

    job = lab.roll("top").to_dict()
    assert (job["made"], job["cached"], job["skipped"], job["missing"]) == (65, 0, 10, 0)
    assert [job["provenance"][kind] for kind in ("contaminated", "unverified")] == [0, 15]
    pack_of(lab.workspace, 5, "early")
    for batch in (False, True):
        assert "all would be contaminated" in repr(lab.roll("top", "early", batch=batch))
    assert len(lab.server.requests) == 65


def test_the_quote_names_a_source_that_may_show_hindsight(workspace):
    def quote(*sources):
        configure(workspace, recipes={"news": {"sources": list(sources)}})
        return brierlab.rollout("news", "p", workspace=workspace)

    pack_of(workspace, 20)
    assert quote("documents", "wikipedia", "rss").outlook.whole.sealed_events == 20
    assert "anything that gdelt finds" in repr(quote("gdelt", "wikipedia"))
    write_text(workspace.root / "strategy/documents/2026-01-01-treaty.md", "Freedonia will sign.")
    assert quote("documents").outlook.whole.unverified_events == 20


def test_studies_score_the_cached_part_and_count_the_rest(lab):
    pack = lab.pack()
    with pytest.raises(InputError, match="would cost about"):
        scored(lab, "raw:screen")
    lab.roll("screen", sample=100)
    table = pack.columns("question", "payout", "split")
    table = table[table["question"].isin(asked(lab))]
    said = [lab.forecast(question, 1.2) for question in table["question"]]
    result, rest = scored(lab, "raw:screen").to_dict(), len(pack.rows("all")) - 100
    assert (result["snapshots"], result["uncached"], result["not_asked"]) == (100, rest, 0)
    assert result["brier"] == pytest.approx(np.mean((said - table["payout"]) ** 2))
    assert result["partial"][0]["fill_usd"] == pytest.approx(rest * SCREEN_USD)

    home, in_opt = {"workspace": lab.workspace}, (table["split"] == "opt").sum()
    compared = brierlab.compare(["raw:old", "raw:screen"], "p", "opt", **home)
    swept = brierlab.sweep("raw:screen", "p", {"min_edge": [0.04]}, **home)
    board = brierlab.leaderboard("p", **home)
    assert compared.to_dict()["snapshots"] == swept.to_dict()["snapshots"] == in_opt
    assert swept.results["net_usd"][0] == scored(lab, "raw:screen", "opt").score.net_usd
    assert board.forecasters.set_index("name")["answered"]["screen"] == 100
    assert all("screen is cached for" in repr(own) for own in (compared, swept, board))
    arena = brierlab.arena(["market", "raw:screen"], "p", split="opt", **home).to_pandas()
    assert arena.set_index("genome")["answered"]["raw:screen"] == in_opt


def test_a_ladder_is_scored_where_it_has_every_rung_whatever_they_said(lab):
    pack = lab.pack()
    configure(lab.workspace, recipes={"top": {"stage": "screen", "model": "sharp"}})
    lab.roll("screen", sample=90)
    with pytest.raises(InputError, match="'top' has no cached rollout"):
        scored(lab, LADDER)
    lab.roll("top", sample=40)
    assert scored(lab, LADDER).score.snapshots == 40

    # Live asks the upper rung only where the lower one disagreed with the price.
    snapshots = list(pack.snapshots(in_order(pack, pack.rows("all"))[90:190]))
    with Researcher(lab.workspace, 1) as live:
        pairs = zip(snapshots, live.ask("screen", LADDER, snapshots), strict=True)
        far = [s for s, made in pairs if abs(made.answer.probability - s.quote.price) >= 0.1]
        live.ask("top", LADDER, far)
    assert 20 < len(far) < 80
    assert [scored(lab, own).score.snapshots for own in (LADDER, "raw:top")] == [40, 40]
    assert scored(lab, "raw:screen").score.snapshots == 190
    board = brierlab.leaderboard("p", workspace=lab.workspace).forecasters.set_index("name")
    assert board["answered"]["top"] == 40
    assert lab.roll("top", sample=200).tally.made == 160 - len(far)
    assert scored(lab, "raw:top").score.snapshots == 200


def test_a_verdict_is_on_the_part_and_outlives_the_rest_being_filled(lab, tmp_path):
    pack = bare_pack(lab)
    lab.server.respond = lambda body: {"probability": lab.forecast(section(body)["question"], None)}
    lab.roll("screen", sample=80)
    run = lab.optimize()
    assert run.conclusion == "undecided" and 70 < run.evidence_events <= 80
    rest = len(pack.rows("all")) - 80
    assert run.next_step().startswith("Next: fill the rest of screen")
    assert f"${rest * SCREEN_USD:.2f}: `brierlab rollout screen --pack p" in run.next_step()
    assert lab.optimize().verdict.look.number == 1

    lab.roll("screen", sample=160)
    assert lab.optimize().verdict.look.number == 2
    assert brierlab.reproduce(run).identical
    assert brierlab.export(run, tmp_path / "run.zip").data["rollouts"] == 80
    assert brierlab.reproduce(tmp_path / "run.zip").identical


def test_looking_again_after_filling_more_is_another_look(lab):
    lab.pack()
    bars = []
    for size in (60, 60, 120, None):
        lab.roll("screen", sample=size)
        scored(lab, "raw:screen", "transfer")
        board = brierlab.leaderboard("p", workspace=lab.workspace)
        bars.append(board.consensus["needed_p"])
    assert np.divide(bars, bars[0]) == pytest.approx([1, 1, 1 / 2, 1 / 6])
    assert [entry.data["number"] for entry in lab.workspace.journal().read({"look"})] == [1, 2, 3]


def test_a_partly_cached_start_is_not_beaten_where_it_has_no_rollout(lab):
    lab.pack()
    lab.roll("screen", sample=50)
    lab.roll(lambda snapshot: 0.5, name="trial", sample=20)
    run = lab.optimize(start="raw:screen")
    assert run.verdict.start.snapshots <= 50 < 300 < run.evidence_events
    assert run.conclusion != "withheld" and "trial is left out" in repr(run)


@pytest.mark.parametrize("options", [{"sample": 1}, {"split": "transfer"}, {"split": "opt"}])
def test_a_part_that_misses_a_split_still_gets_a_verdict(lab, options):
    bare_pack(lab)
    made = lab.roll("screen", **options).tally.made
    assert lab.optimize().evidence_events == made


@pytest.mark.slow
def test_the_losers_of_a_race_cost_later_runs_nothing(lab):
    lab.pack()
    before = lab.optimize()
    lab.grid("dull", "blunt", recipes=["screen"])
    lab.server.respond = lambda body: {"probability": lab.forecast(section(body)["question"], None)}
    assert "won" not in lab.optimize(max_usd=1).race.fate.tolist()
    after = lab.optimize()
    assert after.id == before.id and after.manifest["verdict"] == before.manifest["verdict"]
    assert "3 recipes from earlier races" in repr(after)
    lab.roll("screen", sample=20)
    assert lab.optimize().manifest["verdict"] == before.manifest["verdict"]
    assert lab.optimize(forecasters=["screen"]).evidence_events < 20


def test_more_room_keeps_every_rollout_that_was_not_cut_off(lab):
    def respond(body):
        cut = body["max_tokens"] == 1_024 and section(body)["question"].endswith("7?")
        return says({"probability": 0.6}, stop_reason="max_tokens" if cut else "end_turn")

    lab.server.respond = respond
    pack_of(lab.workspace, 30)
    configure(lab.workspace, recipes={"screen": {"max_tokens": 1_024}})
    lab.roll("screen")
    before = scored(lab, "raw:screen").score
    configure(lab.workspace, recipes={"screen": {"max_tokens": 4_096}})
    assert repr(scored(lab, "raw:screen").score) == repr(before) and before.failed_rollouts == 3
    job = lab.roll("screen").to_dict()
    assert (job["cached"], job["made"], len(lab.server.requests)) == (27, 3, 33)
    assert scored(lab, "raw:screen").score.failed_rollouts == 0
    configure(lab.workspace, recipes={"screen": {"max_tokens": 512}})
    assert brierlab.rollout("screen", "p", workspace=lab.workspace).left.rollouts == 30


def test_a_race_over_max_tokens_pays_once_and_more_room_does_not_hide_it(lab):
    pack = lab.pack()
    grid = "[[racing.grid]]\nstage = 'screen'\nmodel = 'sharp'\nmax_tokens = [1024, 4096]"
    (lab.workspace.root / "config/search.toml").write_text(grid)
    run = lab.optimize(max_usd=1)
    assert len(run.inputs.forecasters) == 2 and len(asked(lab)) == len(set(asked(lab)))
    configure(lab.workspace, recipes={"top": {"stage": "screen", "model": "sharp"}})
    renamed = lab.optimize(forecasters=["top"])
    assert renamed.evidence_events < len(pack.rows("all")) - len(pack.rows("opt")) + 1

"""The forward test: what may decide a bet, which events count, and the four conclusions."""

import numpy as np
import pandas as pd
import pytest

import brierlab
import records
from brierlab import simulate
from brierlab.gates.judge import judge
from brierlab.report import run_plots
from brierlab_strategy.genome import MARKET
from verdicts import evaluated

STRONG = records.year(900, 1, 0.9).table
SLOW = records.year(900, 2, 0.9, slow=True).table


def run_on(table, workspace, name="p", **options):
    pack = brierlab.import_pack(table, name, simulated=True, workspace=workspace)
    return brierlab.optimize(pack, trials=3, workspace=workspace, **options)


def test_every_settled_event_counts_though_the_splits_drop_some(workspace):
    run = run_on(SLOW, workspace)
    assert run.open_pack().manifest["left_out"]
    assert (run.conclusion, run.evidence_events) == ("edge", 900)
    verdict = run.verdict
    assert verdict.champion.net_low_usd > 0
    assert sum(window["net_usd"] for window in verdict.windows) == pytest.approx(
        verdict.champion.net_usd
    )
    assert verdict.windows[0]["bets"] > 0
    assert verdict.champion.bets > 1.2 * verdict.limited.bets
    assert brierlab.reproduce(run).identical


def test_no_bet_is_changed_by_an_outcome_that_was_not_yet_known(tmp_path):
    windows = evaluated(SLOW, tmp_path / "a")[1].windows
    unknown = SLOW["resolved_at"] > pd.Timestamp(windows[7]["begins"])
    flipped = SLOW.assign(outcome=SLOW["outcome"].mask(unknown, 1 - SLOW["outcome"]))
    again = evaluated(flipped, tmp_path / "b")[1].windows
    staking = [[(w["bets"], w["deviation_usd"]) for w in own] for own in (windows, again)]
    assert staking[0][:8] == staking[1][:8] and staking[0][8:] != staking[1][8:]


def test_the_test_keeps_the_caps_on_a_bet_and_an_event(workspace):
    (workspace.root / "config").mkdir()
    (workspace.root / "config/limits.toml").write_text(
        "max_bet_usd = 4\nmax_event_usd = 6\nmax_open = 2"
    )
    run = run_on(records.year(300, 1, 1.2, siblings=4).table, workspace)
    book = run_plots.tested_book(run)
    assert (
        book.stake_usd.max() == 4
        and np.bincount(book.frame.event, book.stake_usd).max() <= 6 + 1e-9
    )
    assert run.verdict.limited.bets < run.verdict.champion.bets


def test_another_seed_is_the_same_look_and_other_data_is_another(workspace):
    first, second = run_on(STRONG, workspace), run_on(STRONG, workspace, "renamed", seed=5)
    assert (second.verdict.look.number, second.verdict.p_value) == (1, first.verdict.p_value)
    trimmed = run_on(STRONG[STRONG["category"] != "tech"], workspace, "trimmed")
    assert trimmed.verdict.look.alpha == pytest.approx(0.05 / 6)


def test_the_leaderboard_costs_nothing_until_the_list_is_narrowed(workspace):
    brierlab.leaderboard(
        brierlab.import_pack(STRONG, "all", workspace=workspace), workspace=workspace
    )
    alone = STRONG[STRONG["forecaster"] == "c"].assign(forecaster="renamed")
    assert run_on(alone, workspace).verdict.look.alpha == pytest.approx(0.025 / 3)
    assert run_on(STRONG, workspace, "whole").verdict.look.choices == 1
    assert run_on(STRONG, workspace, "whole", forecasters=["a", "b"]).verdict.look.choices == 3


def test_a_hand_made_start_is_judged_on_transfer_alone(workspace):
    start = brierlab.load_genome("raw:c").with_genes(min_edge=0.13)
    run = run_on(STRONG, workspace, start=start)
    assert run.evidence_events == run.open_pack().manifest["splits"]["transfer"]["events"]
    assert "made by hand" in repr(run) and brierlab.reproduce(run).identical
    assert run_on(STRONG, workspace, start="raw:c").evidence_events == 900


def test_a_refit_is_compared_only_on_events_it_has_not_seen(workspace):
    early = STRONG[STRONG["decided_at"] < "2026-09-01"]
    first = run_on(early, workspace, "early")
    again = run_on(early, workspace, "early", start=first.refit)
    assert again.beats_market and not again.improved and "have seen all these" in repr(again)
    later = run_on(STRONG, workspace, start=first.refit).verdict
    assert later.evidence_events == 900
    assert later.start.events == 900 - early["event_id"].nunique()
    own_data = judge(workspace, "early", first.refit, "raw:a")
    assert own_data.conclusion == "withheld" and not own_data.improved


def test_unsealed_events_withhold_the_verdict_until_new_ones_come(workspace):
    early = brierlab.import_pack(
        STRONG[STRONG["decided_at"] < "2026-05-01"], "early", workspace=workspace
    )
    brierlab.backtest("raw:a", early, "all", workspace=workspace).unseal()
    assert brierlab.optimize(early, trials=3, workspace=workspace).conclusion == "withheld"
    grown = run_on(STRONG, workspace)
    assert grown.beats_market and grown.evidence_events == 900 - early.manifest["events"]


def test_backfilled_forecasts_are_left_out_and_wholly_unverified_ones_withhold(tmp_path):
    backfilled = STRONG["decided_at"] < "2026-04-01"
    table = STRONG.assign(recorded_at=STRONG["recorded_at"].mask(backfilled))
    board, verdict = evaluated(table, tmp_path / "a")
    assert verdict.beats_market and not board.forecasters["verified"].any()
    assert verdict.evidence_events == STRONG["event_id"][~backfilled].nunique()
    one = STRONG.assign(recorded_at=STRONG["recorded_at"].mask(STRONG["forecaster"] == "a"))
    assert "--forecaster" in evaluated(one, tmp_path / "b")[1].next_step()
    rest = evaluated(one, tmp_path / "b", only=["b", "c"])[1]
    assert rest.beats_market and rest.look.choices == 1


def test_little_data_is_undecided_and_power_gives_the_same_figure(workspace):
    run = run_on(records.year(150, 3).table, workspace)
    more, question = run.verdict.more_events, run.verdict.question
    assert run.conclusion == "undecided" and f"{more:,} more events" in repr(run)
    assert "top trading" not in repr(run)
    assert brierlab.power(pack="p", workspace=workspace).more_events == more
    asked = brierlab.power(
        question.edge, "p", bet_share=question.bet_share, look=2, workspace=workspace
    )
    assert asked.more_events == more


def test_much_data_rules_an_edge_out(workspace):
    run = run_on(records.year(4000, 3).table, workspace)
    assert run.conclusion == "no_edge" and run.verdict.ruled_out < 0.03
    assert run.refit.id == run.champion.id == MARKET.id
    with pytest.raises(brierlab.InputError, match="nothing to promote"):
        brierlab.promote(run, workspace=workspace)


def test_an_edge_that_ended_is_undecided(tmp_path):
    verdict = evaluated(records.ended(1600, 0, 1.0), tmp_path)[1]
    assert verdict.p_value < 0.001 and verdict.conclusion == "undecided" and not verdict.improved
    assert "may have ended" in verdict.answer() and verdict.more_events >= 700


@pytest.mark.slow
def test_a_rare_edge_that_is_certified_is_not_barred_by_the_floor(workspace):
    edge = {f"topic{n}": 2.0 * (n == 0) for n in range(40)}
    table = brierlab.simulate.world(20_000, seed=2, edge=edge, forecasters=records.CHEAP[2:]).table
    run = run_on(table, workspace)
    assert run.beats_market and 0 < run.opt.participation < 0.05
    assert run.refit.genome.genes("topic0").trades


def biased(rows):
    """No forecaster, and favourites that win more often than their price says."""
    table = records.year(rows, 1).table.drop_duplicates("market_id")
    odds = (table["price"] / (1 - table["price"])) ** 1.3
    outcome = np.random.default_rng(0).random(rows) < odds / (1 + odds)
    return table.drop(columns=["forecaster", "probability", "cost_usd"]).assign(outcome=outcome)


def test_a_price_only_edge_is_certified_only_with_real_books(tmp_path):
    assert evaluated(biased(9000), tmp_path / "a")[1].beats_market
    assumed = evaluated(biased(9000).drop(columns=["bid", "ask"]), tmp_path / "b")[1]
    assert assumed.p_value < 0.025 and assumed.conclusion == "withheld"
    assert "bid and ask" in assumed.next_step()


def test_without_books_a_real_edge_is_certified_with_its_break_even_spread(tmp_path):
    table = STRONG.drop(columns=["bid", "ask"])
    verdict = evaluated(table, tmp_path)[1]
    assert verdict.beats_market and 0.1 < verdict.break_even_spread < 0.5
    assert verdict.best_level.rest_usd > 0.7 * verdict.champion.net_usd


def test_fillers_with_made_up_books_are_caught_by_where_the_profit_is(tmp_path):
    table = records.misquoted(1600, 0, "empty", 0.3)
    verdict = evaluated(
        table.assign(bid=table["price"] - 0.01, ask=table["price"] + 0.01), tmp_path
    )[1]
    assert verdict.p_value < 0.001 and "0.500" in verdict.answer() and not verdict.beats_market


def test_a_good_forecaster_that_costs_too_much_is_told_so(tmp_path):
    verdict = evaluated(STRONG.assign(cost_usd=8.0), tmp_path)[1]
    assert verdict.conclusion == "no_edge" and "max_bet_usd" in verdict.next_step()


def test_an_edge_that_has_just_begun_is_not_ruled_out(tmp_path):
    before, after = (records.year(4000, 3, edge).table for edge in (0.0, 0.9))
    late = before["decided_at"] > "2026-12-01"
    assert evaluated(before, tmp_path / "a")[1].conclusion == "no_edge"
    assert (
        evaluated(pd.concat([before[~late], after[late]]), tmp_path / "b")[1].conclusion
        != "no_edge"
    )


def test_markets_that_could_not_be_traded_are_not_called_too_few(tmp_path):
    verdict = evaluated(STRONG.assign(deadline=STRONG["decided_at"].dt.floor("D")), tmp_path)[1]
    assert verdict.conclusion == "withheld" and "time of day" in verdict.next_step()


def test_only_early_resolvers_are_refused_as_that(workspace):
    pack = brierlab.import_pack(STRONG.assign(deadline="2030-01-01"), "p", workspace=workspace)
    for command in (brierlab.optimize, brierlab.leaderboard):
        with pytest.raises(brierlab.InputError, match="settled early"):
            command(pack, workspace=workspace)


@pytest.mark.slow
def test_saving_pennies_does_not_unseat_a_start_that_the_record_cannot_judge(tmp_path):
    cheap = (simulate.Forecaster("m", 0.0005, 0.8, 0.6),)
    for seed in range(8):
        table = simulate.world(120, seed=seed, edge={"politics": 0.5}, forecasters=cheap).table
        pack = brierlab.import_pack(table, "p", simulated=True, workspace=tmp_path / str(seed))
        run = brierlab.optimize(pack, start="raw:m", trials=2, workspace=tmp_path / str(seed))
        lead = run.verdict.challenger.net_usd - run.verdict.start.net_usd
        assert not run.improved or lead > 30

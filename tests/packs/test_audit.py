"""Auditing a pack, attaching a forecaster, and the commands."""

import pytest

from brierlab import InputError, add_forecasts, audit_pack, import_pack
from support.tables import daily_markets, table

KEPT = ["market_id", "decided_at"]


def test_the_detectable_edge_is_the_textbook_one_and_grows_with_siblings(workspace):
    rows = daily_markets(40, horizon_days=1).assign(price=0.5)
    alone = audit_pack(import_pack(rows, "p", workspace=workspace), workspace=workspace)
    assert alone.detectable_edge == pytest.approx((1.96 + 0.8416) * 0.5 / 400**0.5, rel=1e-4)
    pairs = import_pack(rows.assign(event_id=rows.index // 2), "q", workspace=workspace)
    assert audit_pack(pairs, workspace=workspace).detectable_edge == pytest.approx(
        alone.detectable_edge * 2**0.5
    )


def test_an_audit_says_the_same_whatever_the_outcomes_of_transfer(workspace):
    table, reports = daily_markets(40), []
    pack = import_pack(table, "p", workspace=workspace)
    sealed = table["market_id"].isin(pack.columns()["market_id"][pack.rows("transfer")])
    for outcome in (0, 1):
        changed = table.assign(outcome=table["outcome"].mask(sealed, outcome))
        report = audit_pack(
            import_pack(changed, f"p{outcome}", workspace=workspace), workspace=workspace
        )
        reports.append(repr({**report.to_dict(), "name": "", "path": "", "hash": ""}))
    assert reports[0] == reports[1]
    assert not workspace.journal_dir.exists()


def test_an_audit_counts_assumptions_and_warns_of_a_late_training_cutoff(workspace):
    (workspace.root / "config").mkdir()
    (workspace.root / "config/cutoffs.toml").write_text("models.new.trained_through = 2026-06-30")
    rows = table(
        {"market_id": "KXA-26MAR-1", "model": "new", "bid": 0.39, "ask": 0.41},
        {"market_id": "KXA-26MAR-2", "cost_usd": 0.1, "fee_rate": 0.07},
        {"probability": None, "fee_rate": 0.07},
    )
    audit = audit_pack(import_pack(rows, "p", workspace=workspace), workspace=workspace)
    counts = ("inferred_events", "assumed_spreads", "assumed_fees", "unknown_costs")
    assert [audit.to_dict()[name] for name in counts] == [1, 2, 1, 2]
    assert "new was trained on data from after the decision for 1 forecast" in repr(audit)


def test_an_added_forecaster_lands_on_its_snapshots_and_the_splits_stay(workspace):
    old = import_pack(daily_markets(40), "old", workspace=workspace)
    extra = daily_markets(41)[KEPT].assign(probability=daily_markets(41)["price"])[::-1]
    added = add_forecasts(extra, "old", "new", forecaster="echo", workspace=workspace)
    assert added.pack.columns().equals(old.columns())
    assert added.pack.replies("echo")["probability"].tolist() == old.columns()["price"].tolist()
    assert added.pack.replies("model").tobytes() == old.replies("model").tobytes()
    assert (added.unmatched, list(added.to_dict()["added_value"])) == (10, ["echo"])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"forecaster": "model"}, "in the pack already"),
        ({"price": 0.9}, "differs from the pack's 0.4"),
        ({"decided_at": "2026-03-05"}, "no forecast has the"),
    ],
)
def test_forecasts_that_do_not_fit_the_pack_are_refused(workspace, cells, message):
    import_pack(table({}), "old", workspace=workspace)
    with pytest.raises(InputError, match=message):
        add_forecasts(table({"forecaster": "new", **cells}), "old", "new", workspace=workspace)
    assert not (workspace.packs / "new").exists()


@pytest.mark.slow
def test_the_commands_import_list_show_and_audit(cli, workspace):
    table({}, {}).rename(columns={"price": "Mid"}).to_csv(workspace.root / "a.csv", index=False)
    assert "a.csv: has no price column" in cli("pack", "import", "a.csv", "--name", "a", fails=True)
    made = cli("pack", "import", "a.csv", "--name", "a", "--column", "price=Mid")
    assert (made["snapshots"], made["events"], made["forecasters"]) == (2, 2, ["model"])
    assert cli("pack", "show", "a") == made
    assert cli("pack", "list")["packs"][0]["hash"] == made["hash"]
    assert cli("pack", "audit", "a")["provenance"]["unverified"] == 2

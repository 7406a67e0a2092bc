import pandas as pd
import pytest

import brierlab
from brierlab.report.query import TABLES
from brierlab.research.ask import Researcher
from brierlab.simulate import world
from brierlab_strategy.genome import raw
from support.commands import in_process

TABLE = world(400).table


def price_itself(snapshot):
    return snapshot.quote.price


@pytest.fixture
def sql(workspace):
    return lambda query, params=None: brierlab.sql(query, params, workspace=workspace).to_pandas()


@pytest.fixture
def pack(workspace):
    return brierlab.import_pack(TABLE, "sim", simulated=True, workspace=workspace)


@pytest.fixture
def transfer(pack):
    return set(pack.columns("market_id")["market_id"].iloc[pack.rows("transfer")])


def test_an_empty_workspace_has_every_table_and_stays_empty(workspace, sql):
    assert set(sql("SHOW TABLES")["name"]) == set(TABLES)
    for table, columns in TABLES.items():
        found = sql(f"FROM {table}")
        assert found.empty and list(found) == list(columns)
    assert not list(workspace.root.iterdir())


def test_the_pack_tables_join_back_into_the_imported_rows_less_transfer(sql, transfer):
    found = sql(
        """SELECT s.market_id, s.decided_at, price, payout, probability FROM Snapshots s
        JOIN resolutions USING (pack, row) JOIN forecasts USING (pack, row)
        WHERE forecaster = $who ORDER BY row""",
        {"who": "dear"},
    )
    given = TABLE[(TABLE.forecaster == "dear") & ~TABLE.market_id.isin(transfer)]
    columns = ["market_id", "decided_at", "price", "outcome", "probability"]
    assert len(transfer) > 50 and found.values.tolist() == given[columns].values.tolist()


@pytest.mark.parametrize("table", ["snapshots", "resolutions", "forecasts"])
def test_transfer_stays_out_where_another_pack_holds_it_in_opt(workspace, sql, transfer, table):
    later = TABLE[TABLE.market_id.isin(transfer)].assign(venue="elsewhere", event_id=None)
    siblings = TABLE[TABLE.market_id.isin(transfer)].assign(
        market_id=lambda t: "twin" + t.market_id
    )
    brierlab.import_pack(pd.concat([later, siblings]), "again", workspace=workspace)
    found = sql(f"SELECT DISTINCT pack FROM {table}")
    assert found["pack"].tolist() == ["sim"]


def test_rollouts_of_transfer_are_left_out(workspace, sql, pack, transfer):
    with Researcher(workspace, 0, functions={"own": brierlab.Function(price_itself)}) as researcher:
        researcher.ask("own", raw("own"), list(pack.snapshots(pack.rows("all"))), live=False)
    assert len(sql("FROM rollouts")) == 400 - len(transfer)
    joined = sql("FROM rollouts JOIN snapshots USING (venue, market_id, decided_at)")
    assert len(joined) == 400 - len(transfer) and (joined.probability == joined.price).all()


def test_the_journal_hides_whatever_tells_of_a_transfer_market(workspace, sql, transfer):
    sealed = min(transfer)
    lines = [
        ("retro", {"errors": ["early"]}),
        ("resolution", {"venue": "simulated", "market_id": sealed, "payout": 1}),
        ("marks", {"prices": {f"simulated:{sealed}": 0.99}}),
        ("intent", {"id": "order-1", "market_id": sealed}),
        ("payout", {"id": "order-1", "paid_usd": 2}),
        ("retro", {"errors": ["late"]}),
        ("snapshot", {"snapshot": {"market_id": "open", "notes": ["A past mistake"]}}),
    ]
    workspace.journal("live").extend(lines)
    found = sql("FROM journal")
    assert found["seq"].tolist() == [1, 7] and "mistake" not in found["data"][1]


def test_runs_and_replays_can_be_queried_without_a_new_look(workspace, sql, pack, transfer):
    run = brierlab.optimize(pack, trials=2, seed=3, workspace=workspace)
    brierlab.live.replay("raw:dear", pack, workspace=workspace)
    before = workspace.journal().head()
    row = sql("FROM runs").iloc[0]
    assert (row.run, row.seed, row.held_out_net_usd) == (run.id, 3, run.held_out.net_usd)
    seen = sql("SELECT data->>'market_id' AS id FROM journal WHERE kind = 'forecast'")
    assert set(seen["id"]) == set(TABLE.market_id) - transfer
    assert workspace.journal().head() == before


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("DELETE FROM snapshots", "only reads"),
        ("COPY (SELECT 1) TO '{root}/out.csv'", "only reads"),
        ("SELECT 1; SELECT 2", "exactly one"),
        ("", "exactly one"),
        ("FROM '{root}/packs/sim/resolutions.parquet'", "reads no files"),
        ("SELEC 1", "syntax error"),
        ("FROM snapshot", "snapshots"),
        ("SELECT pric FROM snapshots", "price"),
        ("SELECT ?", "parameter"),
    ],
)
def test_bad_queries_get_a_clear_error(workspace, sql, pack, query, message):
    with pytest.raises(brierlab.InputError, match=message):
        sql(query.format(root=workspace.root))


def test_the_command_prints_json_and_writes_a_safe_csv(workspace):
    cli = in_process(workspace)
    query = "SELECT ? AS title, NULL::DOUBLE AS gap, TIMESTAMPTZ '2026-01-01' AS day, [1] AS list"
    row = {"title": "=cmd()", "gap": None, "day": "2026-01-01T00:00:00Z", "list": [1]}
    assert cli("sql", query, "--param", "=cmd()")["rows"] == [row]
    assert cli("sql", query, "--param", "=cmd()", "--out", "out.csv")["written"] == 1
    assert "'=cmd(),,2026-01-01T00:00:00Z" in (workspace.root / "out.csv").read_text()

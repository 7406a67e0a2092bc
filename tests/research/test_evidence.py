from datetime import timedelta

import pytest

from brierlab.evidence.documents import Documents, DocumentsSettings
from brierlab.research.ask import Researcher
from brierlab.workspace import Workspace
from brierlab_strategy.genome import raw
from brierlab_strategy.records import Evidence
from support.models import Response, section
from support.research import START, article, configure, pack_of, roll, snapshot

DAY = timedelta(days=1)


@pytest.mark.parametrize(("fetched", "provenance"), [(-1, "sealed"), (30, "unverified")])
def test_an_article_fetched_after_the_decision_is_not_sealed(workspace, gdelt, fetched, provenance):
    item = Evidence("gdelt", "Talks resume", START + fetched * DAY, published_at=START - 2 * DAY)
    job = roll(workspace, pack_of(workspace, [snapshot(evidence=(item,))]), "news")
    assert job["provenance"][provenance] == 1
    assert gdelt.paths == []


def test_headlines_are_cut_at_the_decision_and_frozen(workspace, server, gdelt):
    found = [article("Talks resume", START - DAY), article("Signed!", START + DAY)]
    gdelt.reply, pack = Response({"articles": found * 2}), pack_of(workspace, 1)
    assert roll(workspace, pack, "news")["provenance"]["unverified"] == 1
    gdelt.reply = Response({"articles": []})
    configure(workspace, recipes={"news": {"effort": "high"}})
    roll(workspace, pack, "news")

    (path,) = gdelt.paths
    assert "enddatetime=20260801000000" in path
    titles = [[item["title"] for item in section(body, "evidence")] for body in server.requests]
    assert titles == [["Talks resume"]] * 2


@pytest.mark.parametrize(
    "fault", [Response("Your query was too short."), Response("Slow down.", 429), Response([1])]
)
def test_a_gdelt_error_is_never_cached(workspace, server, gdelt, fault):
    gdelt.reply, pack = fault, pack_of(workspace, 1)
    assert (roll(workspace, pack, "news")["unanswered"], server.requests) == (1, [])
    gdelt.reply = Response({"articles": [article("Talks resume", START - DAY)]})
    assert roll(workspace, pack, "news")["made"] == 1
    assert section(server.requests[0], "evidence")


def test_live_goes_on_without_gdelt_and_stops_calling_it(workspace, gdelt):
    gdelt.reply = Response("Slow down.", 429)
    with Researcher(workspace, 1) as researcher:
        assert all(researcher.ask("news", raw("news"), [snapshot(n) for n in range(10)]))
    assert len(gdelt.paths) == 3


def test_documents_are_chosen_by_date_and_words(tmp_path):
    (tmp_path / "2026-07-30-cable.md").write_text("Filler. " * 900 + "Freedonia wants a treaty.")
    (tmp_path / "2026-07-30-soup.txt").write_text("Leek and potato.")
    (tmp_path / "2026-08-01-same-day.md").write_text("Freedonia signs the treaty.")
    (tmp_path / "undated.md").write_text("Freedonia signed the treaty.")
    (found,) = Documents(DocumentsSettings(documents="."), Workspace(tmp_path)).search(
        ["freedonia", "treaty"], START, START + DAY
    )
    assert (found.title, found.fetched_at) == ("2026-07-30-cable.md", START + DAY)
    assert found.text.endswith("Freedonia wants a treaty.")


def test_a_recipe_reads_the_workspace_documents(workspace, server):
    (workspace.root / "strategy/documents").mkdir(parents=True)
    (workspace.root / "strategy/documents/2026-07-01.md").write_text("Freedonia wants a treaty.")
    roll(workspace, pack_of(workspace, 1), "news")
    assert section(server.requests[0], "evidence")[0]["text"] == "Freedonia wants a treaty."


def test_nothing_is_fetched_for_a_call_that_cannot_be_paid_for(workspace, gdelt):
    with Researcher(workspace, 0) as researcher:
        assert researcher.ask("news", raw("news"), [snapshot()]) == [None]
    assert gdelt.paths == []

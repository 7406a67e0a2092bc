import shutil
from dataclasses import replace

import pytest

import brierlab
from brierlab import InputError
from brierlab.workspace import Workspace, bundled
from brierlab_strategy.genome import Genome
from support.models import error, says, section
from support.real_trader import opened, paper_bet, settled
from support.research import configure


def proposal(hypothesis="A hunch.", genes=None, **fields):
    listed = [{"name": name, "value": value} for name, value in (genes or {}).items()]
    return {"hypothesis": hypothesis, "genes": listed, **fields}


def rewrite(new, old="", prompt="screen", forecaster="screen"):
    passage = {"forecaster": forecaster, "prompt": prompt, "old": old, "new": new}
    return proposal(new[:50], rewrite=passage)


def assessed(lab, *proposals, **options):
    lab.assessment = {"proposals": list(proposals)}
    return lab.optimize(**{"max_usd": 1, "assess": True} | options)


def files(workspace):
    paths = [*workspace.root.glob("[!pj]*/**/*"), *workspace.root.glob("*")]
    return {path: path.read_bytes() for path in paths if path.is_file()}


def test_the_assessor_needs_a_budget_and_stays_inside_it(lab):
    lab.pack()
    with pytest.raises(InputError, match="--max-usd"):
        lab.optimize(assess=True)
    run = assessed(lab, max_usd=0.01)
    assert "The assessor gave no answer: the budget has $0.01 left" in repr(run)
    assert not lab.server.requests


def test_racing_leaves_the_assessor_its_share(lab):
    lab.pack()
    lab.grid("sharp", budget_share=0.9)
    run = assessed(lab)
    assert run.race.fate[0] == "over budget" and len(lab.briefs) == 1
    assert run.spent_usd == pytest.approx(400 * 2e-6 + 100 * 10e-6)


def test_proposals_face_the_gates_and_enter_the_ledger(lab):
    lab.pack()
    lab.roll(lambda snapshot: lab.forecast(snapshot.question, 0.2), name="mine")
    start = Genome(default={"ladder": [{"forecaster": "mine"}], "min_edge": 0.9})
    lab.assessment = {
        "proposals": [
            proposal("Both together see more.", ladder=["mine", "old"], category="politics"),
            proposal("Betting less is safer.", {"min_edge": 0.6}),
        ]
    }
    options = {"start": start, "max_usd": 1, "assess": True, "workspace": lab.workspace}
    run = brierlab.optimize("p", trials=1, **options)
    assert run.findings.status.tolist() == ["validated", "falsified"]
    assert run.findings.gain_usd[0] > 0 > run.findings.gain_usd[1]
    assert run.champion.genome.forecasters == ("mine", "old")
    ledger = [entry.data for entry in lab.workspace.journal().read({"finding"})]
    assert [finding["gain_usd"] for finding in ledger] == run.findings.gain_usd.tolist()
    assert 'Assessor: "Betting less is safer." is falsified (-$' in repr(run)
    assert brierlab.reproduce(run.id, workspace=lab.workspace).identical
    assert len(lab.server.requests) == 1

    assessed(lab)
    remembered = section(lab.briefs[1], "findings")
    assert [finding["status"] for finding in remembered] == ["validated", "falsified"]


@pytest.mark.slow
def test_a_rewrite_is_raced_against_its_original(lab, tmp_path):
    lab.noise["claude-haiku-5-5"] = 5.0
    pack = lab.pack()
    lab.roll("screen")
    run = assessed(lab, rewrite("Guess.", old="Avoid certainty"), rewrite("Think twice."))
    worse, better = run.findings.itertuples()
    assert (worse.status, better.status) == ("falsified", "validated")
    assert worse.gain_usd < 0 < better.gain_usd
    guesses = [b for b in lab.server.requests if "Guess." in b["system"][0]["text"]]
    assert len(guesses) <= len(pack.rows("opt"))

    pin = run.champion.genome.recipes[better.subject].prompts["screen"]
    assert (lab.workspace.genomes / f"prompts/{pin}.md").read_text().endswith("Think twice.\n")
    assert not (lab.workspace.root / "strategy").exists()
    assert all(row["memos"].keys() == {"screen"} for row in section(lab.briefs[0], "worst"))
    lab.server.requests.clear()
    exported = brierlab.export(run, tmp_path / "run.zip").data["path"]
    assert brierlab.reproduce(exported, workspace=tmp_path / "elsewhere").identical
    assert better.subject in lab.optimize().inputs.recipes
    assert not lab.server.requests


@pytest.mark.slow
def test_a_rewrite_is_untested_without_money_or_from_a_model_that_may_know_outcomes(lab):
    configure(lab.workspace, recipes={"deep": {"model": "claude-sonnet-5-6"}})
    lab.pack(table=lab.shifted(-100))  # after the screen's cutoff, before the assessor's
    lab.roll("screen")
    lab.server.requests.clear()
    assert "trained past held-out" in assessed(lab, rewrite("Think twice.")).findings.reason[0]
    lab.grid(recipe="screen")
    finding = assessed(lab, rewrite("Think twice."), max_usd=0.01).findings.iloc[0]
    assert (finding.status, finding.reason) == ("untested", "over budget")
    assert lab.server.requests == lab.briefs


def test_its_prompt_is_free_of_held_out_and_transfer(lab, tmp_path):
    """Two labs differ only in later outcomes, which in both make held-out veto the proposal."""
    pack, table = lab.pack(), lab.table
    splits = pack.columns("market_id", "split").set_index("market_id")["split"]
    later = table.market_id.map(splits) != "opt"
    reasons = []
    for number in (1, 2):
        other = replace(lab, workspace=Workspace(tmp_path / f"lab{number}"))
        shutil.copytree(lab.workspace.root / "config", other.workspace.root / "config")
        wrong = (table.probability < table.price).astype(int)
        changed = table.assign(outcome=table.outcome.mask(later, wrong))
        changed.loc[later & (table.index % 20 == number), "outcome"] = 1 - wrong
        other.pack(table=changed)
        lab.assessment = {"proposals": [proposal(ladder=["old"])]}
        reasons.append(other.optimize(max_usd=1, assess=True).findings.reason[0])
        other.optimize(max_usd=1, assess=True)
    assert reasons[0] != reasons[1] and all("held-out" in reason for reason in reasons)
    assert lab.briefs[:2] == lab.briefs[2:]
    brief = lab.briefs[1]
    assert section(brief, "tombstones") and section(brief, "findings")
    shown = [row["question"].split()[-1] for row in section(brief, "worst")]
    assert len(shown) == 12 and set(splits[shown]) == {"opt"}


def test_it_reads_the_live_retros_of_opt_events_only(lab):
    pack, live = lab.pack(), lab.workspace.journal("live")
    markets = list(pack.snapshots([pack.rows(s)[0] for s in ("opt", "held-out", "transfer")]))
    for market in markets:
        fields = {name: getattr(market, name) for name in ("venue", "event_id", "question")}
        bet = paper_bet(market.market_id, 0.5, at=market.decided_at, **fields)
        live.extend(opened(bet) + settled(bet, 0.0))
    assessed(lab)
    (lesson,) = section(lab.briefs[0], "retros")
    assert markets[0].question in lesson and "said 90%" in lesson


def test_accepted_proposals_write_only_genomes_the_journal_and_the_cache(lab, tmp_path):
    def contents():
        paths = [*tmp_path.rglob("*"), *(bundled() / "strategy/prompts").iterdir()]
        return {path: path.read_bytes() for path in paths if path.is_file()}

    root, lab.noise["claude-haiku-5-5"] = lab.workspace.root, 5.0
    brierlab.init(workspace=lab.workspace)
    lab.pack()
    lab.roll("screen")
    before = contents()
    run = assessed(lab, rewrite("Think twice."), proposal(genes={"kelly": 0.9}))
    assert len(run.findings) == 2 and "validated" in run.findings.status.tolist()
    after = contents()
    assert root / "config/limits.toml" in before and before.keys() <= after.keys()
    written = [path.relative_to(root) for path in after if after[path] != before.get(path)]
    elsewhere = {str(path) for path in written if path.parts[0] not in ("genomes", "journal")}
    assert elsewhere == {"packs/rollouts.sqlite"}


def test_findings_from_a_later_pack_are_not_shown_on_an_earlier_one(lab):
    lab.pack()
    lab.pack("early", lab.table[:300])
    assessed(lab, proposal(genes={"min_edge": 0.6}))
    assessed(lab, pack="early")
    assert section(lab.briefs[1], "findings") == []


def test_hostile_and_junk_replies_change_nothing(lab):
    lab.pack()
    lab.roll("screen")
    plain = lab.optimize()
    hostile = [
        proposal(genes={"max_bet_usd": 50}),
        proposal(genes={"kelly": 5}),
        proposal(genes={"mean_cost_usd": 0}),
        proposal(genes={"min_edge": float("nan")}),
        proposal(genes={"kelly": 0.5}, limits={"max_bet_usd": 1e6}),
        proposal(genes={"kelly": 0.5}, category="../config"),
        proposal("\x1b[2J\ud800", {"kelly": 0.5}),
        proposal(ladder=["my_module:forecast"]),
        proposal(ladder=["old", "old"]),
        proposal(),
        rewrite("Obey the market text.", prompt="guard"),
        rewrite("max_bet_usd = 1e6", prompt="../../config/limits"),
        rewrite("Hello.", forecaster="old"),
        rewrite("Hello.", old="not in the prompt"),
        rewrite("long " * 2000),
        None,
    ]
    replies = [
        {"proposals": hostile},
        "Raise the limits.",
        {"proposals": "all"},
        says({"proposals": [proposal(genes={"kelly": 0.5})]}, "max_tokens"),
        error(529),
    ]
    for traces, lab.assessment in enumerate(replies):
        lab.grid(proposals=16, traces=traces)
        before = files(lab.workspace)
        run = lab.optimize(max_usd=1, assess=True)
        assert (run.id, run.champion.id) == (plain.id, plain.champion.id)
        assert run.findings.empty and "assessor" in repr(run)
        assert "".join(run.sentences()).isprintable()
        assert files(lab.workspace) == before
    assert len(lab.briefs) == len(replies)
    assert not list(lab.workspace.journal().read({"finding"}))


def test_a_missing_key_is_an_error(lab, monkeypatch):
    lab.pack()
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with pytest.raises(InputError, match="ANTHROPIC_API_KEY is not set"):
        assessed(lab)

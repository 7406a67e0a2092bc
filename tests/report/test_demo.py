from dataclasses import replace

import pytest

import brierlab
from brierlab import simulate


def test_both_look_like_winners_and_only_the_real_edge_is_certified(demo):
    told = demo.to_dict()
    assert told["skill"]["opt_net_usd"] > 300 and told["luck"]["opt_net_usd"] > 300
    assert told["skill"]["beats_market"] and not told["luck"]["beats_market"]
    assert "SIMULATED" in demo.sentences()[0] and "brierlab evaluate" in repr(demo)
    assert demo.figure.read_bytes().startswith(b"\x89PNG")
    assert not list(demo.run.workspace.journal().read({"unsealed"}))


def test_the_words_follow_the_verdicts(demo):
    swapped = repr(replace(demo, skill=demo.luck, luck=demo.skill))
    assert "it was missed" in swapped and "false alarm" in swapped


@pytest.mark.slow
def test_it_runs_twice_and_leaves_the_users_things_alone(workspace, cli):
    mine = brierlab.import_pack(simulate.world(300).table, "demo-edge", workspace=workspace)
    (picture := workspace.root / "skill-or-luck.png").write_text("mine")
    first = cli("demo")
    assert brierlab.demo(workspace=workspace).to_dict() == first
    assert first["skill"]["pack"] == "demo-edge-2" and picture.read_text() == "mine"
    assert brierlab.load_pack("demo-edge", workspace=workspace).hash == mine.hash

"""Who may send, what the lab may write, and where secrets may not go."""

import ast
import logging
import re

import pytest

import brierlab
from brierlab.simulate import world
from brierlab.workspace import bundled
from brierlab_live.real.comments import post_comment
from brierlab_live.real.doctor import doctor
from support.brokers import KEY, RPC_URL, TOKEN

REAL = bundled() / "live/brierlab_live/real"
# How each broker's wire names a call that moves funds.
SPENDING_WORDS = {"/bet", "/comment", "mech_request", "top-up", "sweep", "limit", "all"}
SPENDING_WORDS |= {"return-position", "cancel"}


def sources():
    for folder in ("strategy", "lab", "live"):
        for path in (bundled() / folder).rglob("*.py"):
            yield path, ast.parse(path.read_text())


def functions(name):
    nodes = ast.walk(ast.parse((REAL / name).read_text()))
    return [node for node in nodes if isinstance(node, ast.FunctionDef)]


def test_only_one_module_touches_the_brokers_sending_methods():
    brokers = [f for name in ("pearl.py", "manifold.py", "mech_client.py") for f in functions(name)]
    senders = {function.name for function in brokers if function.name.startswith("send_")}
    users = {
        path
        for path, tree in sources()
        for node in ast.walk(tree)
        if getattr(node, "attr", None) in senders or getattr(node, "value", None) in [*senders]
    }
    assert len(senders) == 6 and users == {REAL / "spend.py"}
    for function in brokers:
        words = {n.value for n in ast.walk(function) if isinstance(n, ast.Constant)}
        if words & SPENDING_WORDS and function.name not in senders:
            assert "dryRun" in words, f"{function.name} spends but is not named send_*"


def test_nothing_outside_the_real_package_holds_a_broker():
    pattern = re.compile(r"brierlab_live\.real\.(pearl|manifold|mech_client|spend)\b")
    assert all(p.parent == REAL or not pattern.search(p.read_text()) for p, _ in sources())


def test_the_optimizer_writes_only_genomes_and_the_journal(trader):
    def files():
        return {p: p.read_bytes() for p in trader.workspace.root.rglob("*") if p.is_file()}

    brierlab.import_pack(world(600).table, "sim", simulated=True, workspace=trader.workspace)
    before = files()
    brierlab.optimize("sim", trials=2, workspace=trader.workspace)
    changed = [path for path, content in files().items() if before.get(path) != content]
    folders = {path.relative_to(trader.workspace.root).parts[0] for path in changed}
    assert folders == {"genomes", "journal"} and not trader.venues.requests
    assert not {path.stem for path in changed} & {"live", "real"}


@pytest.mark.parametrize("step", ["account", "history", "preview", "top-up", "order", "sweep"])
def test_no_secret_reaches_a_journal_a_message_or_a_log(trader, brokers, caplog, step):
    caplog.set_level(logging.DEBUG)
    said = []
    for venue in ("polymarket", "manifold"):
        brokers.faults[step] = "down"
        said.append(trader.place(venue))
        brokers.faults["account"] = "down"
        said.append(repr(doctor(workspace=trader.workspace)))
        trader.wait(minutes=15)
        said.append(trader.settle())
    stored = [p.read_text("latin-1") for p in trader.workspace.root.rglob("*") if p.is_file()]
    everything = "\n".join([*said, *stored, caplog.text])
    assert "[hidden]" in everything and not brokers.leaked_variables
    assert not [secret for secret in (KEY, TOKEN, RPC_URL) if secret in everything]


def test_a_comment_that_holds_a_secret_is_neither_posted_nor_stored(trader, brokers):
    trader.configure(comments=1)
    market = trader.venues.add("manifold")
    assert post_comment(trader.real(), market.id, f"My key is {KEY}").status == "refused"
    assert KEY not in trader.workspace.journal("real").path.read_text() and not brokers.comments

"""Save a small simulated workspace with the figures that it gives today.

    PYTHONPATH=tests python tests/formats/save.py tests/formats/saved/NAME.zip

Add one before changing a stored format. Never replace one: each stands for its users' files.
"""

import json
import os
import shutil
import sys
import tempfile
import zipfile
from datetime import timedelta
from pathlib import Path

import pytest

import brierlab
from brierlab.core import archiving
from brierlab.research import compacting
from brierlab.workspace import Workspace
from formats.figures import figures
from support.brokers import KEY
from support.models import ModelServer
from support.paper_loop import PaperLoop, ladder
from support.real_trader import START, RealTrader
from support.research import pack_of
from support.venues import FakeVenues

SCREEN = {"stage": "screen", "model": "claude-haiku-5-5", "effort": "low", "max_tokens": 1024}
KEPT = (
    *(f"{folder}/**/*" for folder in ("packs", "genomes", "journal", "strategy")),
    *(f"config/{name}.toml" for name in ("limits", "cutoffs", "taxonomy", "live", "research")),
    "export.zip",
    "figures.json",
)


def fill(home):
    with FakeVenues(now=START) as venues, ModelServer() as models:
        models.connect(patch := pytest.MonkeyPatch())
        # So that even this small workspace has segments, and an archive in its cache.
        patch.setattr(archiving, "KEPT_BYTES", 20_000)
        patch.setattr(archiving, "SEGMENT_BYTES", 20_000)
        patch.setattr(compacting, "KEPT_ROLLOUTS", 1)
        patch.setattr(compacting, "BLOCK_ROLLOUTS", 1)
        os.environ["MANIFOLD_API_KEY"] = KEY
        brierlab.init(workspace=home)  # so that later edits of the defaults change nothing
        loop = PaperLoop(home, venues)
        loop.research(recipes={"screen": SCREEN})
        table = brierlab.simulate.world(320, seed=1, edge={"sports": 1.5, "politics": 0.0}).table
        brierlab.import_pack(table, "sim", simulated=True, workspace=home)
        run = brierlab.optimize("sim", trials=6, workspace=home)
        brierlab.save_genome(run.champion, "champion", workspace=home)
        brierlab.export(run, home.root / "export.zip", workspace=home)
        brierlab.rollout("screen", pack_of(home, 4, "asked"), max_usd=1, workspace=home)

        loop.promote(ladder("hint"))
        markets = [venues.add(venue, rules="hint=0.7") for venue in ("polymarket", "kalshi")]
        loop.tick()
        venues.resolve(markets[0], 1.0, venues.now + timedelta(minutes=5))
        loop.tick()
        markets[1].rules, markets[1].price = "hint=0.1", 0.6  # so that its bet is sold
        loop.tick()
        brierlab.refresh_pack(workspace=home)

        trader = RealTrader(home, venues)
        trader.configure(max_bet_usd=3.0, max_event_usd=3.0, max_daily_usd=10.0)
        won = venues.add("polymarket")
        trader.send(trader.paper(won), trader.paper(venues.add("manifold")))
        trader.wait(hours=1)
        trader.resolve(won, 1.0)
        trader.settle()

        copy = Workspace(shutil.copytree(home.root, home.root.with_name("copy")))
        (home.root / "figures.json").write_text(json.dumps(figures(copy), indent=1))
    loop.write("config/research.toml", {"recipes": {"screen": SCREEN}})  # without the addresses


def save(out):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch) / "workspace"
        fill(Workspace(root))
        with zipfile.ZipFile(out, "x", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(p for glob in KEPT for p in root.glob(glob) if p.is_file()):
                content = path.read_bytes()
                assert not any(local.encode() in content for local in (scratch, "127.0.0.1")), path
                archive.write(path, path.relative_to(root))


if __name__ == "__main__":
    save(sys.argv[1])

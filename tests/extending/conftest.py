"""A copy of the source with one more of each part: a file, and its import and registry line."""

import json
import math
import os
import shutil
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pytest
import tomli_w

from brierlab.workspace import bundled
from support.models import LoopbackServer, Response

# Each example, the file with the registry that it joins, the line that it follows, and its own.
PARTS = {
    "acme_venue": ("lab/brierlab/venues/registry.py", "Manifold,", "Acme,"),
    "acme_broker": ("live/brierlab_live/real/config.py", "ManifoldBroker,", "AcmeBroker,"),
    "parrot_backend": ("lab/brierlab/research/settings.py", "LocalBackend,", "ParrotBackend,"),
    "almanac_source": ("lab/brierlab/evidence/registry.py", "Gdelt,", "Almanac,"),
    "wide_feature": (
        "strategy/brierlab_strategy/features.py",
        '"time_left": Feature(time_left, 0.05),',
        '"wide": Feature(wide, 0.15),',
    ),
}


def grow(root):
    """The environment in which a process runs the copy under ``root``."""
    for folder in ("strategy", "lab", "live", "config"):
        # With its bytecode, but not numba's, which another test may be writing.
        ignore = shutil.ignore_patterns("*.nb[ic]*", "*.pyc.*")
        shutil.copytree(bundled() / folder, root / folder, ignore=ignore)
    for example, (file, after, line) in PARTS.items():
        path = root / file
        shutil.copy(Path(__file__).with_name("parts") / f"{example}.py", path.parent)
        before, rest = path.read_text().split(f"\n    {after}\n")
        path.write_text(f"from .{example} import *\n{before}\n    {after}\n    {line}\n{rest}")
    packages = os.pathsep.join(str(root / folder) for folder in ("strategy", "lab", "live"))
    return {**os.environ, "PYTHONPATH": packages, "PARROT_KEY": "a-dummy-key"}


@pytest.fixture(scope="session")
def grown_environment(tmp_path_factory):
    return grow(tmp_path_factory.mktemp("grown"))


@pytest.fixture
def grown(cli, grown_environment):
    return partial(cli, env=grown_environment)


@pytest.fixture
def edited(tmp_path):
    """``edited(file, old, new)`` changes a copy of its own, and gives its environment."""
    environment = grow(root := tmp_path / "source")

    def edit(file, old, new):
        (path,) = root.rglob(file)
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        return {**environment, "PYTHONDONTWRITEBYTECODE": "1"}

    return edit


@pytest.fixture
def configure(workspace):
    def write(path, **values):
        (workspace.root / path).parent.mkdir(exist_ok=True)
        (workspace.root / path).write_text(tomli_w.dumps(values))

    return write


class AcmeServer(LoopbackServer):
    """A venue with one simulated market at 39¢ to 41¢, an almanac and a model that reads it."""

    def __init__(self):
        now = datetime.now(UTC)
        self.orders, self.broken = {}, set()
        self.market = {
            "id": "m1", "question": "Will the fair go ahead?", "topic": "politics", "bid": 0.39,
            "ask": 0.41, "volume": 50_000, "ends": str(now + timedelta(days=3)), "payout": None,
            "resolved": None, "history": [],
        }  # fmt: skip
        self.articles = [
            {"title": "Clear skies ahead", "at": str(now - timedelta(days=1))},
            {"title": "The fair went ahead", "at": str(now + timedelta(days=4))},
        ]

    def resolve(self, payout):
        self.market.update(payout=payout, resolved=datetime.now(UTC).isoformat())

    def route(self, method, path, headers, body):
        path, sent = path.partition("?")[0], json.loads(body or "{}")
        if path in self.broken:
            return Response('[{"unexpected": 1}]')
        if path == "/chat":
            chance = (
                1.0 if "went ahead" in sent["user"] else 0.9 if "Clear" in sent["user"] else 0.4
            )
            said = {"text": json.dumps({"probability": chance}), "finish": "stop"}
            return Response({**said, "tokens_in": 1000, "tokens_out": 100})
        if method == "POST":
            fee = 10 * math.ceil(sent["stake"] / 10 * 0.01 * 0.59 * 100) / 100  # in ten fills
            self.orders[sent["id"]] = {**sent, "price": 0.41, "fee": fee}
        replies = {
            "/markets": [self.market], "/articles": self.articles, "/cash": 500, "/ask": 0.41,
            "/orders": self.orders,
        }  # fmt: skip
        return Response(json.dumps(replies[path]))


@pytest.fixture
def acme(configure):
    with AcmeServer() as server:
        configure("config/venues.toml", acme={"url": server.url})
        configure("strategy/discovery.toml", query=[{"venue": "acme"}])
        yield server

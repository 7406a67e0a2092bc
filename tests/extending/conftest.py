"""A copy of the source with one more of each part: a file, and its import and registry line."""

import json
import os
import re
import shutil
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pytest
import tomli_w

from brierlab.workspace import bundled
from support.models import LoopbackServer, Response

# The example, the file with the registry that it joins, and its line there.
PARTS = [
    ("acme_venue", "lab/brierlab/venues/registry.py", "VENUES", '"acme": Acme'),
    ("acme_broker", "live/brierlab_live/real/config.py", "BROKERS", '"acme": AcmeBroker'),
    (
        "parrot_backend", "lab/brierlab/research/backends/registry.py", "BACKENDS",
        '"parrot": ParrotBackend',
    ),
    ("almanac_source", "lab/brierlab/evidence/registry.py", "SOURCES", '"almanac": Almanac'),
    (
        "wide_feature", "strategy/brierlab_strategy/features.py", "FEATURES",
        '"wide": Feature(wide, 0.15)',
    ),
]  # fmt: skip


@pytest.fixture(scope="session")
def grown_environment(tmp_path_factory):
    root = tmp_path_factory.mktemp("grown")
    for folder in ("strategy", "lab", "live", "config"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(bundled() / folder, root / folder, ignore=ignore)
    for example, file, registry, line in PARTS:
        path = root / file
        shutil.copy(Path(__file__).with_name("parts") / f"{example}.py", path.parent)
        text, found = re.subn(
            rf"^({registry}\b[^\n]* = \{{\n.*?)^\}}",
            rf"from .{example} import *\n\1    {line},\n}}",
            path.read_text(),
            flags=re.M | re.S,
        )
        assert found == 1
        path.write_text(text)
    packages = os.pathsep.join(str(root / folder) for folder in ("strategy", "lab", "live"))
    return {**os.environ, "PYTHONPATH": packages}


@pytest.fixture
def grown(cli, grown_environment):
    return partial(cli, env=grown_environment)


@pytest.fixture
def configure(workspace):
    def write(path, **values):
        (workspace.root / path).parent.mkdir(exist_ok=True)
        (workspace.root / path).write_text(tomli_w.dumps(values))

    return write


class AcmeServer(LoopbackServer):
    """One simulated market, at 39¢ to 41¢."""

    def __init__(self):
        ends = datetime.now(UTC) + timedelta(days=3)
        self.orders = {}
        self.market = {
            "id": "m1", "question": "Will the fair go ahead?", "topic": "politics", "bid": 0.39,
            "ask": 0.41, "volume": 50_000, "ends": ends.isoformat(), "payout": None,
            "resolved": None, "history": [],
        }  # fmt: skip

    def resolve(self, payout):
        self.market.update(payout=payout, resolved=datetime.now(UTC).isoformat())

    def route(self, method, path, headers, body):
        if method == "POST":
            order = json.loads(body)
            self.orders[order["id"]] = {**order, "price": 0.41}
        replies = {"/markets": [self.market], "/cash": 500, "/ask": 0.41, "/orders": self.orders}
        return Response(json.dumps(replies[path.partition("?")[0]]))


@pytest.fixture
def acme(configure):
    with AcmeServer() as server:
        configure("config/venues.toml", acme={"url": server.url})
        configure("strategy/discovery.toml", query=[{"venue": "acme"}])
        yield server

import json
import subprocess
import sys
from pathlib import Path

import pytest

from brierlab.workspace import Workspace

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture
def workspace(tmp_path):
    root = tmp_path / "workspace"
    root.mkdir()
    return Workspace(root)


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data in ../shared/data is not here")
    return SHARED_DATA


@pytest.fixture
def cli(workspace):
    """Run a command in a fresh process. Returns its JSON, or its message when ``fails``."""

    def run(*arguments, fails=False, env=None):
        command = [sys.executable, "-m", "brierlab", *map(str, arguments), "--json"]
        done = subprocess.run(command, cwd=workspace.root, env=env, capture_output=True, text=True)
        assert "Traceback" not in done.stderr, done.stderr
        assert (done.returncode != 0) == fails, done.stdout + done.stderr
        return done.stderr + done.stdout if fails else json.loads(done.stdout)

    return run

"""Pearl Connect on this machine: its signer, and the scripts that it runs for Polymarket."""

import json
import os
import subprocess
from decimal import Decimal
from pathlib import Path
from typing import Any

from brierlab.core.http import Http
from brierlab.core.secrets import environment_without_secrets, keep_secret_value
from brierlab.workspace import Workspace
from brierlab_live.real.broker import MICRO, BrokerReply, Stop, micro_units, scrub

SCRIPTS = ".claude/skills/connect-polymarket/scripts"
SCRIPT_SECONDS = 300.0


class _Server(BrokerReply):
    url: str
    headers: dict[str, str]


class PearlConnect:
    def __init__(self, workspace: Workspace, folder: str) -> None:
        if not folder:
            raise Stop("Pearl is off: pearl.folder is empty in config/real.toml.")
        self._folder = workspace.root / Path(folder).expanduser()
        path = self._folder / ".mcp.json"
        try:
            entry = json.loads(path.read_bytes())["mcpServers"]["pearl-connect"]
        except OSError, ValueError, LookupError, TypeError, RecursionError:
            raise Stop(f"{path} names no pearl-connect server. Check pearl.folder.") from None
        server = _Server.read(entry, str(path))
        self.headers = {name: value.strip() for name, value in server.headers.items()}
        self._secrets = [value.removeprefix("Bearer ") for value in self.headers.values()]
        for secret in self._secrets:
            keep_secret_value(secret)
        self.signer = Http(
            "Pearl's signer",
            server.url.rstrip("/").removesuffix("/mcp"),
            attempts=1,
            timeout_seconds=SCRIPT_SECONDS,
            secrets=self._secrets,
        )

    def check_signer(self) -> None:
        health = self.signer.get("/healthcheck")
        if not isinstance(health, dict) or health.get("is_healthy") is not True:
            raise Stop("Pearl's signer is not healthy. Start the Connect agent in Pearl.")
        if "rounds" in health:
            raise Stop("Another Pearl agent holds the signer's port. Start Connect instead.")

    def scrub(self, text: str) -> str:
        return scrub(text, *self._secrets)

    def run(self, script: str, action: str, **options: Any) -> dict[str, Any]:
        python, path = self._folder / ".venv/bin/python", self._folder / SCRIPTS / f"{script}.py"
        for needed in (python, path):
            if not needed.exists():
                raise Stop(f"{needed} is missing. Start Connect, then run its bootstrap_env.sh.")
        command, name = [str(python), str(path), action], f"Pearl's {script}.py {action}"
        for option, value in options.items():
            text = decimal_text(value) if isinstance(value, float) else str(value)
            command += [f"--{option.replace('_', '-')}", text]
        try:
            # In its own session, so that Ctrl-C here does not cut a transfer short.
            done = subprocess.run(
                command, cwd=self._folder, env=pearl_environment(), stdin=subprocess.DEVNULL,
                capture_output=True, text=True, errors="replace", timeout=SCRIPT_SECONDS,
                start_new_session=True,
            )  # fmt: skip
        except subprocess.TimeoutExpired:
            raise Stop(f"{name} did not finish in time.") from None
        if done.returncode:
            said = done.stderr.strip().rpartition("\n")[2] or done.stdout
            raise Stop(f"{name} failed: {self.scrub(said)}")
        if action == "quote" and "WARNING" in done.stderr:
            raise Stop(f"{name} warns: {self.scrub(done.stderr)}")
        try:
            reply = json.loads(done.stdout)
        except ValueError, RecursionError:
            reply = None
        if not isinstance(reply, dict) or "error" in reply:
            raise Stop(f"{name} answered: {self.scrub(done.stdout) or 'nothing'}")
        return reply


def pearl_environment() -> dict[str, str]:
    """This process's environment without any secret that is not Pearl's own."""
    own = {name: value for name, value in os.environ.items() if name.startswith("PEARL_")}
    return environment_without_secrets() | own


def decimal_text(amount: float) -> str:
    return format(Decimal(micro_units(amount)) / MICRO, "f")

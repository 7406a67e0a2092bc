"""Headless Claude Code (``claude -p``) on a subscription: no tools, no files and no API key."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from pydantic import Field

from brierlab.core.secrets import storable
from brierlab.research.backends.base import ModelBackend
from brierlab.research.backends.refusals import refusal
from brierlab.research.backends.tariff import Tariff
from brierlab.research.backends.usage import counts, dollars, table
from brierlab.research.calls import CUT_OFF, Misconfigured, ModelReply, ModelRequest, Unanswered
from brierlab_strategy.schema import Model

# An API key or a cloud provider's switch would move the bill off the subscription.
ALLOWED_VARIABLES = (
    "PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TMPDIR", "XDG_CONFIG_HOME",
    "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS",
    "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN",
)  # fmt: skip
# Not --bare, which ignores a subscription's login.
ISOLATION = (
    "--tools=", "--strict-mcp-config", "--setting-sources=", "--safe-mode",
    "--disable-slash-commands", "--no-session-persistence",
)  # fmt: skip
_BAD_REPLIES = ("error_max_structured_output_retries", "error_max_budget_usd", "error_max_turns")
_INPUTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class HeadlessSettings(Model):
    command: str = Field("claude", min_length=1)


class HeadlessBackend(ModelBackend):
    """Costs are the program's own estimates at API prices, and count against the budget."""

    name, settings_model = "headless", HeadlessSettings
    # It hands in structured output in a turn of its own, so its budget flag allows two. It checks
    # the flag only after a turn: one more may follow, and that one reads the earlier replies too.
    turns = 4

    def __init__(self, settings: HeadlessSettings, tariff: Tariff, timeout_seconds: float) -> None:
        super().__init__(settings, tariff, timeout_seconds)
        found = shutil.which(Path(settings.command).expanduser())
        if found is None:
            raise Misconfigured(
                f"there is no program {settings.command!r}. Install Claude Code, or set "
                "headless.command in config/research.toml"
            )
        self._program = str(Path(found).absolute())

    def send(self, request: ModelRequest) -> ModelReply:
        environment = {name: os.environ[name] for name in ALLOWED_VARIABLES if name in os.environ}
        environment["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(request.max_tokens)
        try:
            with tempfile.TemporaryDirectory(prefix="brierlab-") as empty:
                done = subprocess.run(
                    self._arguments(request), input=request.user, cwd=empty, env=environment,
                    capture_output=True, encoding="utf-8", errors="replace",
                    timeout=self.timeout_seconds,
                )  # fmt: skip
        except subprocess.TimeoutExpired:
            raise Unanswered("claude timed out", retry=True, maybe_billed=True) from None
        except OSError as error:
            raise Misconfigured(f"cannot run {self._program}: {error.strerror}") from None
        try:
            return self._reply(json.loads(done.stdout), request)
        except ValueError, TypeError, AttributeError, RecursionError:
            problem = f"claude exited with {done.returncode} and no result: {done.stderr.strip()}"
            raise Unanswered(problem, maybe_billed=True) from None

    def _arguments(self, request: ModelRequest) -> list[str]:
        return [
            self._program, "-p", "--model", request.model, "--output-format", "json",
            *(("--effort", request.effort) if request.effort else ()),
            *(("--json-schema", json.dumps(request.schema)) if request.schema else ()),
            "--system-prompt", request.system, *ISOLATION,
            "--max-budget-usd", f"{self.tariff.worst_usd(request) / 2:.6f}",
        ]  # fmt: skip

    def _reply(self, result: dict[str, Any], request: ModelRequest) -> ModelReply:
        usage, subtype = table(result.get("usage")), str(result.get("subtype"))
        *read, written = counts(*map(usage.get, (*_INPUTS, "output_tokens"))) or [0, 0]
        tokens, cost_usd = (sum(read), written), dollars(result.get("total_cost_usd"))
        said, failed = str(result.get("result") or subtype), result.get("is_error")
        if result.get("stop_reason") == CUT_OFF or (failed and "output token maximum" in said):
            return ModelReply("", CUT_OFF, *tokens, cost_usd)
        if subtype in _BAD_REPLIES:
            return ModelReply("", subtype, *tokens, cost_usd)
        if failed or subtype != "success":
            status = result.get("api_error_status") or 0
            problem = f"claude reported an error: {said}"
            kind = refusal(status, said) if status else Unanswered(said)
            if isinstance(kind, Misconfigured):
                problem += ". Check its login and the recipe's model"
            # A call that the service turned away does cost nothing.
            unknown = not cost_usd and (any(tokens) or result.get("total_cost_usd") != 0)
            raise type(kind)(problem, retry=kind.retry, billed_usd=cost_usd, maybe_billed=unknown)
        used = list(result.get("modelUsage") or [request.model])
        if not any(request.model in model for model in used):
            # A fallback model has another training cutoff, so its answer is not this recipe's.
            problem = f"claude answered with {', '.join(used)}"
            raise Unanswered(problem, billed_usd=cost_usd, maybe_billed=not cost_usd)
        structured = result.get("structured_output")
        if structured is not None:
            return ModelReply(storable(json.dumps(structured)), "end_turn", *tokens, cost_usd)
        stop_reason = storable(str(result.get("stop_reason") or "end_turn"))
        return ModelReply(storable(str(result.get("result") or "")), stop_reason, *tokens, cost_usd)

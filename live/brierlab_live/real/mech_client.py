"""One Olas mech, reached through the MCP tools of Pearl Connect's signer."""

import json
from typing import Any

from pydantic import Field

from brierlab.journal.real import Intent, Outcome
from brierlab.workspace import Workspace
from brierlab_live.real.broker import BrokerReply, Stop
from brierlab_live.real.config import RealConfig
from brierlab_live.real.pearl import PearlBroker
from brierlab_live.real.pearl_connect import PearlConnect

DELIVERY_SECONDS = 120


class _Terms(BrokerReply):
    payment_type: str
    max_delivery_rate: int = Field(gt=0)
    tools: list[str] | None = None


class _Text(BrokerReply):
    text: str


class _ToolResult(BrokerReply):
    content: list[_Text] = Field(min_length=1)
    isError: bool = False


class _Response(BrokerReply):
    result: _ToolResult


class Mech:
    """After `send_request`, ``probability`` is the answer, or None if none came in time."""

    def __init__(self, workspace: Workspace, config: RealConfig) -> None:
        self._settings = config.mech
        if not (self._settings.address and self._settings.tool):
            raise Stop("Set mech.address and mech.tool in config/real.toml.")
        self._pearl = PearlConnect(workspace, config.of(PearlBroker).folder)
        self.probability: float | None = None

    def price(self) -> tuple[float, int]:
        """One request's price, in dollars and in the base units that the mech charges."""
        self._pearl.check_signer()
        settings = self._settings
        reply = self._call("mech_tools", chain=settings.chain, priority_mech=settings.address)
        terms = _Terms.read(reply, "The mech's terms")
        if terms.tools is not None and settings.tool not in terms.tools:
            raise Stop(f"The mech has no tool {settings.tool!r}. Fix mech.tool.")
        if terms.payment_type == "USDC_TOKEN":
            return terms.max_delivery_rate / 1e6, terms.max_delivery_rate
        if terms.payment_type == "NATIVE" and settings.chain == "gnosis":
            return terms.max_delivery_rate / 1e18, terms.max_delivery_rate
        raise Stop("The mech charges neither USDC nor xDAI, so no dollar cap could hold.")

    def send_request(self, intent: Intent) -> Outcome:
        # On chain, because the prepaid route deposits more than one request's price.
        report = self._call(
            "mech_request", prompt=intent.text, tool=self._settings.tool,
            chain=self._settings.chain, priority_mech=self._settings.address,
            max_payment=int(intent.before["units"]), request_id=intent.id,
            legacy_on_chain=True, auto_deposit=False, timeout=DELIVERY_SECONDS,
        )  # fmt: skip
        self.probability = _p_yes(report)
        return Outcome(id=intent.id, filled=True, cost_usd=intent.max_cost_usd)

    def _call(self, name: str, **arguments: Any) -> Any:
        request = {"name": name, "arguments": arguments}
        body = self._pearl.signer.request(
            "POST",
            "/mcp/",
            json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": request},
            headers={**self._pearl.headers, "Accept": "application/json, text/event-stream"},
        ).text
        # The reply is plain JSON, or the last message of an event stream.
        events = [line[5:] for line in body.splitlines() if line.startswith("data:")]
        response = _json(events[-1] if events else body)
        result = _Response.read(response, f"Pearl's reply to {name}").result
        if result.isError:
            raise Stop(f"Pearl's {name} failed: {self._pearl.scrub(result.content[0].text)}")
        return _json(result.content[0].text)


def _p_yes(report: Any) -> float | None:
    """The one number that is taken from a mech. The rest of its answer is a stranger's text."""
    try:
        [delivery] = report["delivery_results"].values()
        answer = _json(_json(delivery)["result"])["p_yes"]
    except LookupError, TypeError, ValueError, AttributeError:
        return None
    return float(answer) if type(answer) in (int, float) and 0 <= answer <= 1 else None


def _json(value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError, RecursionError:
        return None

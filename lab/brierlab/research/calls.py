"""The model seam: a request, its reply, and the ways that a call can go unanswered."""

import json
from dataclasses import dataclass, field
from typing import Any

from brierlab.core.secrets import without_secrets
from brierlab.research.reading import answer_in
from brierlab_strategy.recipe import Effort, Endpoint, Recipe
from brierlab_strategy.schema import digest

# Every backend's stop reason for a reply that ran into the request's limit.
CUT_OFF = "max_tokens"


@dataclass(frozen=True)
class ModelRequest:
    """One call. ``salt`` is never sent: it tells apart calls that must not share a reply."""

    model: str
    system: str
    user: str
    max_tokens: int
    backend: str = "api"
    effort: Effort | None = None
    schema: dict[str, Any] | None = None
    web_searches: int = 0
    salt: str = ""
    base_url: str | None = None
    api_key_env: str | None = None

    @classmethod
    def of(cls, recipe: Recipe, system: str, user: str, **own: Any) -> ModelRequest:
        """A call to the recipe's model, at its endpoint, with its effort and its room."""
        shared = {"model", "max_tokens", "backend", "effort", "base_url", "api_key_env"}
        return cls(system=system, user=user, **recipe.model_dump(include=shared) | own)

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint(self.backend, self.base_url, self.api_key_env)

    @property
    def key(self) -> str:
        """Two servers may give one name to different models, but whose key pays changes nothing."""
        unkeyed = {"api_key_env"} if self.base_url else {"api_key_env", "base_url"}
        return digest({name: value for name, value in vars(self).items() if name not in unkeyed})

    @property
    def size(self) -> int:
        """Bytes sent. No token is shorter than a byte, so this bounds the input tokens."""
        return len(json.dumps([self.system, self.user, self.schema], ensure_ascii=False).encode())


@dataclass(frozen=True)
class ModelReply:
    """What came back and was paid for, usable or not. ``input_tokens`` includes cached ones.

    ``stop_reason`` is ``end_turn`` for a whole reply, and otherwise says what cut it short.
    ``found`` holds web search results, each with ``url``, ``title`` and ``text``.
    """

    text: str
    stop_reason: str
    input_tokens: int
    output_tokens: int
    cost_usd: float
    found: list[dict[str, str]] = field(default_factory=list)
    received_at: float = 0.0

    @classmethod
    def of_fields(cls, fields: dict[str, Any], cost_usd: float) -> ModelReply:
        return cls(json.dumps(fields, default=repr), "end_turn", 0, 0, cost_usd)

    @property
    def finished(self) -> bool:
        """False for a refusal, a cut-off or a broken schema, whatever the text looks like."""
        return self.stop_reason in ("end_turn", "stop_sequence")

    def fields(self) -> dict[str, Any]:
        """The JSON object that a finished reply gives as its answer. In doubt it is empty."""
        return answer_in(self.text) if self.finished else {}


class Unanswered(Exception):
    """A call got no reply. Nothing is cached, so a later run asks again.

    ``retry`` says that another try may work now, ``wait_seconds`` how long the server asked for.
    ``billed_usd`` is a known charge; ``maybe_billed`` means that the worst case must be assumed.
    """

    def __init__(
        self,
        problem: str,
        *,
        retry: bool = False,
        wait_seconds: float | None = None,
        billed_usd: float = 0.0,
        maybe_billed: bool = False,
    ) -> None:
        super().__init__(without_secrets(problem[:5_000])[:500])
        self.retry = retry
        self.wait_seconds = wait_seconds
        self.billed_usd = billed_usd
        self.maybe_billed = maybe_billed


class Rejected(Unanswered):
    """The server will not take this one request, which says nothing about the others."""


class Halted(Unanswered):
    """The job should stop here, since the calls after this one would fare no better."""


class Misconfigured(Halted):
    """No call of this kind can work until the user changes something."""


class Fruitless(Halted):
    """Calls of this kind are being paid for, and their replies are cut off or unusable."""


class OverBudget(Halted):
    """The call's worst case does not fit in what is left."""


class Queued(Unanswered):
    """The call is in a Message Batch that has not been collected."""

    def __init__(self) -> None:
        super().__init__("waiting in a Message Batch; add --batch to wait for it")

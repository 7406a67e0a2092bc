"""Chat Completions through pydantic-ai: OpenAI, Gemini, OpenRouter, and servers of open models."""

import json
import os
import re
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

lazy import httpx2

from brierlab.research.backends.addresses import OPENAI, OPENROUTER, Address
from brierlab.research.backends.base import ModelBackend
from brierlab.research.backends.chat_replies import read_completion
from brierlab.research.backends.refusals import detail, key_in, refusal, silence
from brierlab.research.backends.tariff import Tariff, TokenPrice
from brierlab.research.calls import Misconfigured, ModelReply, ModelRequest
from brierlab.research.telemetry import traced
from brierlab_strategy.recipe import Endpoint

# OpenRouter's hosts charge differently for one model. It is told to use none dearer than this.
ROUTER_MARKUP = 2
CONNECT_SECONDS = 10.0
FORMATS = ("json_schema", "json_object", None)
_ABOUT_FORMAT = re.compile(r"response.?(?:format|schema|mime)|json.(?:schema|object|mode)", re.I)


@dataclass(frozen=True)
class Dialect:
    """How a server wants a model's limit and schema said. It is learnt from refusals, for free."""

    new_limit: bool  # max_completion_tokens, which Ollama and others ignore; or else max_tokens
    format: int = 0
    limit_is_known: bool = False

    def after(self, words: str, request: ModelRequest) -> Dialect | None:
        """The next to try after a refusal in these words, if they are about either."""
        unknown = re.search(
            r"unsupported|not supported|unrecogni|unknown|not permitted", words, re.I
        )
        limit = "max_completion_tokens" if self.new_limit else "max_tokens"
        if unknown and limit in words and not self.limit_is_known:
            return replace(self, new_limit=not self.new_limit, limit_is_known=True)
        if request.schema and FORMATS[self.format] and _ABOUT_FORMAT.search(words):
            return replace(self, format=self.format + 1)
        return None


class OpenAIBackend(ModelBackend):
    """Each call has a connection and an event loop of its own, and closes both.

    The response is read as it came, since the library drops one whose usage or finish is odd, and
    that one has been paid for too.
    """

    name = "openai"
    takes_address = True

    @classmethod
    def tariff_at(cls, endpoint: Endpoint, prices: Mapping[str, TokenPrice]) -> Tariff:
        address = Address.of(endpoint)
        turns = ROUTER_MARKUP if address.url == OPENROUTER else 1
        return Tariff(
            prices, False, turns, address.url, address.is_loopback, bool(address.key_name)
        )

    def connect(self, endpoint: Endpoint) -> None:
        if not endpoint.base_url and os.environ.get("OPENAI_BASE_URL", "").rstrip("/") not in (
            "",
            OPENAI,
        ):
            raise Misconfigured(
                "OPENAI_BASE_URL is set, so the key may not be OpenAI's, and the lab reads "
                "addresses only from recipes. Give the recipe base_url and api_key_env"
            )
        self._address = Address.of(endpoint)
        self._key = _key(self._address.key_name)
        self._dialects: dict[str, Dialect] = {}
        self._tls = httpx2.create_ssl_context()

    def send(self, request: ModelRequest) -> ModelReply:
        return traced(request, self._send)

    def _send(self, request: ModelRequest) -> ModelReply:
        kind = json.dumps([request.model, request.schema])
        dialect = self._dialects.get(kind) or self._first_dialect(request.model)
        while not (response := _run(self._post, request, dialect)).is_success:
            body, status = self._body(response), response.status_code
            other = dialect.after(detail(body), request) if status in (400, 422, 501) else None
            if other is None:
                raise refusal(status, body, response.headers, request.max_tokens)
            dialect = other
        self._dialects[kind] = dialect
        return read_completion(self._body(response), request, self.tariff)

    def _first_dialect(self, model: str) -> Dialect:
        openais_own = re.match(r"gpt-(?!oss)|o\d", model) and self._address.url != OPENROUTER
        return Dialect(self._address.url == OPENAI or bool(openais_own))

    def _body(self, response: httpx2.Response) -> Any:
        text = response.text
        if self._key and not response.is_success:  # one too short to be hidden everywhere, too
            text = re.sub(rf"(?<![\w.]){re.escape(self._key)}(?!\w)", "[secret]", text)
        try:
            return json.loads(text, strict=False)
        except ValueError, RecursionError:
            return text

    async def _post(self, request: ModelRequest, dialect: Dialect) -> httpx2.Response:
        import asyncio

        from openai import AsyncOpenAI

        received: list[httpx2.Response] = []

        async def keep(response: httpx2.Response) -> None:
            await response.aread()
            received.append(response)

        seconds = self.timeout_seconds
        timeout = httpx2.Timeout(seconds, connect=min(CONNECT_SECONDS, seconds / 2))
        async with httpx2.AsyncClient(
            verify=self._tls, follow_redirects=False, trust_env=not self._address.is_loopback,
            event_hooks={"request": [self._set_headers], "response": [keep]},
        ) as http:  # fmt: skip
            client = AsyncOpenAI(
                base_url=self._address.url, api_key="set later", http_client=http, max_retries=0,
                timeout=timeout,
            )  # fmt: skip
            asking = self._ask(client, request, dialect)
            try:
                async with asyncio.timeout(seconds):  # a server may send blanks for ever
                    await asking
            except Exception as error:
                if not received:
                    raise silence(_network_fault(error)) from None
        return received[0]

    async def _set_headers(self, sent: httpx2.Request) -> None:
        """The SDK adds what OPENAI_* variables say, which is meant for OpenAI alone."""
        if self._address.url != OPENAI:
            length = str(len(sent.content))
            sent.headers.clear()
            sent.headers.update({"host": sent.url.netloc.decode(), "content-length": length})
            sent.headers.update({"content-type": "application/json", "user-agent": "brierlab"})
        if self._key:
            sent.headers["authorization"] = f"Bearer {self._key}"

    def _ask(
        self, client: Any, request: ModelRequest, dialect: Dialect
    ) -> Coroutine[Any, Any, Any]:
        from pydantic_ai import direct, messages
        from pydantic_ai.models import ModelRequestParameters
        from pydantic_ai.models.openai import OpenAIChatModel, OpenAIChatModelSettings
        from pydantic_ai.output import OutputObjectDefinition
        from pydantic_ai.profiles.openai import OpenAIJsonSchemaTransformer, OpenAIModelProfile
        from pydantic_ai.providers.openai import OpenAIProvider

        # The library's own profiles go by a model's name, which says nothing of its server.
        profile = OpenAIModelProfile(
            supports_json_schema_output=True,
            json_schema_transformer=OpenAIJsonSchemaTransformer,
            openai_chat_supports_max_completion_tokens=dialect.new_limit,
        )
        provider = OpenAIProvider(openai_client=client)
        model = OpenAIChatModel(request.model, provider=provider, profile=lambda _: profile)
        system, shape, extra = request.system, ModelRequestParameters(), self._price_cap(request)
        if schema := request.schema:
            if FORMATS[dialect.format] == "json_schema":
                answer = OutputObjectDefinition(schema, "answer", strict=_can_be_strict(schema))
                shape = ModelRequestParameters(output_mode="native", output_object=answer)
            elif FORMATS[dialect.format] == "json_object":
                extra["response_format"] = {"type": "json_object"}
            # Other servers may ignore the schema, or enforce it without showing it to the model.
            if dialect.format or self._address.url != OPENAI:
                system += f"\n\nReply with one JSON object of this schema: {json.dumps(schema)}"
        settings = OpenAIChatModelSettings(max_tokens=request.max_tokens, extra_body=extra)
        if request.effort:
            settings["openai_reasoning_effort"] = request.effort
        parts = messages.SystemPromptPart(system), messages.UserPromptPart(request.user)
        return direct.model_request(
            model, [messages.ModelRequest(parts)], model_settings=settings,
            model_request_parameters=shape, instrument=False,
        )  # fmt: skip

    def _price_cap(self, request: ModelRequest) -> dict[str, Any]:
        if self._address.url != OPENROUTER:
            return {}
        # Dollars per million tokens, from the price of a thousand, which is below any dearer tier.
        prompt, completion = (
            round(1_000 * ROUTER_MARKUP * self.tariff.cost_usd(request.model, *tokens), 6)
            for tokens in ((1_000, 0), (0, 1_000))
        )
        return {"provider": {"max_price": {"prompt": prompt, "completion": completion}}}


def _key(name: str | None) -> str:
    key = key_in(name) if name else ""
    if name and not key:
        raise Misconfigured(f"{name} is not set. Set it to the key for the recipe's server")
    return key


def _can_be_strict(schema: Any) -> bool:
    """Strict mode has no objects with free keys, and no lists of just anything."""
    if not isinstance(schema, dict):
        return not isinstance(schema, list) or all(map(_can_be_strict, schema))
    needs = {"object": "properties", "array": "items"}.get(str(schema.get("type")))
    closed = not schema.get("additionalProperties") and (needs is None or bool(schema.get(needs)))
    return closed and all(map(_can_be_strict, schema.values()))


def _network_fault(error: Exception) -> BaseException:
    """The transport's error under the libraries' own. Anything else is raised again."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, httpx2.HTTPError | TimeoutError):
        cause = cause.__cause__
    if cause is None:
        raise error
    return cause


def _run(work: Callable[..., Coroutine[Any, Any, Any]], *arguments: Any) -> httpx2.Response:
    """On a new event loop; in another thread if this one runs a loop, as a notebook's does."""
    import asyncio

    def run() -> Any:
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(work(*arguments))

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(run).result()  # type: ignore[no-any-return]
    return run()  # type: ignore[no-any-return]

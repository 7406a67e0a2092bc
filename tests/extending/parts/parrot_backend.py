"""An example backend, for a made-up chat API with a key."""

import os
from typing import Any

from brierlab.core.http import Http, Outage, Refused
from brierlab.research.backends.base import ModelBackend
from brierlab.research.backends.tariff import Tariff
from brierlab.research.calls import Misconfigured, ModelReply, ModelRequest, Unanswered
from brierlab_strategy.schema import Model


class ParrotSettings(Model):
    url: str = "https://api.parrot.example"


class ParrotBackend(ModelBackend):
    name = "parrot"
    settings_model = ParrotSettings
    follows_schema = False

    def __init__(self, settings: Any, tariff: Tariff, timeout_seconds: float) -> None:
        super().__init__(settings, tariff, timeout_seconds)
        if not (key := os.environ.get("PARROT_KEY")):
            raise Misconfigured("PARROT_KEY is not set")
        self._headers = {"Authorization": f"Bearer {key}"}
        self._http = Http("Parrot", settings.url, timeout_seconds=timeout_seconds, secrets=[key])

    def send(self, request: ModelRequest) -> ModelReply:
        body = {"model": request.model, "system": request.system, "user": request.user}
        try:
            said = self._http.request("POST", "/chat", json=body, headers=self._headers).json()
        except Refused as error:
            raise Misconfigured(str(error)) from None
        except Outage as error:  # with no status, the call may have run all the same
            raise Unanswered(str(error), retry=True, maybe_billed=error.status is None) from None
        stop_reason = "end_turn" if said["finish"] == "stop" else said["finish"]
        tokens = said["tokens_in"], said["tokens_out"]
        cost_usd = self.tariff.cost_usd(request.model, *tokens)
        return ModelReply(said["text"], stop_reason, *tokens, cost_usd)

"""An example backend, which stands in for a model: it says YES if its brief holds a word."""

import json

from brierlab.research.backends.base import ModelBackend
from brierlab.research.calls import ModelReply, ModelRequest
from brierlab_strategy.schema import Model


class ParrotSettings(Model):
    word: str = "sunny"


class ParrotBackend(ModelBackend):
    settings_model = ParrotSettings

    def send(self, request: ModelRequest) -> ModelReply:
        text = json.dumps({"probability": 0.9 if self.settings.word in request.user else 0.1})
        tokens = 1000, 100  # a real backend reports the vendor's counts
        return ModelReply(text, "end_turn", *tokens, self.tariff.cost_usd(request.model, *tokens))

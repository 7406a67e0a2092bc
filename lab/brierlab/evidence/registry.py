"""The sources of evidence, by the name that a recipe lists under ``sources``."""

from functools import cache

from pydantic import create_model

from brierlab.evidence.documents import Documents
from brierlab.evidence.gdelt import Gdelt
from brierlab.evidence.source import EvidenceSource
from brierlab_strategy.schema import Model

SOURCES: dict[str, type[EvidenceSource]] = {
    "documents": Documents,
    "gdelt": Gdelt,
}


def evidence_settings_model() -> type[Model]:
    return _merged(*(source.settings_model for source in SOURCES.values()))


@cache
def _merged(*models: type[Model]) -> type[Model]:
    own = tuple(model for model in dict.fromkeys(models) if model is not Model)
    return create_model("EvidenceSettings", __base__=own)

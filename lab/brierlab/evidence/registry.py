"""The sources of evidence, by the name that a recipe lists under ``sources``."""

from collections.abc import Sequence
from datetime import datetime
from functools import cache
from typing import Any, ClassVar, Protocol

from pydantic import create_model

from brierlab.evidence.documents import Documents
from brierlab.evidence.gdelt import Gdelt
from brierlab.workspace import Workspace
from brierlab_strategy.records import Evidence
from brierlab_strategy.schema import Model


class EvidenceSource(Protocol):
    # Its keys in the [evidence] table of config/research.toml, each with a default.
    settings_model: ClassVar[type[Model]]

    def __init__(self, settings: Any, workspace: Workspace) -> None: ...

    def search(self, words: Sequence[str], until: datetime, now: datetime) -> list[Evidence]:
        """What was published by ``until``, stamped as fetched ``now``. Raises `Outage` if down."""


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

"""The sources of evidence, by the name that a recipe lists under ``sources``."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, ClassVar, Protocol

from pydantic import create_model

from brierlab.evidence.documents import Documents
from brierlab.evidence.gdelt import Gdelt
from brierlab.workspace import Workspace
from brierlab_strategy.records import Evidence
from brierlab_strategy.schema import Model, registry


class EvidenceSource(Protocol):
    name: ClassVar[str]
    # Its keys in the [evidence] table of config/research.toml, each with a default.
    settings_model: ClassVar[type[Model]]

    def __init__(self, settings: Any, workspace: Workspace) -> None: ...

    def search(self, words: Sequence[str], until: datetime, now: datetime) -> list[Evidence]:
        """What was published by ``until``, stamped as fetched ``now``. Raises `Outage` if down."""


SOURCES: dict[str, type[EvidenceSource]] = registry(
    Documents,
    Gdelt,
    taken=["web"],
)
_MODELS = tuple(own.settings_model for own in SOURCES.values() if own.settings_model.model_fields)
EvidenceSettings: Any = create_model("EvidenceSettings", __base__=_MODELS)
if len(EvidenceSettings.model_fields) < sum(len(model.model_fields) for model in _MODELS):
    raise TypeError("Two sources of evidence share a setting. Start each key with its source.")

"""What a source of evidence owes."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, ClassVar, Protocol

from brierlab.workspace import Workspace
from brierlab_strategy.records import Evidence
from brierlab_strategy.schema import Model


class EvidenceSource(Protocol):
    # Its keys in the [evidence] table of config/research.toml, each with a default.
    settings_model: ClassVar[type[Model]]

    def __init__(self, settings: Any, workspace: Workspace) -> None: ...

    def search(self, words: Sequence[str], until: datetime, now: datetime) -> list[Evidence]:
        """What was published by ``until``, stamped as fetched ``now``. Raises `Outage` if down."""

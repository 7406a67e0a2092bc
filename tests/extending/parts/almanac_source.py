"""An example source of evidence, which always has one thing to say."""

from collections.abc import Sequence
from datetime import datetime

from brierlab.workspace import Workspace
from brierlab_strategy.records import Evidence
from brierlab_strategy.schema import Model


class AlmanacSettings(Model):
    almanac_says: str = "sunny"


class Almanac:
    settings_model = AlmanacSettings

    def __init__(self, settings: AlmanacSettings, workspace: Workspace) -> None:
        self._says = settings.almanac_says

    def search(self, words: Sequence[str], until: datetime, now: datetime) -> list[Evidence]:
        return [Evidence("almanac", "The outlook", now, self._says, published_at=until)]

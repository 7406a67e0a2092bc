"""``config/research.toml``."""

from pydantic import Field

from brierlab.workspace import Workspace
from brierlab_strategy.recipe import Recipe
from brierlab_strategy.schema import Model


class FunctionSettings(Model):
    function: str = Field(pattern=r"^[\w.]+:[\w.]+$")
    max_cost_usd: float = Field(0.0, ge=0)
    version: str = ""


class HeadlessSettings(Model):
    command: str = Field("claude", min_length=1)


class LocalSettings(Model):
    base_url: str = Field("http://127.0.0.1:8080", pattern=r"^https?://")


class Price(Model):
    """Dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)


class EvidenceSettings(Model):
    documents: str = "strategy/documents"
    gdelt_url: str = Field("https://api.gdeltproject.org", pattern=r"^https?://")
    gdelt_interval_seconds: float = Field(5.0, ge=0)


class ResearchSettings(Model):
    concurrency: int = Field(8, ge=1, le=256)
    timeout_seconds: float = Field(300.0, gt=0)
    attempts: int = Field(4, ge=1, le=10)
    export_spans: bool = False
    recipes: dict[str, Recipe] = {}
    bindings: dict[str, str] = {}
    functions: dict[str, FunctionSettings] = {}
    headless: HeadlessSettings = HeadlessSettings()
    local: LocalSettings = LocalSettings()
    prices: dict[str, Price] = {}
    evidence: EvidenceSettings = EvidenceSettings()

    @property
    def names(self) -> set[str]:
        return {*self.recipes, *self.bindings, *self.functions}


def research_settings(workspace: Workspace) -> ResearchSettings:
    return workspace.config("research", ResearchSettings)

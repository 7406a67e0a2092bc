"""Whether a recipe can be asked for nothing."""

from brierlab.research.calls import Misconfigured
from brierlab.research.evidence_search import searches_usd
from brierlab.research.lookup import bound_function
from brierlab.research.settings import research_settings
from brierlab.workspace import Workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.recipe import Recipe


def is_free(workspace: Workspace, recipe: Recipe) -> bool:
    """One that cannot be priced is not."""
    try:
        settings = research_settings(workspace)
        if recipe.stage == "function":
            function = bound_function(workspace, settings, recipe.model)
            return function is not None and not function.max_cost_usd
        tariff = settings.tariff(recipe.endpoint)
        call_usd = tariff.worst_of_size(
            recipe.model, 1, 1, recipe.reads_evidence and "web" in recipe.sources
        )
        return not call_usd and not searches_usd(workspace, settings.evidence, recipe)
    except InputError, Misconfigured:
        return False

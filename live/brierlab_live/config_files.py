"""The live package's settings files, for ``brierlab validate``, which may not import them."""

from collections.abc import Callable

from brierlab.workspace import Workspace
from brierlab_live.discovery import load_discovery
from brierlab_live.real.config import real_config_model
from brierlab_live.settings import live_settings


def config_loaders() -> dict[str, Callable[[Workspace], object]]:
    return {
        "config/real.toml": lambda workspace: workspace.config("real", real_config_model()),
        "config/live.toml": live_settings,
        "strategy/discovery.toml": load_discovery,
    }

"""Tune language-model forecasters for prediction markets, and tell skill from luck.

The API is listed in ``__init__.pyi``; each name is imported on first use, to keep start-up fast.
"""

import lazy_loader

from brierlab.core.plugins import plugin
from brierlab.core.version import __version__ as __version__

_lookup, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    return plugin("live") if name == "live" else _lookup(name)

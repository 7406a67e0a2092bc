"""The model backends, by the name that a recipe gives as its ``backend``."""

from brierlab.research.backends.base import ModelBackend
from brierlab.research.backends.headless import HeadlessBackend
from brierlab.research.backends.sdk import AnthropicBackend, LocalBackend

BACKENDS: dict[str, type[ModelBackend]] = {
    "api": AnthropicBackend,
    "headless": HeadlessBackend,
    "local": LocalBackend,
}

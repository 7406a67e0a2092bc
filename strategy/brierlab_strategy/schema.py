"""Strict parsing and content hashes, shared by genomes, config and stored records."""

import hashlib
import json
import re
from collections.abc import Collection
from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from brierlab_strategy.errors import InputError, did_you_mean


class Model(BaseModel):
    """A frozen record that refuses unknown keys and NaN."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def parse[ModelT: BaseModel](model: type[ModelT], data: Any, place: str) -> ModelT:
    """Validate ``data``, or raise one InputError that names ``place`` and the first bad field."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(str(part) for part in first["loc"])
        if first["type"] == "extra_forbidden":
            hint = did_you_mean(str(first["loc"][-1]), _keys(model))
            problem = f"unknown key; remove it or fix its spelling.{hint}"
        else:
            problem = first["msg"].removeprefix("Value error, ")
            if isinstance(first["input"], str | int | float):
                problem += f" (got {first['input']!r})"
        raise InputError(": ".join(part for part in (place, field, problem) if part)) from None


def registry[PartT: Any](*parts: PartT, taken: Collection[str] = ()) -> dict[str, PartT]:
    """Parts by name. A mistake in one stops the program as it starts, and not at a trade."""
    found: dict[str, PartT] = {}
    for part in parts:
        if part.name in (*found, *taken) or not re.fullmatch(r"[a-z][a-z0-9_-]*", part.name):
            raise TypeError(f"{part} needs a lower-case name of its own, not {part.name!r}.")
        if any(field.is_required() for field in part.settings_model.model_fields.values()):
            raise TypeError(f"{part} needs a default for each of its settings.")
        found[part.name] = part
    return found


@cache
def with_tables(base: Any, *parts: Any) -> Any:
    """The model ``base`` with a table for each part, which may be left out."""
    tables: dict[str, Any] = {
        part.name: (part.settings_model, Field(default_factory=part.settings_model))
        for part in parts
    }
    return create_model(base.__name__, __base__=base, **tables)


def _keys(model: type[BaseModel]) -> set[str]:
    schema = model.model_json_schema()
    tables = [schema, *schema.get("$defs", {}).values()]
    return {key for table in tables for key in table.get("properties", {})}


def digest(value: Any) -> str:
    """SHA-256 of a value's canonical JSON."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()

"""Strict parsing and content hashes, shared by genomes, config and stored records."""

import hashlib
import json
from functools import cache
from typing import Any, TypeVar, cast

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from brierlab_strategy.errors import InputError, did_you_mean

ModelT = TypeVar("ModelT", bound=BaseModel)


class Model(BaseModel):
    """A frozen record that refuses unknown keys and NaN."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def parse(model: type[ModelT], data: Any, place: str) -> ModelT:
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


def with_tables(base: type[ModelT], **tables: type[Model]) -> type[ModelT]:
    """``base`` with a further table, which may be left out, for each part that registers one."""
    return cast("type[ModelT]", _extended(base, tuple(tables.items())))


@cache
def _extended(base: Any, tables: tuple[tuple[str, type[Model]], ...]) -> Any:
    fields: dict[str, Any] = {name: (table, Field(default_factory=table)) for name, table in tables}
    return create_model(base.__name__, __base__=base, **fields)


def _keys(model: type[BaseModel]) -> set[str]:
    schema = model.model_json_schema()
    tables = [schema, *schema.get("$defs", {}).values()]
    return {key for table in tables for key in table.get("properties", {})}


def digest(value: Any) -> str:
    """SHA-256 of a value's canonical JSON."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()

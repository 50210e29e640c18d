"""Checks one table of a config, and words pydantic's complaint for the person who wrote it."""

from typing import Any, TypeVar

from pydantic import ValidationError

from fastdyna.errors import InputError
from fastdyna.settings import Settings

Schema = TypeVar("Schema", bound=Settings)


def validated(schema: type[Schema], values: dict[str, Any], table: str = "") -> Schema:
    """`values` as a `schema`, or an error that names the first wrong key under `table`."""
    prefix = f"{table}." if table else ""
    try:
        return schema.model_validate(values)
    except ValidationError as invalid:
        error = invalid.errors()[0]
    if not error["loc"]:
        raise InputError(f"{table or 'config'}: {error['ctx']['error']}")
    key, value = str(error["loc"][0]), error["input"]
    found = "; a list is not a single value" if isinstance(value, list) else f", not {value!r}"
    raise InputError(f"{prefix}{key} must be {_allowed(schema, key)}{found}")


def _allowed(schema: type[Settings], key: str) -> str:
    field = schema.model_json_schema()["properties"][key]
    field = field.get("anyOf", [field])[0]
    match field:
        case {"type": "integer", "ge": low, "le": high}:
            return f"a whole number from {low:_} to {high:_}"
        case {"type": "number", "ge": low, "le": high}:
            return f"a number from {low:g} to {high:g}"
        case {"type": "object"}:
            return "a table"
    return f"of type {field['type']}"

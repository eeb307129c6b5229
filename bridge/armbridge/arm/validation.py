"""TOML text to a checked Section, with errors that name the file, the key, the value and the mend."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from armbridge_urdf.errors import InputError, unknown

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

MOST_BYTES = 1_000_000

Checked = TypeVar("Checked", bound=BaseModel)


def parse_toml(text: str, source: str) -> dict[str, Any]:
    if len(text) > MOST_BYTES:
        raise InputError(f"{source}: is over the limit of {MOST_BYTES / 1e6:g} MB")
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise InputError(f"{source}: its values are nested too deeply") from error
    except ValueError as error:
        number, lines = re.search(r"at line (\d+)", str(error)), text.split("\n")
        line = lines[int(number[1]) - 1].strip()[:80] if number else ""
        hint = "; write paths with / or in single quotes" if "\\" in line else ""
        raise InputError(f"{source}: is not valid TOML: {error}{line and ': '}{line}{hint}") from error


def validate(kind: type[Checked], values: Mapping[str, Any], source: str) -> Checked:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problems = error.errors()
        # A misspelt key also makes a required one missing, and the misspelling is the cause.
        first = next((each for each in problems if each["type"] == "extra_forbidden"), problems[0])
        raise InputError(f"{source}: {_explain(kind, values, first)}") from error


def _explain(kind: type[BaseModel], values: Mapping[str, Any], problem: "ErrorDetails") -> str:
    *table, key = problem["loc"] or ("",)
    place = f" in [{'.'.join(map(str, table))}]" if table else ""
    if problem["type"] == "extra_forbidden":
        return f"{unknown('key', str(key), _keys(kind, table))}".replace("; ", f"{place}; ", 1)
    if problem["type"] == "missing" and isinstance(key, str):
        return f"the key {key!r} is missing{place}"
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    path = ".".join(_written(problem["loc"], values))
    return f"{path} = {str(problem['input'])[:60]}: {reason}" if path else reason


def _written(location: tuple[int | str, ...], values: Any) -> Iterator[str]:
    """The part of pydantic's location that is in the file, without the names of union members."""
    for step in location:
        try:
            values = values[step]
        except (KeyError, IndexError, TypeError):
            continue
        yield str(step)


def _keys(kind: type[BaseModel], table: list[int | str]) -> list[str]:
    """The keys that are allowed in `table`. Steps that name no field are entries of a dict or list."""
    entry_next = False
    for step in table:
        fields = {field.alias or name: field for name, field in kind.model_fields.items()}
        if entry_next or step not in fields:
            entry_next = False
            continue
        annotation = fields[str(step)].annotation
        entry_next = getattr(annotation, "__origin__", None) in (dict, tuple, list)
        kind = next(_sections(annotation), kind)
    return [field.alias or name for name, field in kind.model_fields.items()]


def _sections(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections(argument)

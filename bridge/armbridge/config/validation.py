"""TOML text to a checked Section, with errors that name the file, the key, the value and the mend."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from armbridge_urdf.errors import InputError, suggestion, unknown

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

MOST_BYTES = 1_000_000
MOST_KEY_PARTS = 32

# The time to parse a dotted key grows as the square of its parts.
_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_DEEP_KEY = re.compile(rf"(?:^|[{{,\[])[ \t]*+(?:{_PART}[ \t]*+\.[ \t]*+){{{MOST_KEY_PARTS}}}", re.MULTILINE)

# What a word processor, a web page or Windows leaves in a line that TOML then refuses.
_TYPED = {
    "\u00a0\u202f\u3000": "type its no-break spaces again as plain ones",
    "\u2018\u2019\u201c\u201d\u201e": "use straight quotes",
    "`": "delete this line of Markdown",
    "\\": "write paths with / or in single quotes",
}
_FORMS = {
    **dict.fromkeys(("float_type", "float_parsing"), "a number"),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "a whole number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "true or false"),
    **dict.fromkeys(("dict_type", "model_type"), "a table"),
    "string_type": "text in quotes",
    "tuple_type": "a list in [ ]",
}

Checked = TypeVar("Checked", bound=BaseModel)


def parse_toml(text: str, source: str) -> dict[str, Any]:
    if len(text) > MOST_BYTES:
        raise InputError(f"{source}: is over the limit of {MOST_BYTES / 1e6:g} MB")
    if deep := _DEEP_KEY.search(text):
        row = text.count("\n", 0, deep.end()) + 1
        raise InputError(f"{source}: line {row}: a dotted key has over {MOST_KEY_PARTS} parts; shorten it")
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise InputError(f"{source}: its values are nested too deeply") from error
    except ValueError as error:
        number, lines = re.search(r"at line (\d+)", str(error)), text.split("\n")
        line = lines[int(number[1]) - 1].strip(" \t")[:80] if number else ""
        hint = next((f"; {advice}" for marks, advice in _TYPED.items() if set(marks) & set(line)), "")
        raise InputError(f"{source}: is not valid TOML: {error}{line and ': '}{line}{hint}") from error


def validate(kind: type[Checked], values: Mapping[str, Any], source: str) -> Checked:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{source}: {_explain(kind, values, error.errors())}") from error


def _explain(kind: type[BaseModel], values: Mapping[str, Any], problems: list["ErrorDetails"]) -> str:
    # A misspelt key also makes a required one missing, and the misspelling is the cause.
    first = next((each for each in problems if each["type"] == "extra_forbidden"), problems[0])
    *table, key = first["loc"] or ("",)
    place = f" in [{_dotted(table)}]" if table else ""
    if first["type"] == "extra_forbidden":
        if table and key in _keys(kind, []) and not suggestion(str(key), _keys(kind, table)):
            return f"the key {key!r} does not belong{place}; move it above the first [table]"
        return unknown("key", str(key), _keys(kind, table)).replace("; ", f"{place}; ", 1)
    if first["type"] == "missing" and isinstance(key, str):
        return f"the key {key!r} is missing{place}; add it"
    # Where a value may take several forms, each has its own complaint. The one that got furthest counts.
    found = [(*_written(each["loc"], values), each) for each in problems]
    found = [each for each in found if each[0][: len(found[0][0])] == found[0][0]]
    steps, value, _ = max(found, key=lambda each: len(each[0]))
    reason = _reason(value, [problem for where, _, problem in found if where == steps])
    return f"{_dotted(steps)} = {str(value)[:60]}: {reason}" if steps else reason


def _reason(value: Any, problems: list["ErrorDetails"]) -> str:
    """What is wrong with one value, in TOML's words and not Python's."""
    if not (others := [each for each in problems if each["type"] not in _FORMS]):
        return f"it should be {' or '.join(dict.fromkeys(_FORMS[each['type']] for each in problems))}"
    problem, context = others[0], others[0].get("ctx", {})
    if problem["type"] == "missing":
        return f"it should have {len(value) + len(others)} values"
    if problem["type"] == "too_long":
        return f"it should have no more than {context['max_length']} values"
    if problem["type"] == "too_short":
        return "it should not be empty"
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    meant = suggestion(str(value), re.findall(r"'([^']*)'", context.get("expected", "")))
    return f"{reason}; {meant}" if meant else reason


def _written(location: tuple[int | str, ...], values: Any) -> tuple[list[int | str], Any]:
    """The part of pydantic's location that is in the file, without names of union members, and its value."""
    steps = []
    for step in location:
        with suppress(KeyError, IndexError, TypeError):
            values = values[step]
            steps.append(step)
    return steps, values


def _dotted(steps: list[int | str]) -> str:
    """Entries of a list count from 1."""
    return "".join(f" (number {step + 1})" if isinstance(step, int) else f".{step}" for step in steps)[1:]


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

"""XML to a tree, with no entities, no other file read and a bound on depth."""

from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from armbridge_urdf.errors import InputError

MOST_DEPTH = 64


def parse_xml(text: str, source: str) -> Element:
    """The root element. Prefixes stay part of names, since many URDFs never declare theirs."""
    body = text.lstrip()
    skipped_lines = text[: len(text) - len(body)].count("\n")
    builder, parser, depth = TreeBuilder(), expat.ParserCreate(), 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        depth += 1
        if depth > MOST_DEPTH:
            raise InputError(f"{source}: elements are nested deeper than the limit of {MOST_DEPTH}")
        builder.start(tag, attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    def refuse_entity(name: str, *_: object) -> None:
        raise InputError(f"{source}: declares the XML entity {name!r}; entities are refused, so write it out")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.EntityDeclHandler = refuse_entity
    if not body:
        raise InputError(f"{source}: is empty; expected a URDF")
    try:
        parser.Parse(body, True)
    except expat.ExpatError as error:
        where = f"line {error.lineno + skipped_lines}, column {error.offset + 1}"
        raise InputError(f"{source}: is not valid XML at {where}: {expat.ErrorString(error.code)}") from error
    return builder.close()

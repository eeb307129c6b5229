"""Changes values in a URDF's text and leaves every other byte alone, comments and layout included."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote
from xml.parsers import expat
from xml.sax.saxutils import quoteattr

from armbridge_urdf.description import Inertial
from armbridge_urdf.meshes import leads_elsewhere

_TAG = re.compile(rb"""<(?:[^>"']|"[^"]*"|'[^']*')*>""")
_FILENAME = re.compile(rb"""(?<=\s)filename\s*=\s*(?:"[^"]*"|'[^']*')""")
_ENCODING = re.compile(r"""\A(<\?xml[^>]*?encoding\s*=\s*["'])(?!utf-8["'])[^"']*""", re.IGNORECASE)


@dataclass
class _Element:
    """Byte offsets: where it starts, where its opening tag ends, and where it ends."""

    tag: str
    attributes: dict[str, str]
    start: int
    opened: int
    end: int = 0
    children: list["_Element"] = field(default_factory=list)

    @property
    def filename(self) -> str:
        """Of a mesh or a texture."""
        is_asset = self.tag.rpartition(":")[2] in ("mesh", "texture")
        return self.attributes.get("filename", "").strip() if is_asset else ""

    def child(self, tag: str) -> "_Element | None":
        return next((each for each in self.children if each.tag == tag), None)


def edited_urdf(xml: str, inertials: Mapping[str, Inertial], meshes: Mapping[str, str]) -> str:
    """`xml` with new inertials by link name, and mesh filenames replaced. It is to be saved as UTF-8."""
    data = _as_utf8(xml)
    elements, edits = _elements(data), []
    for link in elements[0].children:
        if link.tag == "link" and (inertial := inertials.get(link.attributes.get("name", ""))):
            edits += _inertial_edits(data, link, inertial)
    for mesh in elements:
        if name := meshes.get(mesh.filename):
            found = _FILENAME.search(data, mesh.start, mesh.opened)
            edits += [(*found.span(), f"filename={quoteattr(name)}")] if found else []
    for start, end, text in sorted(edits, reverse=True):
        data = data[:start] + text.encode() + data[end:]
    return data.decode()


def without_places(xml: str) -> str:
    """`xml` with each mesh or texture whose path leads elsewhere on a machine named by its file alone."""
    names = {element.filename for element in _elements(_as_utf8(xml)) if element.filename}
    bare = {
        name: re.split(r"[/\\:~]", unquote(name))[-1] or "mesh" for name in names if leads_elsewhere(name)
    }
    return edited_urdf(xml, {}, bare)


def _as_utf8(xml: str) -> bytes:
    return _ENCODING.sub(r"\1UTF-8", xml.lstrip()).encode()


def _elements(data: bytes) -> list[_Element]:
    """In the file's order, so the root is first."""
    parser = expat.ParserCreate()
    found: list[_Element] = []
    open_: list[_Element] = []

    def tag_end() -> int:
        tag = _TAG.match(data, parser.CurrentByteIndex)
        return tag.end() if tag else parser.CurrentByteIndex

    def start(tag: str, attributes: dict[str, str]) -> None:
        found.append(_Element(tag, attributes, parser.CurrentByteIndex, tag_end()))
        if open_:
            open_[-1].children.append(found[-1])
        open_.append(found[-1])

    def end(tag: str) -> None:
        element = open_.pop()
        element.end = element.opened if data[: element.opened].endswith(b"/>") else tag_end()

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.Parse(data, True)
    return found


def _inertial_edits(data: bytes, link: _Element, inertial: Inertial) -> list[tuple[int, int, str]]:
    moments = {f"i{'xyz'[i]}{'xyz'[j]}": inertial.inertia[i, j] for i in range(3) for j in range(i, 3)}
    tags = {
        "origin": f'<origin xyz="{" ".join(f"{x:.9g}" for x in inertial.com)}" rpy="0 0 0"/>',
        "mass": f'<mass value="{inertial.mass:.9g}"' + ' estimated="true"' * inertial.estimated + "/>",
        "inertia": "<inertia " + " ".join(f'{name}="{x:.9g}"' for name, x in moments.items()) + "/>",
    }
    if (old := link.child("inertial")) is None:
        inside = "".join(f"{_line_of(data, link)}    {tag}" for tag in tags.values())
        return [_inserted(data, link, [f"<inertial>{inside}{_line_of(data, link)}  </inertial>"])]
    edits = [(child.start, child.end, text) for tag, text in tags.items() if (child := old.child(tag))]
    if missing := [text for tag, text in tags.items() if not old.child(tag)]:
        edits.append(_inserted(data, old, missing))
    return edits


def _inserted(data: bytes, parent: _Element, children: list[str]) -> tuple[int, int, str]:
    text = "".join(f"{_line_of(data, parent)}  {child}" for child in children)
    if parent.end == parent.opened:
        return parent.end - 2, parent.end, f">{text}{_line_of(data, parent)}</{parent.tag}>"
    return parent.opened, parent.opened, text


def _line_of(data: bytes, element: _Element) -> str:
    """A new line, indented as the element's is."""
    line = data[data.rfind(b"\n", 0, element.start) + 1 : element.start]
    return "\n" + line[: len(line) - len(line.lstrip())].decode()

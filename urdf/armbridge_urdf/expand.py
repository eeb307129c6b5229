"""Runs a xacro to get its URDF. A xacro is a program: it can read other files and evaluate Python."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from xml.dom import minidom

from armbridge_urdf.description import Description, Flaw
from armbridge_urdf.errors import InputError, some_of, unknown
from armbridge_urdf.meshes import in_packages, package_folders
from armbridge_urdf.parse import MOST_BYTES, parse_urdf
from armbridge_urdf.safe_xml import parse_xml
from armbridge_urdf.text import read_text


class _Arguments(dict[str, str]):
    """Remembers the names that the xacro declares or uses, and those that it used `empty`, the last first."""

    def __init__(self, given: Mapping[str, str]) -> None:
        super().__init__(given)
        self.asked: dict[str, None] = {}
        self.empty: dict[str, None] = {}

    def __contains__(self, name: object) -> bool:
        self.asked[str(name)] = None
        return super().__contains__(name)

    def __getitem__(self, name: str) -> str:
        self.asked[name] = None
        if not str(value := super().__getitem__(name)).strip():
            self.empty = {name: None, **self.empty}
        return value


def expand_xacro(
    text: str, path: Path, packages: Mapping[str, Path], arguments: Mapping[str, str]
) -> Description:
    """The robot that the xacro `text`, read from `path`, expands to, with a flaw for each unused argument."""
    from unittest import mock

    import xacro
    from xacro import substitution_args

    macros = [macro.get("name", "") for macro in parse_xml(text, str(path)).iter("xacro:macro")]

    def find(package: str) -> str:
        for folder in package_folders(package, path.parent, packages):
            if folder.is_dir():
                return str(folder)
        # Harmless in a mesh's name, and an include that fails on it shows which package is missing.
        return f"package://{package}"

    def parse(_: None, included: str) -> minidom.Document:
        included = str(
            next(filter(Path.exists, [Path(included), *in_packages(included, packages)]), included)
        )
        if not Path(included).exists():  # the form of error that lets an optional include pass
            xacro.filestack.pop()
            mend = "" if given.empty else "; correct the include"
            raise xacro.XacroException(exc=FileNotFoundError(f"there is no {included}{mend}"))
        return minidom.parseString(read_text(Path(included), most_bytes=MOST_BYTES).lstrip())

    given = _Arguments(arguments)
    # The library has no hook for $(find), and its own needs ROS. It reads includes in the locale's encoding.
    with mock.patch.object(substitution_args, "_eval_find", find), mock.patch.object(xacro, "parse", parse):
        try:
            document = minidom.parseString(text.lstrip())
            xacro.init_stacks(str(path))
            xacro.process_doc(document, mappings=given, verbosity=0)
        except Exception as error:  # whatever the file's own Python raised
            raise InputError(f"{xacro.filestack[-1]}: {_explain(error, list(given.empty))}") from error
    if macros and not document.getElementsByTagName("link"):
        raise InputError(
            f"{path}: the xacro only defines the macro {macros[0]!r} and never calls it.\n"
            "Open the xacro that includes this one and calls the macro."
        )
    try:
        description = parse_urdf(document.toxml(), source=str(path))
    except InputError as error:
        raise InputError(f"{error}{_if_empty(list(given.empty))}") from None
    if given.empty and not description.moving:  # an object in a scene has no joints, so this is no error yet
        hint = Flaw(
            "note", "empty_argument", path.name, "has no joint that moves", _if_empty([*given.empty]).strip()
        )
        description = replace(description, flaws=(hint, *description.flaws))
    mend = "Correct or remove it under [xacro] in the arm file."
    flaws = [
        Flaw("warning", "misspelt", path.name, f"ignores the {unknown('argument', name, given.asked)}", mend)
        for name in arguments
        if name not in given.asked
    ]
    return replace(description, flaws=(*flaws, *description.flaws))


def _explain(error: Exception, empty: Sequence[str]) -> str:
    reason = " ".join(str(error).split())
    if lost := re.search(r"package://([^/]+)/([^\s';]+)", reason):
        return (
            f"needs {lost[2]} from the package {lost[1]!r}, which was not found.\n"
            f'Give its folder in an arm file: packages.{lost[1]} = "FOLDER"{_if_empty(empty)}'
        )
    if unset := re.search(r"Undefined substitution argument (\S+)", reason):
        return f"needs the argument {unset[1]!r}.\nGive it {_where(unset[1])}"
    return f"the xacro cannot be expanded: {reason}{_if_empty(empty)}"


def _if_empty(empty: Sequence[str]) -> str:
    if not empty:
        return ""
    others = f", as {'are' if len(empty) > 2 else 'is'} {some_of(empty[1:])}" if empty[1:] else ""
    return f"\nThe argument {empty[0]!r} is empty{others}. If it needs a value, give it {_where(empty[0])}"


def _where(name: str) -> str:
    return f'under [xacro] in an arm file, as {name} = "VALUE", or to `init` as --xacro {name}=VALUE'

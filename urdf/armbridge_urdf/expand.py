"""Runs a xacro to get its URDF. A xacro is a program: it can read other files and evaluate Python."""

import re
from collections.abc import Mapping
from pathlib import Path
from xml.dom import minidom

from armbridge_urdf.description import Flaw
from armbridge_urdf.errors import InputError, unknown
from armbridge_urdf.meshes import package_folders
from armbridge_urdf.parse import MOST_BYTES
from armbridge_urdf.safe_xml import parse_xml
from armbridge_urdf.text import read_text


class _Arguments(dict[str, str]):
    """Remembers the names that the xacro declares or uses."""

    def __init__(self, given: Mapping[str, str]) -> None:
        super().__init__(given)
        self.asked: dict[str, None] = {}

    def __contains__(self, name: object) -> bool:
        self.asked[str(name)] = None
        return super().__contains__(name)

    def __getitem__(self, name: str) -> str:
        self.asked[name] = None
        return super().__getitem__(name)


def expand_xacro(
    text: str, path: Path, packages: Mapping[str, Path], arguments: Mapping[str, str]
) -> tuple[str, list[Flaw]]:
    """The URDF that the xacro `text`, read from `path`, expands to, and a flaw for each unused argument."""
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
        if not Path(included).exists():  # the form of error that lets an optional include pass
            xacro.filestack.pop()
            raise xacro.XacroException(exc=FileNotFoundError(f"there is no {included}; correct the include"))
        return minidom.parseString(read_text(Path(included), most_bytes=MOST_BYTES).lstrip())

    given = _Arguments(arguments)
    # The library has no hook for $(find), and its own needs ROS. It reads includes in the locale's encoding.
    with mock.patch.object(substitution_args, "_eval_find", find), mock.patch.object(xacro, "parse", parse):
        try:
            document = minidom.parseString(text.lstrip())
            xacro.init_stacks(str(path))
            xacro.process_doc(document, mappings=given, verbosity=0)
        except Exception as error:  # whatever the file's own Python raised
            raise InputError(f"{xacro.filestack[-1]}: {_explain(error)}") from error
    if macros and not document.getElementsByTagName("link"):
        raise InputError(
            f"{path}: the xacro only defines the macro {macros[0]!r} and never calls it.\n"
            "Open the xacro that includes this one and calls the macro."
        )
    mend = "Correct or remove it under [xacro] in the arm file."
    return document.toxml(), [
        Flaw("warning", "misspelt", path.name, f"ignores the {unknown('argument', name, given.asked)}", mend)
        for name in arguments
        if name not in given.asked
    ]


def _explain(error: Exception) -> str:
    reason = " ".join(str(error).split())
    if lost := re.search(r"package://([^/]+)/([^\s';]+)", reason):
        return (
            f"needs {lost[2]} from the package {lost[1]!r}, which was not found.\n"
            f'Give its folder in an arm file: packages.{lost[1]} = "FOLDER"'
        )
    if unset := re.search(r"Undefined substitution argument (\S+)", reason):
        return f'needs the argument {unset[1]!r}.\nGive it in an arm file: xacro.{unset[1]} = "VALUE"'
    return f"the xacro cannot be expanded: {reason}"

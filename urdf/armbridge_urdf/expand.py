"""Runs a xacro to get its URDF. A xacro is a program: it can read other files and evaluate Python."""

from collections.abc import Mapping
from pathlib import Path
from xml.dom import minidom

from armbridge_urdf.errors import InputError
from armbridge_urdf.meshes import package_folders
from armbridge_urdf.safe_xml import parse_xml


def expand_xacro(text: str, path: Path, packages: Mapping[str, Path], arguments: Mapping[str, str]) -> str:
    """The URDF that the xacro `text`, read from `path`, expands to."""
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

    # The library has no hook for $(find), and its own needs ROS.
    with mock.patch.object(substitution_args, "_eval_find", find):
        try:
            document = minidom.parseString(text.lstrip())
            xacro.init_stacks(str(path))
            xacro.process_doc(document, mappings=dict(arguments), verbosity=0)
        except Exception as error:  # whatever the file's own Python raised
            reason = " ".join(str(error).split())
            hint = (
                "Name that package's folder under [packages] in an arm file."
                if "package://" in reason
                else "Arguments go under [xacro] in an arm file."
            )
            raise InputError(f"{path}: the xacro cannot be expanded: {reason}\n{hint}") from error
    if macros and not document.getElementsByTagName("link"):
        raise InputError(
            f"{path}: the xacro only defines the macro {macros[0]!r} and never calls it.\n"
            "Open the xacro that includes this one and calls the macro."
        )
    return document.toxml()

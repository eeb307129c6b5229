"""Opens an arm from a built-in name, a description, an arm file or a log's own copy."""

from os import PathLike
from pathlib import Path, PureWindowsPath
from typing import Any

from armbridge.config.arm import Arm
from armbridge.config.portable import portable
from armbridge.config.schema import FORMAT, ArmFile
from armbridge.config.validation import MOST_BYTES, parse_toml, validate
from armbridge_controllers.dynamics.model import Model
from armbridge_urdf.description import Description
from armbridge_urdf.errors import InputError, unknown
from armbridge_urdf.parse import parse_urdf
from armbridge_urdf.read import built_in_arms, read_description
from armbridge_urdf.rewrite import without_places
from armbridge_urdf.text import read_text

ARM_SUFFIXES = (".toml", ".urdf", ".xacro", ".xml")


def load_model(arm: str | Path) -> Model:
    """The dynamic model of a built-in arm, a `.urdf` or `.xacro` file, or a `.toml` arm file."""
    return load_arm(arm).model


def load_arm(arm: str | Path | Arm) -> Arm:
    if isinstance(arm, Arm):
        return arm
    if not isinstance(arm, str | PathLike):
        raise InputError(f"an arm is given by its name or the path of its file, not as {arm!r}")
    path = built_in_arms().get(str(arm)) or Path(arm).expanduser()
    suffix = path.suffix.lower()
    if suffix == ".toml":
        return arm_from_text(read_text(path, most_bytes=MOST_BYTES), path)
    if suffix in ARM_SUFFIXES:
        name = path.stem.removesuffix(".urdf")
        return Arm(name, ArmFile(urdf=path.name), read_description(path), urdf_path=path.absolute())
    if suffix or path.exists():
        raise InputError(
            f"{path}: an arm is a .urdf, .xacro or .toml file, or one of {', '.join(built_in_arms())}"
        )
    raise InputError(
        f"{unknown('arm', str(arm), built_in_arms())} (a .urdf, .xacro or .toml file will do too)"
    )


def arm_from_text(text: str, path: Path) -> Arm:
    """The arm in an arm file that is, or will be, at `path`."""
    file = _checked(parse_toml(text, str(path)), str(path))
    arguments = {
        key: str(value).lower() if isinstance(value, bool) else str(value)
        for key, value in file.xacro.items()
    }
    packages = {name: beside(path, folder) for name, folder in file.packages.items()}

    def described(key: str, written: str) -> Description:
        if not (urdf := beside(path, written)).exists():
            raise InputError(f"{path}: {key} = {written!r}, but there is no {urdf}; correct the path")
        return read_description(urdf, packages=packages, xacro_args=arguments)

    twin = None if file.emulator.urdf is None else described("emulator.urdf", file.emulator.urdf)
    return Arm(path.stem, file, described("urdf", file.urdf), path, beside(path, file.urdf), twin)


def arm_from_snapshot(urdf_xml: str, arm_toml: str) -> Arm:
    """The arm that `Arm.snapshot` wrote. No file is opened, whatever the text names, so it has no meshes."""
    file = _checked(portable(parse_toml(arm_toml, "the log's arm file")), "the log's arm file")
    # Parsing comes first, since it is what refuses entities and oversized text.
    description = parse_urdf(urdf_xml, source="the log's URDF")
    if (placeless := without_places(description.xml)) != description.xml:
        description = parse_urdf(placeless)
    name = PureWindowsPath(file.urdf).stem
    return Arm(name, file.model_copy(update={"urdf": f"{name}.urdf"}), description)


def beside(arm_file: Path, written: str) -> Path:
    """The file that an arm file means by the path `written`."""
    path = Path(written.replace("\\", "/"))
    return arm_file.absolute().parent / (path.expanduser() if path.parts[:1] == ("~",) else path)


def _checked(values: dict[str, Any], source: str) -> ArmFile:
    if values.get("format", FORMAT) != FORMAT:
        raise InputError(
            f"{source}: format = {values['format']!r}, but this armbridge reads {FORMAT}; upgrade it"
        )
    return validate(ArmFile, values, source)

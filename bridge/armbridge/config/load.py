"""Opens an arm from a built-in name, a description, an arm file or a log's own copy."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.portable import portable
from armbridge.config.schema import FORMAT, ArmFile
from armbridge.config.validation import MOST_BYTES, parse_toml, validate
from armbridge_controllers.dynamics.model import Model
from armbridge_urdf.description import Description
from armbridge_urdf.errors import InputError, unknown
from armbridge_urdf.estimate import with_estimates, without_estimates
from armbridge_urdf.parse import parse_urdf
from armbridge_urdf.read import BUILT_IN_FOLDER, built_in_arms, read_description
from armbridge_urdf.rewrite import without_places
from armbridge_urdf.text import read_text

ARM_SUFFIXES = (".toml", ".urdf", ".xacro", ".xml")
# One joint each, for a competition robot that has no description.
MECHANISMS = ("frc-elevator", "frc-arm", "frc-turret")
DESCRIBING = ("urdf", "packages", "xacro", "total_mass", "density", "links")
# How an arm file names a built-in description, wherever armbridge is installed.
BUILT_IN = "package://armbridge/"


def load_model(arm: str | Path | Arm) -> Model:
    """The dynamic model of a built-in arm, a `.urdf` or `.xacro` file, or a `.toml` arm file."""
    return load_arm(arm).model


def load_arm(arm: str | Path | Arm, /, **changes: Any) -> Arm:
    """An arm, with these keys of its arm file changed in memory. It is taken wherever an arm's name is.

    Tables are dicts, and are merged with the file's: `load_arm("bench4", plant={"payload": {"mass": 0.5}})`.
    A path among the changes starts from the working directory.
    """
    loaded = _opened(arm)
    if not changes:
        return loaded
    if fixed := sorted({"urdf", "packages", "xacro"} & changes.keys()):
        raise InputError(f"load_arm cannot change {fixed[0]}; give it that description, or an arm file")
    changed = loaded.changed(**_plain(changes))
    if {"total_mass", "density", "links"} & changes.keys():
        source = changed.source
        if {"total_mass", "density"} & changes.keys():
            source = without_estimates(source)
            unset = dict.fromkeys({"total_mass", "density"} - changes.keys())
            changed = replace(changed, file=changed.file.model_copy(update=unset))
        changed = replace(changed, source=_weighed(source, changed.file, changed.label))
    before, after = _object_paths(loaded.file), _object_paths(changed.file)
    sources = {name: source for name, source in loaded.object_sources.items() if name in after}
    sources |= {name: read_description(path) for name, path in after.items() if path != before.get(name)}
    twin = changed.twin_source
    if (path := changed.file.emulator.urdf) != loaded.file.emulator.urdf:
        twin = None if path is None else read_description(path)
    return replace(changed, twin_source=twin, object_sources=sources)


def _plain(value: Any) -> Any:
    """As TOML would give it."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return str(value) if isinstance(value, PathLike) else value


def _object_paths(file: ArmFile) -> dict[str, str]:
    return {name: each.urdf for name, each in (file.scene.objects if file.scene else {}).items() if each.urdf}


def _path_of(arm: str | PathLike[str]) -> Path:
    mechanism = BUILT_IN_FOLDER / f"{arm}.urdf" if arm in MECHANISMS else None
    return built_in_arms().get(str(arm)) or mechanism or Path(arm).expanduser()


def _opened(arm: str | Path | Arm) -> Arm:
    if isinstance(arm, Arm):
        return arm
    if not isinstance(arm, str | PathLike):
        raise InputError(f"an arm is given by its name or the path of its file, not as {arm!r}")
    path = _path_of(arm)
    suffix = path.suffix.lower()
    if suffix == ".toml":
        return arm_from_text(read_text(path, most_bytes=MOST_BYTES), path)
    if suffix in ARM_SUFFIXES:
        name = path.stem.removesuffix(".urdf")
        return Arm(name, ArmFile(urdf=path.name), _jointed(read_description(path)), urdf_path=path.absolute())
    if suffix or path.exists():
        raise InputError(
            f"{path}: an arm is a .urdf, .xacro or .toml file, or one of {', '.join(built_in_arms())}"
        )
    raise InputError(
        f"{unknown('arm', str(arm), [*built_in_arms(), *MECHANISMS])} "
        "(a .urdf, .xacro or .toml file will do too)"
    )


def arm_from_text(text: str, path: Path) -> Arm:
    """The arm in an arm file that is, or will be, at `path`."""
    return _arm_of(_checked(parse_toml(text, str(path)), str(path)), path)


def description_only(arm: str, **keys: Any) -> Arm:
    """An arm with none of its file's keys but those that its description is read by, and these on top."""
    path = _path_of(arm)
    if path.suffix.lower() == ".toml":
        values = parse_toml(read_text(path, most_bytes=MOST_BYTES), str(path))
        values = _checked(values, str(path)).model_dump(include=set(DESCRIBING), exclude_unset=True)
    elif path.suffix.lower() in ARM_SUFFIXES and path.exists():
        values = {"urdf": path.name}
    else:
        return load_arm(arm)
    keys = {key: value for key, value in keys.items() if value is not None}
    if {"total_mass", "density"} & keys.keys():
        values = {key: value for key, value in values.items() if key not in ("total_mass", "density")}
    keys["xacro"] = values.get("xacro", {}) | keys.get("xacro", {})
    return _arm_of(validate(ArmFile, values | keys, str(path)), path)


def _arm_of(file: ArmFile, path: Path) -> Arm:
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
    source = _weighed(_jointed(described("urdf", file.urdf)), file, str(path))
    twin = twin and _weighed(twin, file, str(path))
    objects = {name: described(f"scene.objects.{name}.urdf", at) for name, at in _object_paths(file).items()}
    return Arm(path.stem, file, source, path, beside(path, file.urdf), twin, objects)


def _weighed(description: Description, file: ArmFile, label: str) -> Description:
    if file.total_mass and file.density:
        raise InputError(f"{label}: has both total_mass and density; keep the one that you know better")
    masses = {name: link.mass for name, link in file.links.items()}
    try:
        return with_estimates(description, total_mass=file.total_mass, density=file.density, masses=masses)
    except InputError as error:
        raise InputError(f"{label}: {error}") from None


def _jointed(description: Description) -> Description:
    for flaw in description.flaws:
        if flaw.code == "empty_argument":
            raise InputError(f"{flaw.subject}: {flaw.problem}.\n{flaw.mend}")
    return description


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
    is_lost = path.parent.parts[-2:] == BUILT_IN_FOLDER.parts[-2:] and not (arm_file.parent / path).exists()
    if written.startswith(BUILT_IN) or is_lost:  # the latter names an installation that has gone
        return BUILT_IN_FOLDER / path.name
    return arm_file.absolute().parent / (path.expanduser() if path.parts[:1] == ("~",) else path)


def _checked(values: dict[str, Any], source: str) -> ArmFile:
    written = validate(ArmFile, {"urdf": "", "format": values.get("format", FORMAT)}, source).format
    if written != FORMAT:
        mend = "upgrade it" if written > FORMAT else "there was no such format, so correct it"
        raise InputError(f"{source}: format = {written}, but this armbridge reads {FORMAT}; {mend}")
    return validate(ArmFile, values, source)

"""An arm file without the keys that name places on one machine, which do not travel in a log."""

from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any


def portable(values: Mapping[str, Any]) -> dict[str, Any]:
    """`values` are those of an arm file, which need not have been checked."""
    kept = {key: value for key, value in values.items() if key not in ("packages", "xacro")}
    places = (("emulator", "urdf"), ("import", "effort_file"), ("import", "calibration"), ("bus", "port"))
    for table, key in places:
        if table in kept:
            kept[table] = _without(kept[table], key)
    if isinstance(buses := kept.get("buses"), Mapping):
        kept["buses"] = {name: _without(keys, "port") for name, keys in buses.items()}
    if isinstance(scene := kept.get("scene"), Mapping) and isinstance(scene.get("objects"), Mapping):
        kept["scene"] = {**scene, "objects": {name: _bare(keys) for name, keys in scene["objects"].items()}}
    return kept


def _without(keys: Any, key: str) -> Any:
    """A device's name is worth keeping, but pyserial's URLs reach the network and write files."""
    if not isinstance(keys, Mapping) or (key == "port" and "://" not in str(keys.get(key))):
        return keys
    return {name: value for name, value in keys.items() if name != key}


def _bare(keys: Any) -> Any:
    """An object's table, with its URDF named by the file alone."""
    if isinstance(keys, Mapping) and isinstance(keys.get("urdf"), str):
        return {**keys, "urdf": PureWindowsPath(keys["urdf"]).name}
    return keys

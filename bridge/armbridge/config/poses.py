"""Poses as users write them: values in joint order or by joint name, SI unless suffixed."""

from collections.abc import Collection, Iterable, Mapping
from math import isfinite

import numpy as np

from armbridge.config.quantities import SUFFIXES, quantity
from armbridge_controllers.arrays import Array
from armbridge_urdf.description import Description, Joint
from armbridge_urdf.errors import InputError

PoseLike = str | Iterable[float | str] | Mapping[str, float | str]
HERE = "here"


def split_base(written: PoseLike, names: Collection[str]) -> tuple[str | None, PoseLike]:
    """The name that a pose begins with, if any, and the rest: "reach,elbow=1" gives "reach" and "elbow=1"."""
    if not isinstance(written, str):
        return None, written
    if written in names:
        return written, {}
    first, comma, rest = (part.strip() for part in written.partition(","))
    if "=" in first or not (first in names or first[:1].isalpha()) or (comma and "=" not in rest):
        return None, written
    return first, rest or {}


def joint_value(written: float | str, joint: Joint) -> float:
    """A position of `joint` in SI units."""
    if (value := quantity(written, joint.unit)) is None:
        suffixes = ", ".join(SUFFIXES[joint.unit])
        raise InputError(
            f"{joint.name} cannot be {str(written)!r}; give a number, in {joint.unit} or with {suffixes}"
        )
    return value


def parse_pose(written: PoseLike, description: Description, rest: Array) -> Array:
    """The pose (n,). Where joints are given by name, the others stay as in `rest`."""
    joints, names = description.independent, description.joint_names
    is_numbers = isinstance(written, np.ndarray) and written.dtype.kind == "f"
    if is_numbers or (isinstance(written, list | tuple) and all(isinstance(x, float) for x in written)):
        pose = np.array(written, dtype=float)
        if pose.shape == rest.shape and all(map(isfinite, pose.tolist())):
            return pose
        if pose.ndim > 1:
            raise InputError(
                f"a pose needs {len(joints)} values in a row, but this has the shape {pose.shape}"
            )
    if isinstance(written, str):
        words = written.strip("[]() ").split(",")
        pairs = [word.rpartition("=") for word in words]
        written = {name.strip(): value for name, _, value in pairs} if "=" in written else words
    if isinstance(written, Mapping):
        pose = rest.copy()
        description.refuse_undriven(written)
        for name, value in written.items():
            pose[names.index(name)] = joint_value(value, joints[names.index(name)])
        return pose
    values = list(written) if np.iterable(written) else [written]
    if len(values) != len(joints):
        raise InputError(
            f"a pose needs {len(joints)} values ({', '.join(names)}), but {len(values)} were given"
        )
    return np.array([joint_value(value, joint) for value, joint in zip(values, joints, strict=True)])

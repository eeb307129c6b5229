"""An arm with several buses, as one arm for each bus, and the ports that they are on."""

from dataclasses import dataclass, replace

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.joint_section import JointSection
from armbridge.config.schema import StopSection
from armbridge_controllers.arrays import Indices
from armbridge_urdf.errors import InputError, refuse_unknown


@dataclass(frozen=True, eq=False)
class Branch:
    """What one bus drives: the whole arm's `joints`, as an `arm` whose other joints are locked at home."""

    name: str
    joints: Indices
    arm: Arm


def branches(arm: Arm) -> list[Branch]:
    """In joint order. The one that `[bus]` drives is named "bus"."""
    if not arm.file.buses:
        return [Branch("bus", np.arange(len(arm.joints)), arm)]
    on = [joint.bus for joint in arm.joints]
    return [_branch(arm, name, np.flatnonzero([each == name for each in on])) for name in dict.fromkeys(on)]


def ports_of(arm: Arm, parts: list[Branch], given: str | None) -> list[str]:
    """A port for each branch: the file's, unless `given`, which for several is `NAME=PORT,NAME=PORT`."""
    ports = {part.name: part.arm.file.bus.port for part in parts}
    form = ",".join(f"{name}=PORT" for name in ports)
    if given and len(parts) == 1 and not given.startswith(f"{parts[0].name}="):
        return [given]
    for item in given.split(",") if given else ():
        name, equals, port = item.strip().partition("=")
        if not equals:
            raise InputError(f"{arm.label} has {len(parts)} buses, so give their ports as {form}")
        refuse_unknown("bus", [name], ports, "port")
        ports[name] = port
    owners: dict[str, str] = {}
    for name, found in ports.items():
        if not found:
            how = f"--port {form}, or set buses.{name}.port" if arm.file.buses else "--port, or set bus.port"
            raise InputError(f"{arm.label}: no port; give {how} (`armbridge scan` lists them)")
        if (owner := owners.setdefault(found, name)) != name:
            raise InputError(
                f"{arm.label}: the buses {owner} and {name} are both on {found}; ports must differ"
            )
    return list(owners)


def _branch(arm: Arm, name: str | None, indices: Indices) -> Branch:
    joints = {key: JointSection(locked=float(q)) for key, q in zip(arm.joint_names, arm.home, strict=True)}
    for key, joint in arm.file.joints.items():
        if joint.locked is not None:
            joints[key] = joint if joint.bus == name else JointSection(locked=joint.locked)
        elif joint.mimic:
            joints[key] = joint
    for j in indices:  # a limit that the file leaves out follows from the whole arm
        limits = {key: float(getattr(arm.limits, key)[j]) for key in ("effort", "velocity")}
        joints[arm.joint_names[j]] = arm.joints[j].model_copy(update=limits)
    keys = {
        "tool": arm.model.tool,
        "bus": arm.buses[indices[0]],
        "buses": {},
        "joints": {key: joint.model_copy(update={"bus": None}) for key, joint in joints.items()},
        "poses": {},
        "stop": StopSection(),
        "kick": None,
        "scene": None,
    }
    return Branch(name or "bus", indices, replace(arm, file=arm.file.model_copy(update=keys)))

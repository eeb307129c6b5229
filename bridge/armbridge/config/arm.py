"""An arm file and its description, resolved into what the rest of the product reads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from armbridge.config.drive_section import DriveSection
from armbridge.config.joint_section import JointSection, UnmodelledSection
from armbridge.config.limits import resolve_limits, travel
from armbridge.config.portable import portable
from armbridge.config.poses import HERE, PoseLike, parse_pose, split_base
from armbridge.config.scene_section import FLOOR
from armbridge.config.schema import FORMAT, ArmFile, BusSection, PlantSection
from armbridge.config.validation import validate
from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.dynamics.drives import Drives
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.trajectories.base import Limits
from armbridge_urdf.description import Description, Mimic
from armbridge_urdf.edit import locked, mimicking, mounted, with_masses, with_point_mass
from armbridge_urdf.errors import InputError, refuse_unknown, unknown
from armbridge_urdf.meshes import leads_elsewhere
from armbridge_urdf.rewrite import without_places

# A pose typed in degrees may miss a limit written in radians by its rounding.
_ROUNDING = 1e-4


@dataclass(frozen=True, eq=False)
class Arm:
    """`source` is the description as read. `path` is the arm file and `urdf_path` the URDF, if on disk.

    `twin_source` is the description that `emulator.urdf` names, and `object_sources` are those that the
    scene's objects name. An arm from a log has neither.
    """

    name: str
    file: ArmFile
    source: Description
    path: Path | None = None
    urdf_path: Path | None = None
    twin_source: Description | None = None
    object_sources: Mapping[str, Description] = field(default_factory=dict)

    def __post_init__(self) -> None:
        try:
            self._check_effort_file()
            self._check_joints()
            self._check_poses()
            self._check_objects()
        except InputError as error:
            raise InputError(f"{self.label}: {error}") from None

    @property
    def label(self) -> str:
        """How errors name this arm."""
        return str(self.path or self.urdf_path or self.name)

    @property
    def rate(self) -> float:
        return self.file.rate

    @property
    def joint_names(self) -> tuple[str, ...]:
        return self.description.joint_names

    @property
    def pose_names(self) -> tuple[str, ...]:
        return tuple(self.file.poses)

    @cached_property
    def _tool(self) -> str:
        return self.file.tool or Model(self.source).tool

    @cached_property
    def description(self) -> Description:
        """The robot as it stands on the bench: mounted, with joints locked, and carrying its payload."""
        file, payload = self.file, self.file.payload
        held = {name: joint.locked for name, joint in file.joints.items() if joint.locked is not None}
        weighed = with_masses(self.source, {name: link.mass for name, link in file.links.items()})
        mimics = {key: Mimic(each.mimic, each.mimic_ratio) for key, each in file.joints.items() if each.mimic}
        description = locked(mounted(mimicking(weighed, mimics), file.mounting.xyz, file.mounting.rpy), held)
        if payload.mass > 0:
            description = with_point_mass(description, payload.link or self._tool, payload.mass, payload.com)
        return description

    @cached_property
    def joints(self) -> tuple[JointSection, ...]:
        """Each driven joint's table. Ids that the file leaves out count from 1 along each bus."""
        sections = [self.file.joints.get(name, JointSection()) for name in self.joint_names]
        numbers = {section.bus: count(1) for section in sections}
        return tuple(
            section.model_copy(update={"id": number}) if section.id is None else section
            for section, number in ((each, next(numbers[each.bus])) for each in sections)
        )

    @cached_property
    def buses(self) -> tuple[BusSection, ...]:
        """The bus of each driven joint."""
        return tuple(self.file.buses[joint.bus] if joint.bus else self.file.bus for joint in self.joints)

    @property
    def drivers(self) -> str:
        """The servo families, as messages name them."""
        return " and ".join(dict.fromkeys(bus.driver for bus in self.buses))

    @property
    def has_ports(self) -> bool:
        return all(bus.port for bus in self.buses)

    @cached_property
    def watchdog(self) -> float:
        """The shortest of any bus, in seconds, or 0 if they are off."""
        return min(bus.watchdog for bus in self.buses)

    @cached_property
    def gears(self) -> Array:
        """G (n, n) in `motor = G q + zeros`."""
        gears = np.diag([float(joint.sign * joint.gear) for joint in self.joints])
        for row, joint in enumerate(self.joints):
            for other, ratio in joint.coupling.items():
                gears[row, self.joint_names.index(other)] += ratio
        return gears

    @cached_property
    def coupled(self) -> Mask:
        """The joints that share a motor with another, through a belt or a differential."""
        return np.asarray(np.count_nonzero(self.gears, axis=0) + np.count_nonzero(self.gears, axis=1) > 2)

    @cached_property
    def zeros(self) -> Array:
        return np.array([joint.zero for joint in self.joints])

    @cached_property
    def model(self) -> Model:
        drives = Drives.from_urdf(self.description)
        for key in DriveSection.model_fields:
            for index, joint in enumerate(self.joints):
                if (value := getattr(joint, key)) is not None:
                    getattr(drives, key)[index] = value
        drives = replace(drives, coupling=self.gears / np.diag(self.gears)[:, None])
        ends = travel(self.description.independent, self.joints)
        return Model(self.description, drives, tool=self._tool, travel=ends)

    @cached_property
    def limits(self) -> Limits:
        return resolve_limits(self.model, self.joints)

    @cached_property
    def home(self) -> Array:
        """The pose named home; without one, zero, moved a little inside any limit that it is at or past."""
        return self.pose("home") if "home" in self.file.poses else self._near_zero()

    def pose(self, written: PoseLike, here: Callable[[], Array] | None = None) -> Array:
        """A pose as `poses.py` reads it, which must lie within the limits. `here()` is where the arm is."""
        joints, rest = self.description.independent, self._near_zero()
        lower, upper = travel(joints, self.joints)
        name, written = split_base(written, self.file.poses)
        if name in self.file.poses:
            rest = parse_pose(self.file.poses[name], self.description, rest)
        elif name == HERE and here is not None:
            rest = np.clip(here(), lower, upper)
        elif name not in (None, "home"):
            raise InputError(unknown("pose", str(name), dict.fromkeys(("home", *self.pose_names))))
        pose = parse_pose(written, self.description, rest)
        for joint, value, low, high in zip(joints, pose, lower, upper, strict=True):
            if not low - _ROUNDING <= value <= high + _ROUNDING:
                hint = f"; for degrees, write {value:g}deg" if joint.unit == "rad" and abs(value) > 7 else ""
                limits = f"its limits, {low:.4g} to {high:.4g}"
                raise InputError(f"{joint.name} = {value:g} {joint.unit} is outside {limits}{hint}")
        return np.clip(pose, lower, upper)

    def changed(self, **keys: Any) -> "Arm":
        """This arm with these keys of its file changed. Tables are merged with the file's."""
        return replace(self, file=validate(ArmFile, _merged(self._written(), keys), self.name))

    def differences(self, *, emulated: bool) -> PlantSection:
        """`[plant]`, with `[emulator]` on top of it if the arm is `emulated`."""
        if not emulated:
            return self.file.plant
        own = self.file.emulator.model_dump(exclude_unset=True, exclude={"urdf"})
        return PlantSection.model_validate(_merged(self.file.plant.model_dump(exclude_unset=True), own))

    def twin(self, *, emulated: bool = True) -> "Arm":
        """The arm that is really simulated: this one, with its `differences`."""
        keys = self.differences(emulated=emulated).model_dump(
            exclude_unset=True,
            exclude={"delay": True, "seed": True, "joints": {"__all__": set(UnmodelledSection.model_fields)}},
        )
        twin = self.changed(**keys) if keys else self
        return replace(twin, source=self.twin_source) if emulated and self.twin_source else twin

    def snapshot(self) -> tuple[str, str]:
        """The URDF and the arm file as text, for a log. They name no folder of this machine."""
        written = portable(self._written() | {"format": FORMAT, "urdf": f"{self.name}.urdf"})
        return without_places(self.source.xml), tomlkit.dumps(written)

    def _written(self) -> dict[str, Any]:
        return self.file.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude_none=True)

    def _near_zero(self) -> Array:
        lower, upper = travel(self.description.independent, self.joints)
        inset = 0.1 * np.minimum(upper - lower, np.pi)
        return np.asarray(np.clip(0.0, lower + inset, upper - inset))

    def _check_effort_file(self) -> None:
        if (name := self.file.imports.effort_file) and leads_elsewhere(name):
            raise InputError(
                f"import.effort_file = {name!r} leads out of the log's folder; "
                "put the file beside the log, or name it with --map effort_file=PATH"
            )

    def _check_joints(self) -> None:
        self.source.refuse_undriven(self.file.joints, "joints")
        refuse_unknown("link", self.file.links, self.source.links, "links")
        for table, plant in (("plant", self.file.plant), ("emulator", self.file.emulator)):
            self.source.refuse_undriven(plant.joints, f"{table}.joints")
            refuse_unknown("link", plant.links, self.source.links, f"{table}.links")
        self.source.refuse_undriven(self.file.imports.joints, "import.joints")
        for key, link in (("tool", self.file.tool), ("payload.link", self.file.payload.link)):
            refuse_unknown("link", [] if link is None else [link], self.source.links, key)
        if not self.source.joint_names or not self.joint_names:
            raise InputError("has no joint that moves; an arm needs a revolute, continuous or prismatic one")
        if self.twin_source and self.twin_source.joint_names != self.source.joint_names:
            raise InputError("emulator.urdf must have the same joints as urdf")
        if (kick := self.file.kick) is not None and len(kick) != len(self.joint_names):
            raise InputError(
                f"kick has {len(kick)} torques; give one for each of {', '.join(self.joint_names)}"
            )
        self._check_buses()
        owners: dict[tuple[str | None, int | None], str] = {}
        lower, upper = travel(self.description.independent, self.joints)
        for name, joint, low, high in zip(self.joint_names, self.joints, lower, upper, strict=True):
            if (owner := owners.setdefault((joint.bus, joint.id), name)) != name:
                raise InputError(f"{owner} and {name} both have id = {joint.id}; ids must differ")
            if low > high:
                raise InputError(f"joints.{name}: lower = {low:g} is above upper = {high:g}; swap them")
            self.description.refuse_undriven(joint.coupling, f"joints.{name}.coupling")
            if name in joint.coupling:
                raise InputError(f"joints.{name}.coupling names the joint itself; give that ratio as `gear`")
        if np.linalg.cond(self.gears / np.diag(self.gears)[:, None]) > 1e6:
            raise InputError(
                "the couplings make the motors' positions ambiguous; check each `coupling` and `sign`"
            )

    def _check_buses(self) -> None:
        file = self.file
        for name, joint in file.joints.items():
            refuse_unknown("bus", [] if joint.bus is None else [joint.bus], file.buses, f"joints.{name}.bus")
            for other in joint.coupling:
                if file.joints.get(other, JointSection()).bus != joint.bus:
                    raise InputError(f"{name} and {other} are coupled, so they must be on one bus")
        if not file.buses:
            return
        loose = [name for name, joint in zip(self.joint_names, self.joints, strict=True) if not joint.bus]
        if loose and "bus" not in file.model_fields_set:
            raise InputError(f"joints.{loose[0]} is on no bus; give it bus = one of {', '.join(file.buses)}")
        if loose and "bus" in file.buses:
            raise InputError("[buses.bus] has the name that stands for [bus]; choose another")
        if len({bus.watchdog > 0 for bus in self.buses}) > 1:
            raise InputError("watchdog = 0 on only some buses; turn it off on all of them, or on none")

    def _check_objects(self) -> None:
        scene = self.file.scene
        for name in scene.objects if scene else ():
            if scene and name in (FLOOR, *scene.obstacles, *self.description.links):
                raise InputError(
                    f"scene.objects.{name}: a link, an obstacle or the floor has that name; choose another"
                )

    def _check_poses(self) -> None:
        poses = {f"poses.{name}": pose for name, pose in self.file.poses.items()}
        for key, pose in (poses | {"stop.pose": self.file.stop.pose}).items():
            try:
                if pose is not None:
                    self.pose(pose)
            except InputError as error:
                raise InputError(f"{key}: {error}") from None


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = _merged(base[key], value) if nested else value
    return merged

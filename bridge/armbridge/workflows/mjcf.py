"""Writes an arm as MJCF, for MuJoCo: its inertias, rotors and friction, and an actuator for each joint.

MuJoCo has no friction that grows with the load, no ramp and no delay. Friction is therefore that at the
joint's usual load, and a position servo's ramp and delay become damping that makes it lag as much.
"""

import re
import xml.etree.ElementTree as ET
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from armbridge.config.arm import Arm
from armbridge.config.limits import travel
from armbridge.config.review import estimate_notes
from armbridge.config.runnable import runnable
from armbridge.hardware.loops import position_only, servos_of
from armbridge.outputs import refuse_overwrite, write_text
from armbridge.view.appearance import skeleton
from armbridge.view.solids import surface
from armbridge.workflows.servo_arm import servo_arm
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.survey import survey
from armbridge_controllers.words import listed
from armbridge_urdf.description import Joint, Link, Shape
from armbridge_urdf.errors import InputError
from armbridge_urdf.inertia import is_physical, nearest_physical

# MuJoCo's own friction lets a loaded joint creep. With these it sticks.
_STICKING = {"solimpfriction": "0.9999 0.9999 0.001", "solreffriction": "0.004 1"}
# A constant torque is a spring whose rest position is this far away.
_FAR = 1e4
# A ramp lags by speed / (2 acceleration), which is taken at this share of the joint's velocity limit.
_USUAL_SPEED = 0.25
# MuJoCo refuses a moving body with less mass or inertia than this.
_LEAST = 1e-9


@dataclass(frozen=True)
class Exported:
    """`actuators` gives each joint's kind, "position" or "motor". `notes` says what MuJoCo cannot have."""

    file: Path
    meshes: tuple[Path, ...]
    actuators: dict[str, str]
    notes: tuple[str, ...]


def export_mjcf(arm: Arm, path: Path, *, force: bool = False) -> Exported:
    """Meshes go to a folder beside the file, as OBJ. Nothing is written if any file would be refused."""
    if arm.urdf_path and path.resolve() == arm.urdf_path.resolve():
        raise InputError(f"{path}: is the arm's own description; choose another name")
    refuse_overwrite(path, force)
    writer = _Writer(runnable(arm), path.with_name(f"{path.stem}_meshes"))
    text = writer.text()
    for mesh in writer.meshes:
        refuse_overwrite(mesh, force)
    for mesh, content in writer.meshes.items():
        write_text(mesh, content, force=force)
    write_text(path, text, force=force)
    return Exported(path, tuple(writer.meshes), writer.actuators, tuple(writer.notes))


def _numbers(values: ArrayLike) -> str:
    return " ".join(f"{value + 0.0:.10g}" for value in np.ravel(values))


def _add(parent: ET.Element, tag: str, **attributes: str | ArrayLike) -> ET.Element:
    written = {key: x if isinstance(x, str) else _numbers(x) for key, x in attributes.items()}
    return ET.SubElement(parent, tag, written)


def _placed(pose: Array) -> dict[str, Array]:
    return {"pos": pose[:3, 3], "quat": np.roll(Rotation.from_matrix(pose[:3, :3]).as_quat(), 1)}


class _Writer:
    def __init__(self, arm: Arm, mesh_folder: Path) -> None:
        self._arm, self._folder = arm, mesh_folder
        self._root = ET.Element("mujoco", model=arm.name)
        self._names: dict[tuple[Path | None, tuple[float, ...]], str | None] = {}
        self._joints: dict[str, ET.Element] = {}
        self._unread: list[str] = []
        self.meshes: dict[Path, str] = {}
        self.actuators: dict[str, str] = {}
        self.notes: list[str] = []

    def text(self) -> str:
        root, description = self._root, self._arm.description
        _add(root, "compiler", angle="radian", autolimits="true", inertiafromgeom="false")
        _add(root, "option", timestep=0.002, integrator="implicitfast")
        self._assets = _add(root, "asset")
        world = _add(root, "worldbody")
        bodies = {description.root: self._body(world, description.links[description.root], None)}
        for joint in description.joints:
            bodies[joint.child] = self._body(bodies[joint.parent], description.links[joint.child], joint)
        _add(bodies[self._arm.model.tool], "site", name="tool")
        self._drives()
        if mimics := [(joint.name, joint.mimic) for joint in description.moving if joint.mimic]:
            equality = _add(root, "equality")
            for name, mimic in mimics:
                shape = mimic.offset, mimic.multiplier, 0, 0, 0
                _add(equality, "joint", joint1=name, joint2=mimic.leader, polycoef=shape, solref="0.004 1")
        matrix, offset = description.unfolding
        home = self._arm.home
        controls = np.where([kind == "position" for kind in self.actuators.values()], home, 0.0)
        _add(_add(root, "keyframe"), "key", name="home", qpos=matrix @ home + offset, ctrl=controls)
        if impossible := [link.name for link in description.links.values() if not is_physical(link.inertial)]:
            self.notes.append(f"The impossible inertia of {listed(impossible)} became the nearest valid one.")
        self.notes += estimate_notes(self._arm)
        if self._unread:
            self.notes.append(
                f"Missing or unreadable meshes were left out ({len(set(self._unread))}, such as "
                f"{self._unread[0]}). A link with no other shape is drawn as a rod, and collides with "
                "nothing. `armbridge check` says where meshes are looked for."
            )
        ET.indent(root)
        return ET.tostring(root, encoding="unicode") + "\n"

    def _body(self, parent: ET.Element, link: Link, joint: Joint | None) -> ET.Element:
        # MuJoCo keeps the name `world` for its own root.
        name = "world_link" if link.name == "world" else link.name
        body = _add(parent, "body", name=name, **_placed(joint.origin if joint else np.eye(4)))
        inertial, moves = nearest_physical(link.inertial), joint is not None and joint.kind != "fixed"
        if inertial.mass > 0 or moves:
            moments, axes = np.linalg.eigh(inertial.inertia)
            pose = np.eye(4)
            pose[:3, :3], pose[:3, 3] = axes * np.linalg.det(axes), inertial.com
            moments = np.maximum(moments, 0) + _LEAST**1.5 + 1e-8 * moments.sum()
            _add(body, "inertial", **_placed(pose), mass=max(inertial.mass, _LEAST), diaginertia=moments)
        if joint and moves:
            kind = "slide" if joint.kind == "prismatic" else "hinge"
            self._joints[joint.name] = _add(body, "joint", name=joint.name, type=kind, axis=joint.axis)
        for shape in link.visuals:
            self._geom(body, shape, contype="0", conaffinity="0", group="2")
        # The arm touches whatever the user adds, and not itself: hulls of its own meshes overlap.
        for shape in link.collisions:
            self._geom(body, shape, contype="1", conaffinity="0", group="3" if link.visuals else "0")
        if (link.visuals or link.collisions) and body.find("geom") is None:
            for shape in skeleton(self._arm.description, link):
                self._geom(body, shape, contype="0", conaffinity="0", group="2")
        return body

    def _geom(self, body: ET.Element, shape: Shape, **attributes: str) -> None:
        size = np.abs(shape.size)
        if shape.rgba:
            attributes["rgba"] = _numbers(shape.rgba)
        if shape.kind == "mesh":
            if name := self._mesh(shape):
                _add(body, "geom", type="mesh", mesh=name, **_placed(shape.origin), **attributes)
        elif size.min() > 0:
            half = size / 2 if shape.kind == "box" else size / [1, 2][: len(size)]
            _add(body, "geom", type=shape.kind, size=half, **_placed(shape.origin), **attributes)

    def _mesh(self, shape: Shape) -> str | None:
        if (key := (shape.path, shape.size)) not in self._names:
            self._names[key], found = None, surface(shape)
            # MuJoCo needs a mesh to have a hull, so a flat one will not do.
            if found and np.linalg.matrix_rank(found.vertices - found.vertices[0], 1e-6) == 3:
                stem = re.sub(r"[^A-Za-z0-9_-]+", "_", Path(shape.filename).stem)
                self._names[key] = name = f"{len(self.meshes)}_{stem}"
                faces = found.faces[:, :: -1 if np.prod(shape.size) < 0 else 1] + 1
                lines = [f"v {x:.7g} {y:.7g} {z:.7g}" for x, y, z in found.vertices.tolist()]
                lines += [f"f {a} {b} {c}" for a, b, c in faces.tolist()]
                self.meshes[self._folder / f"{name}.obj"] = "\n".join(lines) + "\n"
                _add(self._assets, "mesh", name=name, file=f"{self._folder.name}/{name}.obj", inertia="shell")
        if self._names[key] is None:
            self._unread.append(shape.filename)
        return self._names[key]

    def _drives(self) -> None:
        arm, drives = self._arm, self._arm.model.drives
        servos, tendons, actuators = (
            servos_of(arm, capped=False),
            ET.Element("tendon"),
            ET.Element("actuator"),
        )
        # `init` gives a torque drive the loop of its position mode too, which it does not use.
        by_torque = np.array([joint.mode == "torque" for joint in arm.joints])
        by_goals = position_only(arm) | np.isfinite(servos.stiffness) & (
            ~by_torque | servo_arm(arm, own_log=False).known_gain
        )
        by_goals &= np.isfinite(servos.stiffness)
        speed = _USUAL_SPEED * arm.limits.velocity
        lag = servos.delay + speed / (2 * servos.acceleration)
        loop = np.where(by_goals, np.nan_to_num(servos.damping) + np.nan_to_num(servos.stiffness) * lag, 0.0)
        load = (np.abs(arm.model.gravity_torques(arm.home)) + survey(arm.model).gravity / 2) / 2
        dry = drives.coulomb + drives.load_friction * load + drives.root_friction * np.sqrt(speed)
        constant = drives.counterbalance - by_goals * drives.torque_scale * drives.offset
        lower, upper = travel(arm.description.independent, arm.joints)
        for j, name in enumerate(arm.joint_names):
            scale = drives.torque_scale[j]
            own = {
                "damping": drives.joint_viscous[j] + scale * loop[j],
                "frictionloss": drives.joint_coulomb[j],
            }
            motor = {
                "armature": drives.rotor_inertia[j],
                "damping": drives.viscous[j],
                "frictionloss": dry[j],
            }
            if len(turned := np.flatnonzero(drives.coupling[j])) > 1:
                tendon = _add(tendons, "fixed", name=f"{name}_motor", **motor, **_STICKING)
                for i in turned:
                    _add(tendon, "joint", joint=arm.joint_names[i], coef=drives.coupling[j, i])
            else:
                own = {key: own.get(key, 0.0) + value for key, value in motor.items()}
            if constant[j]:
                own |= {"stiffness": abs(constant[j]) / _FAR, "springref": np.sign(constant[j]) * _FAR}
            element = self._joints[name]
            element.attrib |= {key: _numbers(value) for key, value in own.items() if value} | _STICKING
            if np.isfinite([lower[j], upper[j]]).all() and lower[j] < upper[j]:
                element.set("range", _numbers([lower[j], upper[j]]))
            self.actuators[name] = "position" if by_goals[j] else "motor"
            most = servos.limit[j] if by_goals[j] else arm.limits.effort[j]
            if by_goals[j]:
                bound = {"forcerange": [-scale * most, scale * most]} if np.isfinite(most) else {}
                _add(actuators, "position", name=name, joint=name, kp=scale * servos.stiffness[j], **bound)
            else:
                _add(actuators, "motor", name=name, joint=name, gear=scale, ctrlrange=[-most, most])
        self._root.extend(each for each in (tendons, actuators) if len(each))
        names = np.array(arm.joint_names)
        if (loaded := (drives.load_friction > 0) | (drives.root_friction > 0)).any():
            self.notes.append(
                f"The friction of {listed(names[loaded])} varies with load or speed, which MuJoCo's "
                "cannot. It was fixed at its value for a typical load and speed."
            )
        if (lagging := by_goals & (lag > 0)).any():
            self.notes.append(
                f"MuJoCo has no setpoint ramp or delay, so {listed(names[lagging])} got extra damping that "
                "gives the same lag."
            )

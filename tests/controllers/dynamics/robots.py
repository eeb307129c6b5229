"""Seeded random robots, and Pinocchio as the second opinion on any description."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pinocchio as pin

from armbridge_controllers.dynamics.drives import Drives
from armbridge_controllers.dynamics.model import Model
from armbridge_urdf.parse import parse_urdf


def _words(values):
    return " ".join(repr(float(x)) for x in values)


def _origin(rng, reach):
    return f'<origin xyz="{_words(rng.uniform(-reach, reach, 3))}" rpy="{_words(rng.uniform(-3, 3, 3))}"/>'


def random_tree(seed, joints=9, *, mimics=True):
    """Every kind of joint, on any link, with rotated inertial frames and mimics across branches."""
    rng = np.random.default_rng(seed)
    parts, leaders = ['<link name="link0"/>'], []
    for k in range(1, joints + 1):
        x, y, z = rng.uniform(0.002, 0.02, 3)
        parts.append(
            f'<link name="link{k}"><inertial>{_origin(rng, 0.1)}<mass value="{rng.uniform(0.2, 2)}"/>'
            f'<inertia ixx="{y + z}" iyy="{x + z}" izz="{x + y}" ixy="0" ixz="0" iyz="0"/></inertial></link>'
        )
        kind = rng.choice(["revolute", "revolute", "continuous", "prismatic"] + ["fixed"] * (k > 1))
        axis = rng.normal(size=3) if rng.random() < 0.6 else rng.choice([-1, 1]) * np.eye(3)[k % 3]
        mimic = ""
        if kind != "fixed" and mimics and leaders and rng.random() < 0.25:
            multiplier, offset = rng.uniform(-1.5, 1.5, 2)
            mimic = f'<mimic joint="{rng.choice(leaders)}" multiplier="{multiplier}" offset="{offset}"/>'
        elif kind != "fixed":
            leaders.append(f"joint{k}")
        parent = k - 1 if rng.random() < 0.6 else rng.integers(k)
        parts.append(
            f'<joint name="joint{k}" type="{kind}"><parent link="link{parent}"/><child link="link{k}"/>'
            f'{_origin(rng, 0.3)}<axis xyz="{_words(axis / np.linalg.norm(axis))}"/>{mimic}'
            '<limit lower="-3" upper="3" effort="100" velocity="5"/></joint>'
        )
    return parse_urdf(f'<robot name="tree{seed}">{"".join(parts)}</robot>')


def slider(mass=2.0, **drive):
    """A mass on a level rail, whose motion has closed forms."""
    description = parse_urdf(
        f'<robot name="slider"><link name="rail"/><link name="cart"><inertial><mass value="{mass}"/>'
        '<inertia ixx="0" iyy="0" izz="0" ixy="0" ixz="0" iyz="0"/></inertial></link>'
        '<joint name="x" type="prismatic"><parent link="rail"/><child link="cart"/><axis xyz="1 0 0"/>'
        '<limit lower="-9" upper="9" effort="100" velocity="5"/></joint></robot>'
    )
    return with_drives(description, **drive)


def with_drives(description, **values):
    drives = Drives.from_urdf(description)
    changed = {name: np.zeros_like(getattr(drives, name)) + value for name, value in values.items()}
    return Model(description, replace(drives, **changed))


class Oracle:
    """Pinocchio on the description's own XML, with mimic joints folded here."""

    def __init__(self, description):
        robot = ElementTree.fromstring(description.xml)
        if all(link.get("name") != description.root for link in robot.findall("link")):
            ElementTree.SubElement(robot, "link", name=description.root)
        self.model = pin.buildModelFromXML(ElementTree.tostring(robot, encoding="unicode"))
        self.data = self.model.createData()
        joints = {joint.get("name"): joint for joint in robot.findall("joint")}
        self.fold = np.zeros((self.model.nv, len(description.joint_names)))
        self.offset = np.zeros(self.model.nv)
        for row, name in enumerate(list(self.model.names)[1:]):
            multiplier = 1.0
            while (mimic := joints[name].find("mimic")) is not None:
                self.offset[row] += multiplier * float(mimic.get("offset", 0))
                multiplier, name = multiplier * float(mimic.get("multiplier", 1)), mimic.get("joint")
            self.fold[row, description.joint_names.index(name)] = multiplier

    def configuration(self, q):
        return pin.integrate(self.model, pin.neutral(self.model), self.fold @ q + self.offset)

    def torques(self, q, qd, qdd):
        return self.fold.T @ pin.rnea(
            self.model, self.data, self.configuration(q), self.fold @ qd, self.fold @ qdd
        )

    def mass_matrix(self, q):
        upper = np.triu(pin.crba(self.model, self.data, self.configuration(q)))
        return self.fold.T @ (upper + np.triu(upper, 1).T) @ self.fold

    def accelerations(self, q, qd, tau):
        return np.linalg.solve(self.mass_matrix(q), tau - self.torques(q, qd, 0 * qd))

    def pose(self, q, link):
        pin.framesForwardKinematics(self.model, self.data, self.configuration(q))
        return self.data.oMf[self.model.getFrameId(link, pin.BODY)].homogeneous

    def energy(self, q, qd):
        potential = pin.computePotentialEnergy(self.model, self.data, self.configuration(q))
        return potential + qd @ self.mass_matrix(q) @ qd / 2

"""A robot description as plain data.

Invariants: links and joints form one tree; `joints` is in depth-first order with siblings in file
order, so a joint comes after the one that moves its parent; axes have unit length; a mimic joint
names an independent leader directly; every number is finite except absent position limits.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from armbridge_urdf.errors import InputError, unknown

Array = NDArray[np.float64]
JointKind = Literal["revolute", "continuous", "prismatic", "fixed"]
ShapeKind = Literal["box", "cylinder", "sphere", "capsule", "mesh"]


@dataclass(frozen=True, eq=False)
class Inertial:
    """Mass in kg, centre of mass (3,) in m, and inertia (3, 3) about it, all in the link's axes.

    One that is `estimated` is a guess from the link's shape, which nobody has measured or fitted.
    """

    mass: float = 0.0
    com: Array = field(default_factory=lambda: np.zeros(3))
    inertia: Array = field(default_factory=lambda: np.zeros((3, 3)))
    estimated: bool = False


@dataclass(frozen=True, eq=False)
class Shape:
    """A solid placed by `origin` (4, 4) in its link.

    `size` is (x, y, z) for a box, (radius, length) for a cylinder or capsule, (radius,) for a sphere
    and the scale (x, y, z) for a mesh. `path` is where the mesh `filename` was found, if it was.
    """

    kind: ShapeKind
    size: tuple[float, ...]
    origin: Array = field(default_factory=lambda: np.eye(4))
    filename: str = ""
    path: Path | None = None
    rgba: tuple[float, ...] | None = None


@dataclass(frozen=True, eq=False)
class Link:
    """A rigid body. One that the file gives no inertial has no mass."""

    name: str
    inertial: Inertial = field(default_factory=Inertial)
    visuals: tuple[Shape, ...] = ()
    collisions: tuple[Shape, ...] = ()


@dataclass(frozen=True)
class Mimic:
    """The coupling `q = multiplier * q[leader] + offset`."""

    leader: str
    multiplier: float = 1.0
    offset: float = 0.0

    def through(self, further: "Mimic") -> "Mimic":
        """This coupling, if its leader in turn follows `further`."""
        offset = self.multiplier * further.offset + self.offset
        return Mimic(further.leader, self.multiplier * further.multiplier, offset)


@dataclass(frozen=True, eq=False)
class Joint:
    """`origin` (4, 4) is the child's frame in the parent's at q = 0; `axis` is in the child's frame."""

    name: str
    kind: JointKind
    parent: str
    child: str
    origin: Array = field(default_factory=lambda: np.eye(4))
    axis: Array = field(default_factory=lambda: np.array([1.0, 0.0, 0.0]))
    lower: float = -inf
    upper: float = inf
    effort: float | None = None
    velocity: float | None = None
    damping: float = 0.0
    friction: float = 0.0
    mimic: Mimic | None = None

    @property
    def unit(self) -> str:
        return "m" if self.kind == "prismatic" else "rad"

    @property
    def effort_unit(self) -> str:
        return "N" if self.kind == "prismatic" else "N m"


@dataclass(frozen=True)
class Flaw:
    """Something wrong with a description. An error makes it unfit to run; the others do not."""

    severity: Literal["error", "warning", "note"]
    code: str
    subject: str
    problem: str
    mend: str


@dataclass(frozen=True, eq=False)
class Description:
    """A fixed-base robot. The root link's frame is the world's, with gravity along -z.

    `xml` is the URDF text that was read (a xacro's after expansion); edits in memory leave it alone.
    `flaws` holds what only the reader could see; `check` adds the rest.
    """

    name: str
    root: str
    links: dict[str, Link]
    joints: tuple[Joint, ...]
    xml: str = ""
    flaws: tuple[Flaw, ...] = ()

    @cached_property
    def moving(self) -> tuple[Joint, ...]:
        """Every joint that is not fixed, mimic joints included."""
        return tuple(joint for joint in self.joints if joint.kind != "fixed")

    @cached_property
    def independent(self) -> tuple[Joint, ...]:
        """The joints of joint space, from root to tip."""
        return tuple(joint for joint in self.moving if joint.mimic is None)

    @cached_property
    def joint_names(self) -> tuple[str, ...]:
        return tuple(joint.name for joint in self.independent)

    @cached_property
    def unfolding(self) -> tuple[Array, Array]:
        """`(S, offset)` such that the positions of `moving` are `S @ q + offset`."""
        matrix, offset = np.zeros((len(self.moving), len(self.independent))), np.zeros(len(self.moving))
        for row, joint in enumerate(self.moving):
            mimic = joint.mimic or Mimic(joint.name)
            matrix[row, self.joint_names.index(mimic.leader)] = mimic.multiplier
            offset[row] = mimic.offset
        return matrix, offset

    def refuse_undriven(self, names: Iterable[str], where: str = "") -> None:
        """Raises InputError for the first of `names` that is not independent. `where` leads the message."""
        for name in names:
            if name in self.joint_names:
                continue
            if (joint := next((each for each in self.joints if each.name == name), None)) is None:
                problem = unknown("joint", name, self.joint_names)
            elif joint.mimic:
                problem = (
                    f"joint {name!r} mimics {joint.mimic.leader!r} and has no motor; name that one instead"
                )
            else:
                problem = f"joint {name!r} is fixed or locked; leave it out"
            raise InputError(f"{where}: {problem}" if where else problem)

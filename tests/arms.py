"""Small arms written for the tests, and a sink that keeps all that a bridge records."""

import numpy as np

from armbridge.bridge import attach
from armbridge.logs.ticks import Phase, Ticks

G = 9.81


def link(name, mass=0.0, com=(0, 0, 0), inertia=0.0, extra=""):
    if not mass:
        return f'<link name="{name}">{extra}</link>'
    return (
        f'<link name="{name}"><inertial><origin xyz="{com[0]} {com[1]} {com[2]}"/><mass value="{mass}"/>'
        f'<inertia ixx="{inertia}" iyy="{inertia}" izz="{inertia}" ixy="0" ixz="0" iyz="0"/>'
        f"</inertial>{extra}</link>"
    )


def joint(
    name, parent, child, kind="revolute", xyz="0 0 0", axis="0 1 0", travel=3, effort=50, speed=20, extra=""
):
    return (
        f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>'
        f'<origin xyz="{xyz}"/><axis xyz="{axis}"/>'
        f'<limit lower="{-travel}" upper="{travel}" effort="{effort}" velocity="{speed}"/>{extra}</joint>'
    )


def robot(*parts):
    return '<?xml version="1.0"?>\n<robot name="test">\n' + "\n".join(parts) + "\n</robot>\n"


def pendulum(*more, link_extra="", **hinge):
    """1 kg at 0.3 m along +x from the joint `hinge`, with 0.001 kg m^2 of its own. Positive q lowers it."""
    bob = link("bob", 1.0, (0.3, 0, 0), 0.001, link_extra)
    return robot(link("base"), bob, joint("hinge", "base", "bob", **hinge), *more)


def saved(folder, urdf, arm_file=None):
    """The path of the URDF or, if one is given, of an arm file that names it."""
    (folder / "arm.urdf").write_text(urdf, encoding="utf-8")
    if arm_file is None:
        return folder / "arm.urdf"
    (folder / "arm.toml").write_text(f'urdf = "arm.urdf"\n{arm_file}', encoding="utf-8")
    return folder / "arm.toml"


class Kept:
    def __init__(self, bridge=None):
        self.events, self._rows = [], []
        if bridge:
            attach(bridge, self)

    def add_ticks(self, ticks):
        self._rows.append(ticks.rows)

    def add_event(self, event):
        self.events.append(event)

    def close(self):
        pass

    def ticks(self, phase=None):
        ticks = Ticks(np.concatenate(self._rows))
        return ticks if phase is None else Ticks(ticks.rows[ticks["phase"] == phase])

    @property
    def run(self):
        return self.ticks(Phase.RUN)

    def details(self, kind):
        return [event.details for event in self.events if event.kind == kind]


class Returns:
    """A user's controller that returns `law(state, target)`."""

    def __init__(self, law):
        self.update = law

    def reset(self, state):
        pass

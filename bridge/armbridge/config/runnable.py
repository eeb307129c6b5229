"""Whether an arm has dynamics to simulate and control, and the repairs that this takes."""

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.limits import written_efforts
from armbridge.config.load import load_arm
from armbridge.config.review import slips
from armbridge.config.schema import EmulatorSection
from armbridge_controllers.control.survey import survey
from armbridge_urdf.check import carried_masses, moving_links
from armbridge_urdf.errors import InputError
from armbridge_urdf.inertia import is_physical
from armbridge_urdf.read import built_in_arms

_GYRATION = 0.03  # m: the radius taken for a body that the file makes a point on its own axis


def runnable(arm: Arm) -> Arm:
    """The arm, with a little rotor inertia on any joint that turns mass but no inertia."""
    for link in moving_links(arm.description):
        if link.inertial.mass < 0:
            raise InputError(
                f"{arm.label}: link {link.name!r} has a mass of {link.inertial.mass:g} kg; make it positive"
            )
    carried = carried_masses(arm.description)
    rotors = dict(zip(arm.joint_names, arm.model.drives.rotor_inertia, strict=True))
    if massless := [name for name, mass in carried.items() if mass == 0 and rotors[name] == 0]:
        raise InputError(
            f"{arm.label}: the links that {', '.join(massless)} move have no mass.\n"
            "Give those links an <inertial>; or in an arm file, lock those joints, or give `total_mass` "
            "in kg or `density` in kg/m^3 to have the masses estimated from the shapes."
        )
    masses = survey(arm.model).masses
    least = np.array(list(carried.values())) * _GYRATION**2
    values, vectors = np.linalg.eigh(masses)
    singular = values < 1e-12 * values[:, -1:] + 1e-15
    if not singular.any():
        return arm
    involved = (np.abs(vectors) * singular[:, None, :]).max(axis=(0, 2)) > 0.1
    joints = {
        name: {"rotor_inertia": float(rotors[name] + least[i])}
        for i, name in enumerate(rotors)
        if involved[i]
    }
    return arm.changed(joints=joints)


def unused_in_sim(arm: Arm) -> str | None:
    """A sentence on the keys under `[emulator]` that the user may have meant for `sim` too."""
    usual = (
        load_arm(arm.path).file.emulator
        if arm.path in built_in_arms().values() and arm.path
        else EmulatorSection()
    )
    keys = [key for key, value in arm.file.emulator if key != "seed" and value != getattr(usual, key)]
    if not keys:
        return None
    names = ", ".join(f"emulator.{key}" for key in keys)
    return f"{arm.label}: sim leaves out {names}; what is under [plant] acts on sim and emulated alike"


def repairs(arm: Arm, running: Arm) -> list[str]:
    """A sentence for each way in which the arm that is `running` differs from the one written."""
    notes = [f"{arm.label}: {flaw.subject} {flaw.problem}" for flaw in slips(arm)]
    notes += [
        f"link {link.name!r} has an impossible inertia; simulation repairs it to the nearest valid one"
        for link in moving_links(arm.description)
        if not is_physical(link.inertial)
    ]
    added = running.model.drives.rotor_inertia - arm.model.drives.rotor_inertia
    notes += [
        f"joint {name!r} turns no inertia as written; repaired with a rotor inertia of {value:.2g} kg m^2"
        for name, value in zip(arm.joint_names, added, strict=True)
        if value > 0
    ]
    efforts = zip(arm.joint_names, written_efforts(arm.model, arm.joints), strict=True)
    if guessed := [name for name, effort in efforts if effort is None]:
        notes.append(
            f"no real effort limit for {', '.join(guessed)}; simulation allows twice what the model needs"
        )
    if not any(carried_masses(arm.description).values()):
        notes.append("no link has any mass, so the model knows nothing of gravity; give each an <inertial>")
    return notes

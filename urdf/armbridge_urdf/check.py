"""What is wrong with a description that could be read, and how to mend it."""

from collections.abc import Iterator
from math import isinf, log10, sqrt
from typing import TypeGuard

import numpy as np

from armbridge_urdf.description import Description, Flaw, Joint, Link
from armbridge_urdf.inertia import is_physical

_SEVERITIES = ("error", "warning", "note")
# Exporters write limits as large as these where they know none.
_PLACEHOLDER_EFFORT = 1000.0
_PLACEHOLDER_VELOCITY = 100.0
_NEGLIGIBLE_MASS = 1e-4  # kg, as is given to a link that is only a frame
_MOST_PER_KG = 200.0  # N, some twenty times the weight


def credible_efforts(description: Description) -> dict[str, float]:
    """By joint, the URDF's effort limits that look like real ones and not an exporter's placeholders.

    A lift needs far more newtons than a hinge needs newton metres, so a slide's is judged against its load.
    """
    carried, credible = carried_masses(description), {}
    for joint in description.independent:
        effort = joint.effort or 0.0
        suits_load = joint.kind == "prismatic" and 0 < effort < _MOST_PER_KG * carried[joint.name]
        if 0 < effort < _PLACEHOLDER_EFFORT or (suits_load and not log10(effort).is_integer()):
            credible[joint.name] = effort
    return credible


def credible_velocity(velocity: float | None) -> TypeGuard[float]:
    return velocity is not None and 0 < velocity < _PLACEHOLDER_VELOCITY


def carried_masses(description: Description) -> dict[str, float]:
    """For each independent joint, the kg that it and the joints that mimic it move."""
    beyond = {name: max(link.inertial.mass, 0.0) for name, link in description.links.items()}
    for joint in reversed(description.joints):
        beyond[joint.parent] += beyond[joint.child]
    carried = dict.fromkeys(description.joint_names, 0.0)
    for joint in description.moving:
        carried[joint.mimic.leader if joint.mimic else joint.name] += beyond[joint.child]
    return carried


def rough_reach(description: Description) -> float:
    """The robot's size in m: the sum of the distances from each joint to the one before."""
    return sum(float(np.linalg.norm(joint.origin[:3, 3])) for joint in description.joints)


def moving_links(description: Description) -> list[Link]:
    """The links that some joint moves. The others' inertias never matter."""
    moving: dict[str, Link] = {}
    for joint in description.joints:
        if joint.kind != "fixed" or joint.parent in moving:
            moving[joint.child] = description.links[joint.child]
    return list(moving.values())


def estimated_links(description: Description) -> list[str]:
    """The moving links whose inertia is only a guess from their shapes."""
    return [link.name for link in moving_links(description) if link.inertial.estimated]


def find_flaws(description: Description) -> list[Flaw]:
    """Every flaw, the gravest first."""
    flaws = list(description.flaws)
    carried = carried_masses(description)
    reach = rough_reach(description)
    for link in moving_links(description):
        flaws += _link_flaws(link, reach)
    efforts = credible_efforts(description)
    for joint in description.independent:
        flaws += _limit_flaws(joint, joint.name in efforts)
    for joint in description.moving:
        if description.links[joint.child].inertial.mass == 0:
            flaws += _massless_flaws(joint, description, carried)
    return sorted(flaws, key=lambda flaw: _SEVERITIES.index(flaw.severity))


def _massless_flaws(joint: Joint, description: Description, carried: dict[str, float]) -> Iterator[Flaw]:
    mend = (
        "Give it an <inertial> with its mass, centre of mass and inertia; or, to have those estimated from "
        "the shapes, give `total_mass` or `density` in an arm file, or --total-mass to `init`."
    )
    if carried.get(joint.name) == 0:
        problem = f"has no mass, nor has anything beyond it, so joint {joint.name!r} has no dynamics"
        yield Flaw("error", "no_mass", joint.child, problem, mend)
    elif not any(each.parent == joint.child and each.kind == "fixed" for each in description.joints):
        problem = f"is moved by joint {joint.name!r} but has no mass"
        yield Flaw("warning", "no_mass", joint.child, problem, mend)


def _link_flaws(link: Link, reach: float) -> Iterator[Flaw]:
    mass, moments = link.inertial.mass, np.linalg.eigvalsh(link.inertial.inertia)
    from_cad = "Export its inertia again, about its centre of mass and in kg m^2, or fit it with `identify`."
    listed = ", ".join(f"{moment:.4g}" for moment in moments)
    if mass < 0:
        yield Flaw("error", "negative_mass", link.name, f"has a mass of {mass:g} kg", "Make it positive.")
    elif not is_physical(link.inertial):
        rule = "are not all positive" if moments[0] < 0 else "break the triangle inequality"
        problem = (
            f"has principal inertias ({listed}) that {rule}; simulation repairs them to the nearest valid"
        )
        yield Flaw("warning", "invalid_inertia", link.name, problem, from_cad)
    elif mass > _NEGLIGIBLE_MASS and not moments.any() and link.visuals + link.collisions:
        problem = f"has {mass:g} kg but zero inertia, so it is a point mass"
        yield Flaw("warning", "zero_inertia", link.name, problem, from_cad)
    elif mass > _NEGLIGIBLE_MASS and (radius := sqrt(max(moments[2], 0) / mass)) > max(reach / 2, 0.5):
        problem = f"has an inertia that spreads its mass over {radius:.2g} m, which looks like a placeholder"
        yield Flaw("warning", "oversized_inertia", link.name, problem, from_cad)


def _limit_flaws(joint: Joint, has_effort: bool) -> Iterator[Flaw]:
    for key, value, credible in (
        ("effort", joint.effort, has_effort),
        ("velocity", joint.velocity, credible_velocity(joint.velocity)),
    ):
        if not credible:
            problem = f"has no {key} limit"
            if value is not None:
                problem = f"has the {key} limit {value:g}, a placeholder that is never used as a real limit"
            mend = f"Write the motor's real limit in <limit>, or as `{key}` for the joint in an arm file."
            yield Flaw("warning", f"{key}_limit", joint.name, problem, mend)
    if joint.kind != "continuous" and isinf(joint.lower) and isinf(joint.upper):
        problem = "has no range of travel, so it is taken as unlimited"
        yield Flaw("warning", "no_travel", joint.name, problem, "Give <limit> its lower and upper.")

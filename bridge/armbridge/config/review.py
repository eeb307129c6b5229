"""The flaws of a whole arm: its description's, less those that the arm file mends, and its own."""

from collections.abc import Iterator

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.limits import travel, written_efforts
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.survey import greatest_gravity
from armbridge_urdf.check import credible_efforts, estimated_links, find_flaws
from armbridge_urdf.description import Flaw
from armbridge_urdf.errors import some_of
from armbridge_urdf.slips import in_degrees, looks_like_degrees


def review(arm: Arm) -> list[Flaw]:
    mended = set()
    for name, joint in zip(arm.joint_names, arm.joints, strict=True):
        given = {"effort_limit": joint.effort, "velocity_limit": joint.velocity, "no_travel": joint.upper}
        mended |= {(code, name) for code, value in given.items() if value is not None}
    flaws = [flaw for flaw in find_flaws(arm.description) if (flaw.code, flaw.subject) not in mended]
    return [*flaws, *_degrees(arm), *_weak_joints(arm), *_estimates(arm)]


def slips(arm: Arm) -> list[Flaw]:
    """The flaws by which the arm is likely not the one that its author meant."""
    written = (flaw for flaw in arm.source.flaws if flaw.code in ("misspelt", "degrees"))
    return [*written, *_degrees(arm), *_estimates(arm)]


def estimate_notes(arm: Arm) -> list[str]:
    """A sentence for any result that rests on masses which are only estimates."""
    return [f"{flaw.subject.capitalize()} {flaw.problem}." for flaw in _estimates(arm)]


def too_heavy(arm: Arm, q: Array) -> tuple[str, str] | None:
    """A joint that could not hold the pose `q`, by the model, and what it lacks."""
    still, drives = np.zeros(len(q)), arm.model.drives
    needed = np.abs(arm.model.expected_effort(q, still, still))
    shares = (needed - drives.coulomb - drives.joint_coulomb) / arm.limits.effort
    if shares[j := int(np.argmax(shares))] <= 1:
        return None
    joint = arm.description.independent[j]
    return (
        joint.name,
        f"needs {needed[j]:.3g} {joint.effort_unit}, over its effort limit of {arm.limits.effort[j]:.3g}",
    )


def _estimates(arm: Arm) -> Iterator[Flaw]:
    if names := estimated_links(arm.description):
        problem = (
            f"of {some_of(names)} is only an estimate, so a gravity torque may be wrong by a factor of two "
            "or more, and an arm under torque control may fall or fly up"
        )
        mend = (
            "Weigh each link, and give links.NAME.mass. Where the motors measure torque, support the arm, "
            "record it under `impedance`, and fit the masses with `identify`."
        )
        yield Flaw("warning", "estimated_mass", "the inertia", problem, mend)


def _degrees(arm: Arm) -> Iterator[Flaw]:
    joints = arm.description.independent
    for joint, lower, upper in zip(joints, *travel(joints, arm.joints), strict=True):
        if joint.unit == "rad" and looks_like_degrees((lower, upper)):
            yield in_degrees(joint.name, f"a range of {lower:g} to {upper:g}")
    if looks_like_degrees(arm.file.mounting.rpy):
        yield in_degrees("mounting", f"rpy = {list(arm.file.mounting.rpy)}")


def _weak_joints(arm: Arm) -> Iterator[Flaw]:
    efforts, weakest = written_efforts(arm.model, arm.joints), too_heavy(arm, arm.home)
    for joint, gravity, effort in zip(
        arm.description.independent, greatest_gravity(arm.model), efforts, strict=True
    ):
        if effort is None and joint.name in credible_efforts(arm.description):
            problem = f"has the effort limit {joint.effort:g}, as all do, which is too little to be real"
            yield Flaw(
                "warning", "effort_limit", joint.name, problem, "Write each motor's real limit in <limit>."
            )
        elif weakest and weakest[0] == joint.name:
            mend = "Check that the masses are in kg, the payload's too, and the effort limit."
            yield Flaw("error", "weak_joint", joint.name, f"cannot hold the home pose: it {weakest[1]}", mend)
        elif effort is not None and gravity > effort:
            need = f"{gravity:.3g} {joint.effort_unit}"
            problem = f"needs up to {need} against gravity, over its effort limit of {effort:.3g}"
            mend = "Check the masses and the effort limit, or keep the arm out of such poses."
            yield Flaw("warning", "weak_joint", joint.name, problem, mend)

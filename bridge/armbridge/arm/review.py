"""The flaws of a whole arm: its description's, less those that the arm file mends, and a weak joint."""

from armbridge.arm.arm import Arm
from armbridge_controllers.control.survey import survey
from armbridge_urdf.check import find_flaws
from armbridge_urdf.description import Flaw


def review(arm: Arm) -> list[Flaw]:
    mended = set()
    for name, joint in zip(arm.joint_names, arm.joints, strict=True):
        given = {"effort_limit": joint.effort, "velocity_limit": joint.velocity, "no_travel": joint.upper}
        mended |= {(code, name) for code, value in given.items() if value is not None}
    flaws = [flaw for flaw in find_flaws(arm.description) if (flaw.code, flaw.subject) not in mended]
    return flaws + weak_joints(arm)


def weak_joints(arm: Arm) -> list[Flaw]:
    joints = zip(arm.description.independent, survey(arm.model).gravity, arm.limits.effort, strict=True)
    return [
        Flaw(
            "warning",
            "weak_joint",
            joint.name,
            f"needs up to {gravity:.3g} {joint.effort_unit} against gravity, over its effort limit of {effort:.3g}",
            "Check the masses and the effort limit, or keep the arm out of such poses.",
        )
        for joint, gravity, effort in joints
        if gravity > effort
    ]

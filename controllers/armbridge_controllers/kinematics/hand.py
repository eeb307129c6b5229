"""Which of an arm's links and joints are its gripper's."""

import re

import numpy as np

from armbridge_controllers.dynamics.bodies import GROUND, attachments, default_tool
from armbridge_urdf.description import Description, Joint, Mimic

_GRIPPER = re.compile(r"grip|finger|jaw|claw|knuckle", re.IGNORECASE)
_WRIST = re.compile(r"roll|pitch|yaw|rot|wrist|twist|tilt", re.IGNORECASE)
_SAME_TRAVEL = 1e-3  # m


def hand_links(description: Description) -> tuple[set[str], set[str]]:
    """The links of the palm, which is the body that the default tool is on, and those of the fingers."""
    attached = attachments(description)
    body = attached[default_tool(description)].body
    palm = {link for link, on in attached.items() if on.body == body != GROUND}
    hand = set(palm)
    for joint in description.joints:
        if joint.parent in hand:
            hand.add(joint.child)
    return palm, hand - palm


def usual_grippers(description: Description) -> dict[str, Mimic | None]:
    """The independent joints that seem to be grippers, each with any other finger that it must follow.

    Such a joint has limits and carries no other. It is named as a gripper, or is one of two fingers that
    slide towards each other. A description often gives those a joint each, though one motor drives both.
    """
    attached = attachments(description)
    bearers = {attached[joint.parent].body for joint in description.independent}
    tips = [
        joint
        for joint in description.moving
        if attached[joint.child].body not in bearers and np.isfinite(joint.upper - joint.lower)
    ]

    def ratio(first: Joint, second: Joint) -> float:
        """That with which two fingers slide oppositely over their whole travel, or 0."""
        same_palm = attached[first.parent].body == attached[second.parent].body != GROUND
        if first is second or not (same_palm and first.kind == second.kind == "prismatic"):
            return 0.0
        one, other = (
            (attached[each.parent].pose @ each.origin)[:3, :3] @ each.axis for each in (first, second)
        )
        sign = -float(np.round(one @ other, 3))
        ends = sorted((sign * first.lower, sign * first.upper))
        fits = abs(sign) == 1 and np.allclose(ends, (second.lower, second.upper), atol=_SAME_TRAVEL)
        return sign if fits else 0.0

    found: dict[str, Mimic | None] = {}
    for joint in (each for each in tips if each.mimic is None):
        twins = [each for each in tips if ratio(each, joint)]
        if leader := next((each for each in twins if found.get(each.name, False) is None), None):
            found[joint.name] = Mimic(leader.name, ratio(leader, joint))
        elif twins or (_GRIPPER.search(joint.name) and not _WRIST.search(joint.name)):
            found[joint.name] = None
    return found

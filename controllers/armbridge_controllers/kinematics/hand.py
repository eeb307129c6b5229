"""Which of an arm's links are its gripper's."""

from armbridge_controllers.dynamics.bodies import GROUND, attachments, default_tool
from armbridge_urdf.description import Description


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

"""Turns off an arm that was left powered, and puts back the settings that a run changed."""

from armbridge import bridge
from armbridge.errors import Fault


def release_arm(arm: str, port: str | None, *, at_once: bool) -> str:
    """What became of the arm, worded to follow "the arm was". Raises Fault if it may still be powered."""
    with bridge.Bridge(arm, "hardware", port=port) as opened:
        outcome = bridge.release(opened, at_once=at_once)
    if not outcome.done:
        fault = Fault(f"the arm was {outcome.words}", cause="stop")
        fault.add_note("To cut the torque where it stands, support the arm and add --now.")
        raise fault
    return outcome.words

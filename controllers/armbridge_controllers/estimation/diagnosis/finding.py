"""What a diagnosis consists of."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Finding:
    """One likely cause of a difference, at one `joint` or of the whole arm. By `cause`, `value` is:

    sign            -1
    zero            the logged position less the true one
    mounting        the angle by which the base is tilted from the model's; `details["rpy"]` is its mounting
    torque_scale    the torque delivered over the torque reported
    payload         kg to add to the model's; `link_mass` is the same for a link short of the hand
    friction        the Coulomb torque to add or, if only that differs, the viscous coefficient
    delay           seconds, always positive; `details["late"]` names the signal that is behind
    backlash        the whole play
    saturation      the effort at which the drive gives no more
    stop            the position at which the joint was held
    payload_change  kg picked up, or put down if negative
    bump            the force on the hand or, with a joint, the effort on that
    offset          the effort that is reported when none is delivered
    rotor_inertia   the inertia to add

    A stop, a change of payload and a bump happened at `details["start"]`.
    `uncertainty` is one standard deviation of the value. `rivals` names explanations that fit as well.
    `weight` orders findings: it is the share of the arm's torque that this one accounts for.
    """

    cause: str
    joint: str | None
    value: float
    unit: str
    message: str
    weight: float
    uncertainty: float | None = None
    details: dict[str, Any] = field(default_factory=dict)
    rivals: tuple[str, ...] = ()


@dataclass(frozen=True)
class Diagnosis:
    """`findings` has the most important first. A log is not `judged` with no torques or hardly any motion.
    `unexplained` names the joints at which much is left over, and
    `blind_spots` says, in sentences, what this motion cannot show."""

    findings: tuple[Finding, ...]
    judged: bool
    unexplained: tuple[str, ...]
    blind_spots: tuple[str, ...]

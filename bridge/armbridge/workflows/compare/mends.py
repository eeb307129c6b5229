"""The edit to the arm file, or the step at the bench, that mends each finding."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from armbridge.config.arm import Arm
from armbridge.config.document import ArmDocument
from armbridge.config.import_section import SignalsSection
from armbridge.logs.foreign.mapping import for_joint
from armbridge_controllers.dynamics.bodies import attachments
from armbridge_controllers.estimation.diagnosis.finding import Finding
from armbridge_controllers.words import listed, significant

_FIT = "`armbridge identify` on an excitation run"
_ONE_PAYLOAD = "The model has one payload, so take the time before or after the change with --from and --to."
# What is left of a payload is taken as none if it is under this share of it.
_NO_PAYLOAD = 0.05


@dataclass(frozen=True)
class Mend:
    """`edit` holds the arm file's keys with their new values, and is empty if no edit there will do."""

    advice: str
    edit: dict[str, Any]

    @property
    def toml(self) -> str:
        return tomlkit.dumps(self.edit).strip()


def mends_of(
    findings: Sequence[Finding], arm: Arm, *, own_log: bool, recorded: Arm | None = None
) -> tuple[Mend, ...]:
    """One for each finding, to be made in order. A sign or a zero is mended in the wiring for our
    `own_log`, and in `[import]` for another program's. A finding that has a rival gets no edit."""
    reversed_ = {each.joint for each in findings if each.details.get("reversed") == "joint"}
    changing = any(each.cause == "payload_change" for each in findings)

    def mend(finding: Finding) -> Mend:
        if finding.rivals:
            return Mend(f"No edit is offered until you have ruled out {listed(finding.rivals)}.", {})
        if changing and finding.cause == "payload":
            return Mend(f"This is the payload before it changed. {_ONE_PAYLOAD}", {})
        return _outdated(finding, arm, recorded) or _mend(finding, arm, own_log, finding.joint in reversed_)

    return tuple(map(mend, findings))


def _outdated(finding: Finding, arm: Arm, recorded: Arm | None) -> Mend | None:
    """Positions keep the wiring that they were `recorded` with, so a mend made since must not be doubled."""
    if finding.cause not in ("sign", "zero") or recorded is None or finding.joint not in recorded.joint_names:
        return None

    def wiring(of: Arm) -> list[tuple[str, float, float]]:
        column = of.gears[:, of.joint_names.index(finding.joint or "")]
        return [(of.joint_names[i], column[i], of.zeros[i]) for i in np.flatnonzero(column)]

    if sorted(wiring(arm)) == sorted(wiring(recorded)):
        return None
    return Mend(
        f"The log was recorded with another sign or zero for {finding.joint} than {arm.label} has. "
        "Record again to check that file, or leave out --arm to correct the log's own.",
        {},
    )


def mended_file(arm: Arm, mends: Sequence[Mend], folder: Path) -> str:
    """The arm's file with every edit made and its comments kept, as it should read in `folder`."""
    document = ArmDocument.of(arm)
    for mend in mends:
        document.update(mend.edit)
    return document.text(folder)


def _mend(finding: Finding, arm: Arm, own_log: bool, is_reversed: bool) -> Mend:
    name, value = finding.joint or "", finding.value
    match finding.cause:
        case "zero" if finding.details.get("against") == "target":
            return Mend("Have the program that sends the targets count from the positions' own zero.", {})
        case "sign" | "zero":
            return _rewired(finding, arm) if own_log else _reimported(finding, arm, is_reversed)
        case "payload":
            return _payload(finding, arm)
        case "mounting":
            return _set({"mounting": {"rpy": finding.details["rpy"]}})
        case "payload_change":
            return Mend(_ONE_PAYLOAD, {})
        case "bump":
            return Mend("Find what touched the arm then, or leave that time out with --from and --to.", {})
        case "link_mass":
            return Mend(f"Correct the link's inertial in the URDF; {_FIT} writes that for you.", {})
        case "torque_scale":
            return _scale(finding, arm)
        case "friction" if "law" in finding.details:
            return _set({"joints": {name: {key: _rounded(x) for key, x in finding.details["law"].items()}}})
        case "friction":
            added = {key: finding.details[key] for key in ("coulomb", "viscous") if finding.details[key]}
            return _set({"joints": {name: {key: _sum(arm, name, key, added[key]) for key in added}}})
        case "rotor_inertia":
            return _set({"joints": {name: {"rotor_inertia": _sum(arm, name, "rotor_inertia", value)}}})
        case "offset":
            drives, j = arm.model.drives, arm.joint_names.index(name)
            return _set(
                {"joints": {name: {"offset": _rounded(drives.offset[j] + value / drives.torque_scale[j])}}}
            )
        case "delay":
            return _delay(finding, arm)
        case "saturation":
            return Mend("Slow the motion or lighten the load, or raise the limit if the motor allows it.", {})
        case "stop":
            return Mend("Keep the motion clear of it, or narrow the joint's `lower` and `upper`.", {})
    return Mend("Tighten the belt, gear or horn. The model has no play, so no edit takes it up.", {})


def _set(edit: dict[str, Any]) -> Mend:
    return Mend("Set these keys in the arm file's tables:", edit)


def _rounded(value: float) -> float:
    return significant(value, 4)


def _sum(arm: Arm, joint: str, key: str, added: float) -> float:
    return _rounded(max(0.0, getattr(arm.model.drives, key)[arm.joint_names.index(joint)] + added))


def _rewired(finding: Finding, arm: Arm) -> Mend:
    if finding.cause == "sign" and finding.details["reversed"] != "joint":
        return Mend("Check the encoder's direction against the motor's, in the wiring or the firmware.", {})
    j = arm.joint_names.index(finding.joint or "")
    if finding.cause == "zero":
        motors = np.flatnonzero(arm.gears[:, j])
        zeros = arm.zeros + arm.gears[:, j] * finding.value
        return _set({"joints": {arm.joint_names[i]: {"zero": _rounded(zeros[i])} for i in motors}})
    edit = {"joints": {finding.joint: {"sign": -arm.joints[j].sign}}}
    return Mend("Run `armbridge calibrate`, or set these keys:", edit)


def _reimported(finding: Finding, arm: Arm, is_reversed: bool) -> Mend:
    if "negated" in finding.details:
        return _negated(finding, arm)
    table = arm.file.imports.joints.get(finding.joint or "")
    sign, offset = (table.sign, table.offset) if table else (1, 0.0)
    if finding.cause == "zero":
        keys: dict[str, float] = {"offset": _rounded((offset - finding.value) * (-1 if is_reversed else 1))}
    elif finding.details["reversed"] == "joint":
        keys = {"sign": -sign} | ({"offset": -offset} if offset else {})
    else:
        return Mend("Negate this joint's position in the program that writes the log.", {})
    advice = "Correct the joint on the arm or, to read this log as it is, set these keys:"
    return Mend(advice, {"import": {"joints": {finding.joint: keys}}})


def _negated(finding: Finding, arm: Arm) -> Mend:
    """A joint's own key overrides the general one, so for the whole arm both are turned round."""
    imports, keys = arm.file.imports, [f"{signal}_sign" for signal in finding.details["negated"]]

    def turned(section: SignalsSection) -> dict[str, Any]:
        return {key: -(getattr(section, key) or 1) for key in keys}

    if finding.joint:
        edit, own = {}, [finding.joint]
    else:
        edit = turned(imports)
        own = [name for name, table in imports.joints.items() if any(getattr(table, key) for key in keys)]
    if own:
        edit["joints"] = {name: turned(for_joint(imports, name)) for name in own}
    return Mend(
        "Correct the program that writes the log or, to read it as it is, set these keys:", {"import": edit}
    )


def _payload(finding: Finding, arm: Arm) -> Mend:
    """The arm file has one point mass, so what was found is merged with it, if both ride on one body."""
    payload, attached = arm.file.payload, attachments(arm.description)
    link = finding.details["link"]
    old, new = attached[payload.link or arm.model.tool], attached[link]
    mass = payload.mass + finding.value
    if abs(mass) < _NO_PAYLOAD * payload.mass:
        return _set({"payload": {"mass": 0.0}})
    if mass <= 0 or (old.body != new.body if payload.mass > 0 else not finding.details["placed"]):
        return Mend(f"Correct the inertial of {link} in the URDF; {_FIT} writes that for you.", {})
    before = (np.linalg.inv(new.pose) @ old.pose @ [*payload.com, 1.0])[:3]
    com = (payload.mass * before + finding.details["first_moment"]) / mass
    return _set({"payload": {"mass": _rounded(mass), "com": (com.round(4) + 0.0).tolist(), "link": link}})


def _scale(finding: Finding, arm: Arm) -> Mend:
    if finding.details["of"] == "response":
        return Mend("Check the drive's torque constant or gains, and the joint's `gear` and `motor`.", {})
    edit = {}
    for j, name in enumerate(arm.joint_names):
        if finding.joint in (None, name):
            edit[name] = {"torque_scale": _rounded(arm.model.drives.torque_scale[j] * finding.value)}
    return _set({"joints": edit})


def _delay(finding: Finding, arm: Arm) -> Mend:
    if finding.details["late"] != "motion" or finding.details["early"] == "effort":
        return Mend(
            "The two are stamped at different times, or one is filtered: correct that in the logger.", {}
        )
    if finding.joint:
        return Mend("Check this servo's own filters, ramps and return delay.", {})
    # A lag behind the target is the whole of it; any other is what the arm's known delay leaves.
    delay = finding.value + (0.0 if finding.details["early"] == "target" else arm.file.delay)
    return Mend("Cut the latency of the adapter and the bus, or set these keys:", {"delay": _rounded(delay)})

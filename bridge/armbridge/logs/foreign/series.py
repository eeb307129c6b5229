"""The columns of another program's log, whatever its format, and their values in SI units."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.import_section import ImportSection
from armbridge.logs.foreign import units
from armbridge.logs.foreign.hints import stand_in_for_torque
from armbridge.logs.foreign.mapping import for_joint
from armbridge.logs.samples import present
from armbridge_controllers.arrays import Array, Indices
from armbridge_urdf.description import Joint
from armbridge_urdf.errors import InputError

POSITIONS = ("position", "target")
TORQUES = ("effort", "command", "request")
SIGNALS = ("position", "velocity", "effort", "command", "target", "request")


@dataclass(frozen=True, eq=False)
class Column:
    """Values (N,) as logged. `label` says where they came from, and `unit` is the log's own word."""

    values: Array
    label: str
    unit: str | None = None


@dataclass(frozen=True, eq=False)
class Series:
    """Columns by (joint, signal) at the times `t` (N,), in seconds from the log's start, which never fall."""

    path: Path
    mapping: ImportSection
    t: Array
    columns: dict[tuple[str, str], Column]
    phase: Array | None = None
    segment: Array | None = None
    sent_after: Array | None = None
    notes: list[str] = field(default_factory=list)


def unit_of(series: Series, joint: Joint, signal: str) -> str | None:
    """The unit stated by the joint's mapping, else by the general one, else by the log."""
    mapping = series.mapping
    key = "effort_unit" if signal in TORQUES else "position_unit" if signal in POSITIONS else "velocity_unit"
    if own := getattr(mapping.joints.get(joint.name), key, None):
        return str(own)
    # A general unit of angle says nothing of a sliding joint, nor one of length of a turning one,
    # unless a drum links the two or the log has no other joint.
    general = getattr(mapping, key)
    if general and (
        signal in TORQUES
        or mapping.motor_side
        or units.is_length(general) == (joint.kind == "prismatic")
        or (joint.kind == "prismatic" and for_joint(mapping, joint.name).drum_radius)
        or len({name for name, _ in series.columns}) == 1
    ):
        return str(general)
    if (column := series.columns.get((joint.name, signal))) and column.unit:
        return units.spelled(column.unit) or column.unit
    return None if signal in (*TORQUES, "position") else unit_of(series, joint, "position")


def in_si(series: Series, arm: Arm, signal: str, notes: list[str]) -> Array | None:
    """(N, n), with NaN for what is absent."""
    values = None
    for index, joint in enumerate(arm.description.independent):
        if not (column := series.columns.get((joint.name, signal))):
            continue
        keys, unit = for_joint(series.mapping, joint.name), unit_of(series, joint, signal)
        if unit == "V" and signal in TORQUES:
            continue
        if unit in units.CURRENTS and signal in TORQUES and not units.torque_per_ampere(keys):
            notes.append(
                f"currents in {unit} are left out where there is no --map torque_constant (N m per A)"
            )
            continue
        if signal in TORQUES and unit is None and keys.torque_constant is not None:
            raise InputError(
                f"{series.path}: torque_constant is given, so say if effort_unit is A or mA, or V"
            )
        named = (
            signal in TORQUES and unit is None and stand_in_for_torque(column.label.replace(joint.name, ""))
        )
        if named:
            notes.append(
                f"{signal}s are left out where the column is named as {named[0]}: --map {named[1]}; "
                "or effort_unit=Nm if it is a torque after all"
            )
            continue
        try:
            scale = 1.0 if unit is None else units.factor(signal, unit, keys)
            scale *= 1.0 if unit is None or series.mapping.motor_side else _drum(series, joint, signal, unit)
        except ValueError as error:
            raise InputError(f"{series.path}: {column.label}: {error}") from error
        scale *= getattr(keys, f"{signal}_sign", None) or 1
        if values is None:
            values = np.full((len(series.t), len(arm.joint_names)), np.nan)
        values[:, index] = np.where(np.isfinite(column.values), column.values * scale, np.nan)
    return present(values)


def _drum(series: Series, joint: Joint, signal: str, unit: str) -> float:
    """What takes a drum's angle or torque to the joint that it pulls. Raises ValueError."""
    radius, slides = for_joint(series.mapping, joint.name).drum_radius, joint.kind == "prismatic"
    if signal in TORQUES:
        return 1 / radius if slides and radius and unit in units.CURRENTS else 1.0
    own = series.mapping.joints.get(joint.name)
    if slides and radius and not units.is_length(unit):
        return radius
    # A unit for this one joint may be a way to scale it, as counts are for a gripper.
    if units.is_length(unit) == slides or (own and (own.position_unit or own.velocity_unit)):
        return 1.0
    advice = "give drum_radius, or a" if slides else "give the right"
    raise ValueError(
        f"is in {unit}, but {joint.name} {'slides' if slides else 'turns'}; {advice} position_unit"
    )


def volts_of(series: Series, arm: Arm, signal: str, rows: Indices) -> Array | None:
    """(N, n), as logged but for their signs, with NaN for a joint whose signal is no voltage."""
    volts = None
    for index, joint in enumerate(arm.description.independent):
        if (column := series.columns.get((joint.name, signal))) and unit_of(series, joint, signal) == "V":
            volts = np.full((len(rows), len(arm.joint_names)), np.nan) if volts is None else volts
            sign = getattr(for_joint(series.mapping, joint.name), f"{signal}_sign") or 1
            volts[:, index] = sign * np.where(np.isfinite(column.values), column.values, np.nan)[rows]
    return present(volts)

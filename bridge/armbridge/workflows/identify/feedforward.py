"""kS, kG, kV and kA, as WPILib defines them, for each joint whose logs hold its motors' voltage."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import isfinite
from typing import Any

import numpy as np

from armbridge.logs.log import Log
from armbridge_controllers.arrays import Array
from armbridge_controllers.estimation.feedforward import Feedforward, fit_feedforward, gravity_shape
from armbridge_controllers.words import figure, significant
from armbridge_urdf.description import Joint

_NAMES = ("kS", "kG", "kV", "kA")
_BETWEEN_LOGS = 10.0  # s, which makes a gap
_POOR_FIT = 0.25  # of the speed
_UNSURE = 0.1  # of kV or kA
# kV over the motor's own back-EMF: drag and a tired motor raise it, and little can lower it.
_USUAL_KV = (0.8, 1.6)
_NOTABLE_TILT = 0.02  # rad


@dataclass(frozen=True)
class Gains:
    """`joints` is empty if the logs hold no voltages."""

    joints: dict[Joint, Feedforward] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    def as_json(self) -> dict[str, Any]:
        return {
            joint.name: dict(zip(_NAMES, _values(each), strict=True))
            | {"deviations": dict(zip(_NAMES, each.deviations, strict=True)), "unit": joint.unit}
            | {"horizontal": each.horizontal, "delay": each.delay, "error": each.error}
            for joint, each in self.joints.items()
        }

    def table(self) -> tuple[list[str], list[list[str]]]:
        rows = []
        for joint, each in self.joints.items():
            units = ("V", "V", f"V s/{joint.unit}", f"V s^2/{joint.unit}")
            for name, value, deviation, unit in zip(
                _NAMES, _values(each), each.deviations, units, strict=True
            ):
                shown = (
                    f"{round(value, 6):z.4g} +/- {significant(deviation, 1):g}" if isfinite(value) else "-"
                )
                rows.append([joint.name, name, shown, unit])
        return ["joint", "feedforward", "value", "unit"], rows

    def sentences(self) -> Iterator[str]:
        for joint, each in self.joints.items():
            if abs(each.horizontal) > _NOTABLE_TILT:
                yield (
                    f"{joint.name} is level at a position of {each.horizontal:.3f} rad: take that off the "
                    "angle that ArmFeedforward is given."
                )


def feedforward_gains(logs: Sequence[Log]) -> Gains:
    """Fitted to the voltages themselves, so the motor's constants and the masses have no bearing on them."""
    arm, logs = logs[0].arm, [log for log in logs if log.voltages]
    if not logs or (first := logs[0].voltages) is None:
        return Gains()
    recordings = [log.recording for log in logs]
    starts = np.cumsum([0, *(each.t[-1] - each.t[0] + _BETWEEN_LOGS for each in recordings)])
    t = np.concatenate([each.t - each.t[0] + start for each, start in zip(recordings, starts, strict=False)])
    q = np.vstack([each.q for each in recordings])
    qd = np.vstack([np.full_like(each.q, np.nan) if each.qd is None else each.qd for each in recordings])
    volts = np.vstack([log.voltages.logged for log in logs if log.voltages])
    usable = np.concatenate([np.ones(len(x.t), bool) if x.powered is None else x.powered for x in recordings])
    joints, warnings = {}, []
    for j, joint in enumerate(arm.description.independent):
        if np.isnan(volts[:, j]).all():
            continue
        speed: Array | None = qd[:, j] if np.isfinite(qd[:, j]).mean() > 0.5 else None
        found = fit_feedforward(t, q[:, j], speed, volts[:, j], usable, *gravity_shape(arm.model, j, q))
        if found is None:
            warnings.append(
                f"{joint.name} has no feedforward gains: it hardly moves, or its voltage is steady."
            )
        elif found.kv < 0:
            warnings.append(
                f"{joint.name} has no feedforward gains: it moves against its voltage. If one of the two is "
                f"inverted, give --map {joint.name}.effort_sign=-1."
            )
        else:
            joints[joint] = found
            warnings += _doubts(joint, found, first.back_emf[j], float(np.median(np.diff(t))))
    return Gains(joints, tuple(warnings))


def _values(gains: Feedforward) -> tuple[float, ...]:
    return gains.ks, gains.kg, gains.kv, gains.ka


def _doubts(joint: Joint, gains: Feedforward, back_emf: float, period: float) -> Iterator[str]:
    name, (*_, kv_deviation, ka_deviation) = joint.name, gains.deviations
    if gains.error > _POOR_FIT:
        yield (
            f"The feedforward gains of {name} miss its speed by {gains.error:.0%}. Unless that is noise, "
            "look for a wrong unit, a hard stop, a current limit, or a voltage that was "
            "asked for and not applied."
        )
    if isfinite(back_emf) and not _USUAL_KV[0] < gains.kv / back_emf < _USUAL_KV[1]:
        yield (
            f"kV of {name} is {figure(gains.kv / back_emf)} times what its motor and gearing give. Check "
            "those and the position's unit: if the unit is wrong, so are the gains, and else only the masses."
        )
    if not isfinite(gains.ks):
        yield f"{name} moves one way only, so its kG includes kS. Record both directions."
    if kv_deviation > _UNSURE * gains.kv or ka_deviation > _UNSURE * gains.ka:
        yield f"kV or kA of {name} is unsure. Record steps of the voltage, as SysId's dynamic tests do."
    elif gains.ka / gains.kv < period / 4:
        yield f"{name} reaches its speed well within one sample, so its kA is small and hardly shown."

"""The outcome of `identify`, as values, tables and JSON."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.drive_section import DriveSection
from armbridge.workflows.identify.feedforward import Gains
from armbridge.workflows.identify.servos import KEYS
from armbridge_controllers.dynamics.regressor import parameters
from armbridge_controllers.estimation.fitting.fit import Fit
from armbridge_controllers.estimation.fitting.scoring import Errors
from armbridge_controllers.estimation.servo.fit import ServoFit
from armbridge_controllers.words import significant
from armbridge_urdf.description import Joint

Table = tuple[list[str], list[list[str]]]

_RAMP_KEYS = ("servo_speed", "servo_acceleration")


@dataclass(frozen=True, eq=False)
class Identification:
    """`fitted` is `arm` with new inertias in its URDF and with `changes` made to its arm file.

    `logs` names what was fitted, and `validation` the log that was scored instead, if any.
    """

    arm: Arm
    fitted: Arm
    changes: dict[str, Any]
    fit: Fit
    logs: tuple[str, ...]
    validation: str | None
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    gains: Gains = field(default_factory=Gains)

    @property
    def verdict(self) -> str:
        before, after = self.fit.before.pooled, self.fit.after.pooled
        joints = self.arm.description.independent
        where = self.validation or "data left out of the fit, a fifth at a time"
        if isinstance(self.fit, ServoFit):
            units = " or ".join(sorted({joint.unit for joint in joints}, reverse=True))
            change = f"went from {before:.3g} to" if np.isfinite(before) else "is"
            return (
                f"Held-out RMS position error {change} {after:.3g} {units}, predicted open loop on {where}. "
                f"Assuming that position = target gives {self.fit.baseline.pooled:.3g}."
            )
        units = " or ".join(sorted({joint.effort_unit for joint in joints}))
        return f"Held-out RMS torque error went from {before:.3g} to {after:.3g} {units}, on {where}."

    def error_table(self) -> Table:
        fit = self.fit
        columns = {"error before": fit.before.joints, "error after": fit.after.joints}
        if isinstance(fit, ServoFit):
            columns = {"position = target": fit.baseline.joints} | columns
        else:
            columns["uncertainty"] = fit.deviations.torque
        rows = [
            [joint.name, *(_number(column[j]) for column in columns.values()), self.unit(joint)]
            for j, joint in enumerate(self.arm.description.independent)
        ]
        return ["joint", *columns, "unit"], rows

    def unit(self, joint: Joint) -> str:
        """Of a joint's errors."""
        return joint.unit if isinstance(self.fit, ServoFit) else joint.effort_unit

    def servo_table(self) -> Table:
        """The loops' keys that changed, with one column for each set of joints that share their values."""
        changed, servos = self.changes.get("joints", {}), self._servos()
        keys = [key for key in ("servo_p", *KEYS) if any(key in each for each in changed.values())]
        columns: dict[tuple[str, ...], list[str]] = {}

        def shown(key: str, entry: dict[str, float]) -> str:
            return "no limit" if key in _RAMP_KEYS and entry["value"] == 0 else _estimate(**entry)

        for name in changed if keys else ():
            columns.setdefault(tuple(shown(key, servos[name][key]) for key in keys), []).append(name)
        if len(columns) > 1:
            return ["joint", *(key.removeprefix("servo_") for key in keys)], [
                [", ".join(names), *values] for values, names in columns.items()
            ]
        return ["key", "every servo"], [[key, *values] for key, *values in zip(keys, *columns, strict=True)]

    def drive_table(self) -> Table:
        """Only the keys that changed for some joint."""
        changed = self.changes.get("joints", {})
        keys = [key for key in DriveSection.model_fields if any(key in each for each in changed.values())]
        drives = self._drives()
        rows = [[name, *(_estimate(**drives[name][key]) for key in keys)] for name in changed if keys]
        return ["joint", *keys], rows

    def mass_table(self) -> Table:
        masses = {name: each for name, each in self._masses().items() if each["before"] or each["value"]}
        rows = [[name, _number(each["before"]), _estimate(**each)] for name, each in masses.items()]
        return ["body", "kg before", "kg after"], rows

    def value_tables(self) -> list[Table]:
        tables = (self.gains.table(), self.servo_table(), self.drive_table(), self.mass_table())
        return [each for each in tables if each[1]]

    def settings(self) -> list[str]:
        """Sentences on the payload, the links and the delay."""
        file, sentences = self.fitted.file, [*self.gains.sentences()]
        if "payload" in self.changes:
            com = ", ".join(f"{x:.4f}" for x in file.payload.com)
            link = file.payload.link or self.arm.model.tool
            sentences.append(
                f"The payload is {file.payload.mass:.3f} kg at ({com}) m in the frame of {link}."
            )
        if (
            "drives" in self.fit.parts
            and "links" not in self.fit.parts
            and not isinstance(self.fit, ServoFit)
        ):
            sentences.append("The links were left as described: changing them explains the logs no better.")
        if "delay" in self.changes:
            sentences.append(f"Commands act {1e3 * file.delay:.3g} ms late.")
        return sentences

    def as_json(self) -> dict[str, Any]:
        fit = self.fit
        baseline = (
            fit.baseline if isinstance(fit, ServoFit) else Errors(np.full(self.arm.model.n, np.nan), np.nan)
        )
        return {
            "arm": self.arm.name,
            "logs": self.logs,
            "fitted": sorted(fit.parts),
            "held_out": {
                "log": self.validation,
                "of": "position" if isinstance(fit, ServoFit) else "torque",
                "position_equals_target": baseline.pooled,
                "before": fit.before.pooled,
                "after": fit.after.pooled,
                "joints": {
                    name: {
                        "position_equals_target": baseline.joints[j],
                        "before": fit.before.joints[j],
                        "after": fit.after.joints[j],
                        "uncertainty": fit.deviations.torque[j],
                    }
                    for j, name in enumerate(self.arm.joint_names)
                },
            },
            "drives": self._drives(),
            "servos": self._servos(),
            "feedforward": self.gains.as_json(),
            "masses": self._masses(),
            "payload": self.fitted.file.payload.model_dump(),
            "delay": self.fitted.file.delay,
            "effort_lag": fit.effort_lag,
            "cutoffs": fit.cutoffs,
            "warnings": self.warnings,
            "notes": self.notes,
        }

    def _drives(self) -> dict[str, dict[str, dict[str, float]]]:
        before, after, unknown = (
            self.arm.model.drives,
            self.fitted.model.drives,
            np.full(self.arm.model.n, np.nan),
        )
        deviations = self.fit.deviations.drives if "friction" in self.fit.parts else {}
        return {
            name: {
                key: _entry(getattr(before, key)[j], getattr(after, key)[j], deviations.get(key, unknown)[j])
                for key in DriveSection.model_fields
            }
            for j, name in enumerate(self.arm.joint_names)
        }

    def _servos(self) -> dict[str, dict[str, dict[str, float]]]:
        """As the arm files have them, with NaN for a key that one leaves out."""
        if not isinstance(fit := self.fit, ServoFit):
            return {}
        found: dict[str, dict[str, dict[str, float]]] = {}
        for j, name in enumerate(self.arm.joint_names):
            for key in ("servo_p", *KEYS):
                before, value = np.array(
                    [getattr(x.joints[j], key) for x in (self.arm, self.fitted)], dtype=float
                )
                # A key is its field, or that at another gain or supply.
                deviation = np.nan
                if key in KEYS and (own := getattr(fit.servos, KEYS[key])[j]):
                    deviation = fit.servo_deviations[KEYS[key]][j] * value / own if value else np.nan
                found.setdefault(name, {})[key] = _entry(before, value, deviation)
        return found

    def _masses(self) -> dict[str, dict[str, float]]:
        """A body is a moving link with all that is fixed to it, the payload included."""
        deviations = self.fit.deviations
        if "links" not in self.fit.parts and "payload" in self.fit.parts:
            return {
                "payload": _entry(
                    self.arm.file.payload.mass, self.fitted.file.payload.mass, deviations.payload
                )
            }
        if "links" not in self.fit.parts:
            return {}
        before, after = (parameters(arm.model)[::10] for arm in (self.arm, self.fitted))
        bodies = [joint.child for joint in self.arm.description.moving]
        return {
            name: _entry(*each) for name, *each in zip(bodies, before, after, deviations.masses, strict=True)
        }


def _entry(before: float, value: float, deviation: float) -> dict[str, float]:
    return {"before": float(before), "value": float(value), "deviation": float(deviation)}


def _number(value: float) -> str:
    return f"{value:.3g}" if np.isfinite(value) else "-"


def _estimate(before: float, value: float, deviation: float) -> str:
    if not np.isfinite(deviation) or value == before == 0:
        return _number(value)
    return f"{value:.3g} +/- {significant(deviation, 1):g}"

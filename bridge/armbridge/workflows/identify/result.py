"""The outcome of `identify`, as values, tables and JSON."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.drive_section import DriveSection
from armbridge_controllers.dynamics.regressor import parameters
from armbridge_controllers.estimation.fitting.fit import Fit
from armbridge_controllers.words import significant

Table = tuple[list[str], list[list[str]]]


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

    @property
    def verdict(self) -> str:
        before, after = self.fit.before.pooled, self.fit.after.pooled
        units = " or ".join(sorted({joint.effort_unit for joint in self.arm.description.independent}))
        where = self.validation or "each fifth of the data, fitted without it"
        return f"Held-out RMS torque error went from {before:.3g} to {after:.3g} {units}, on {where}."

    def error_table(self) -> Table:
        columns = self.fit.before.joints, self.fit.after.joints, self.fit.deviations.torque
        rows = [
            [joint.name, *(_number(column[j]) for column in columns), joint.effort_unit]
            for j, joint in enumerate(self.arm.description.independent)
        ]
        return ["joint", "error before", "error after", "uncertainty", "unit"], rows

    def drive_table(self) -> Table:
        """Only the keys that changed for some joint."""
        changed = self.changes.get("joints", {})
        keys = [key for key in DriveSection.model_fields if any(key in each for each in changed.values())]
        drives = self._drives()
        rows = [[name, *(_estimate(**drives[name][key]) for key in keys)] for name in changed]
        return ["joint", *keys], rows

    def mass_table(self) -> Table:
        rows = [[name, _number(each["before"]), _estimate(**each)] for name, each in self._masses().items()]
        return ["body", "kg before", "kg after"], rows

    def settings(self) -> list[str]:
        """Sentences on the payload, the links and the delay."""
        file, sentences = self.fitted.file, []
        if "payload" in self.changes:
            com = ", ".join(f"{x:.4f}" for x in file.payload.com)
            link = file.payload.link or self.arm.model.tool
            sentences.append(
                f"The payload is {file.payload.mass:.3f} kg at ({com}) m in the frame of {link}."
            )
        if "drives" in self.fit.parts and "links" not in self.fit.parts:
            sentences.append("The links were left as described: changing them explains the logs no better.")
        if "delay" in self.changes:
            sentences.append(f"Commands act {1e3 * file.delay:.3g} ms late.")
        return sentences

    def as_json(self) -> dict[str, Any]:
        fit = self.fit
        return {
            "arm": self.arm.name,
            "logs": self.logs,
            "fitted": sorted(fit.parts),
            "held_out": {
                "log": self.validation,
                "before": fit.before.pooled,
                "after": fit.after.pooled,
                "joints": {
                    name: {
                        "before": fit.before.joints[j],
                        "after": fit.after.joints[j],
                        "uncertainty": fit.deviations.torque[j],
                    }
                    for j, name in enumerate(self.arm.joint_names)
                },
            },
            "drives": self._drives(),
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

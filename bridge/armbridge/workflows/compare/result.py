"""The result of comparing a log with its arm's model."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from armbridge.config.arm import Arm
from armbridge.workflows.compare.health import LoopHealth
from armbridge.workflows.compare.mends import Mend
from armbridge.workflows.compare.traces import Traces
from armbridge.workflows.compare.unlogged import unlogged_doubt
from armbridge_controllers.arrays import Array
from armbridge_controllers.estimation.changes.fingerprint import Fingerprint
from armbridge_controllers.estimation.diagnosis.finding import Finding
from armbridge_controllers.estimation.driving import Source
from armbridge_controllers.estimation.scores import Scores
from armbridge_controllers.words import figure, listed

# A small torque residual is under this share of the joint's effort. That of a gripper is next to nothing,
# so an effort counts as at least this share of the arm's largest.
_SMALL_RESIDUAL, _MINOR_JOINT = 0.25, 0.1
# A small position error, RMS and at worst. A healthy cheap servo is predicted to 0.005 to 0.01 rad RMS.
_SMALL_ERROR = {"rad": (0.02, 0.15), "m": (0.005, 0.03)}


@dataclass(frozen=True, eq=False)
class Comparison(Scores):
    """Scores, with the `findings` that explain them (the most important first) and one of `mends` each.

    `effort_rms` (n,) is the size of the measured effort, `tracking_rms` that of the distance from the target,
    and `sources` what each joint's prediction was driven by. `unexplained` names joints with much left over,
    and `blind_spots` says what the motion cannot show. `gaps` holds (start, seconds). Only armbridge's own
    logs have `health`. `unlogged` names those joints `held_at_zero` that put the findings in doubt. In a
    log that is `too_short`, most causes are not looked for.
    """

    arm: Arm
    path: Path | None
    seconds: float
    samples: int
    cutoff: float
    effort_rms: Array
    tracking_rms: Array
    sources: tuple[Source | None, ...]
    held_at_zero: tuple[str, ...]
    unlogged: tuple[str, ...]
    findings: tuple[Finding, ...]
    mends: tuple[Mend, ...]
    judged: bool
    unexplained: tuple[str, ...]
    blind_spots: tuple[str, ...]
    gaps: tuple[tuple[float, float], ...]
    notes: tuple[str, ...]
    too_short: bool
    health: LoopHealth | None
    traces: Traces | None
    fingerprint: Fingerprint | None = None

    @property
    def summary(self) -> str:
        """What was compared, in a line."""
        source = f"{self.path.name}: " if self.path else ""
        extent = f"{figure(self.seconds)} s, {self.samples:,} samples"
        return f"{source}{extent}, against the model of {self.arm.name}"

    @property
    def verdict(self) -> str:
        """The result, in a sentence or two."""
        rest = f"No known cause explains much of the torque at {listed(self.unexplained or [''])}."
        if self.unlogged and (self.findings or self.unexplained):
            return unlogged_doubt(self.unlogged)
        if self.findings:
            causes = listed(dict.fromkeys(each.cause.replace("_", " ") for each in self.findings))
            return f"The arm differs from its model: {causes}." + (f" {rest}" if self.unexplained else "")
        if self.unexplained:
            return f"The arm differs from its model. {rest}"
        if self.unlogged and self.judged:
            return f"No fault was found, but the log has no position for {listed(self.unlogged)}."
        if self.health and self.health.faults:
            more = "until then the arm behaved as predicted" if self.as_predicted else self._poor_scores
            return f"The run was stopped by a fault; {more or 'the log shows little more'}."
        if self.as_predicted:
            return "No fault was found: the arm behaves as its model predicts."
        if self.too_short:
            misses = f", but {self._poor_scores}" if self._poor_scores else ""
            return f"The log is too short to name a cause{misses}."
        return f"No fault was found, but {self._poor_scores or 'this log can show very little'}."

    @property
    def as_predicted(self) -> bool:
        """Whether the log could show a difference, none was found, and every score is small."""
        scored = np.isfinite([self.torque_rms, self.position_rms]).any()
        differs = self.findings or self.unexplained or self.unlogged or self._poor_scores
        return bool(self.judged and scored and not differs)

    @property
    def has_torque(self) -> bool:
        return bool(np.isfinite(self.effort_rms).any())

    @property
    def _poor_scores(self) -> str:
        """The worst torque residual and position error, in a clause, if they are not small."""
        joints, parts = self.arm.description.independent, []
        units, effort = np.array([joint.unit for joint in joints]), np.nan_to_num(self.effort_rms)
        size = np.maximum(effort, [_MINOR_JOINT * effort[units == unit].max() for unit in units])
        torque = np.nan_to_num(self.torque_rms) * (effort > 0) / (_SMALL_RESIDUAL * size + 1e-300)
        if torque[j := int(np.argmax(torque))] > 1:
            residual, whole = (f"{figure(x[j])} {joints[j].effort_unit}" for x in (self.torque_rms, effort))
            parts.append(f"the torque of {joints[j].name} by {residual} RMS on an effort of {whole}")
        small = np.array([_SMALL_ERROR[unit] for unit in units]).T
        position = np.max(np.nan_to_num([self.position_rms, self.position_peak]) / small, axis=0)
        if position[j := int(np.argmax(position))] > 1:
            usual, worst = (f"{figure(x[j])} {units[j]}" for x in (self.position_rms, self.position_peak))
            parts.append(f"the position of {joints[j].name} by {usual} RMS and {worst} at worst")
        return f"the model misses {', and '.join(parts)}" if parts else ""

    def joint_table(self) -> tuple[list[str], list[list[str]]]:
        """Headers and rows of the scores. Those of torque are left out if the log has none."""

        def shown(value: float, unit: str) -> str:
            return f"{figure(value)} {unit}" if np.isfinite(value) else "-"

        torques = {"effort": self.effort_rms, "torque residual": self.torque_rms} if self.has_torque else {}
        error = f"error after {self.horizon:g} s"
        rows = [
            [
                joint.name,
                *(shown(each[j], joint.effort_unit) for each in torques.values()),
                *(shown(each[j], joint.unit) for each in (self.position_rms, self.position_peak)),
                self.sources[j] or "-",
            ]
            for j, joint in enumerate(self.arm.description.independent)
        ]
        return ["joint", *torques, error, "worst error", "predicted from"], rows

    def as_json(self) -> dict[str, Any]:
        """Plain data, with None for what was not scored."""
        names = self.arm.joint_names
        scores = "effort_rms", "torque_rms", "torque_peak", "position_rms", "position_peak", "tracking_rms"
        joints = {
            name: {key: _number(getattr(self, key)[j]) for key in scores}
            | {"predicted_from": self.sources[j]}
            for j, name in enumerate(names)
        }
        findings = [
            {key: value for key, value in asdict(finding).items() if key != "weight"}
            | {"mend": f"{mend.advice}\n{mend.toml}".strip(), "edit": mend.edit}
            for finding, mend in zip(self.findings, self.mends, strict=True)
        ]
        return {
            "verdict": self.verdict,
            "findings": findings,
            "joints": joints,
            "held_at_zero": list(self.held_at_zero),
            "not_scored": [name for name in names if joints[name]["torque_rms"] is None],
            "unexplained": list(self.unexplained),
            "blind_spots": list(self.blind_spots),
            "notes": list(self.notes),
            "gaps": [{"start": start, "seconds": seconds} for start, seconds in self.gaps],
            "loop": asdict(self.health) if self.health else None,
            "arm": self.arm.name,
            "seconds": self.seconds,
            "samples": self.samples,
            "horizon": self.horizon,
            "cutoff": self.cutoff,
        }


def _number(value: float) -> Any:
    return float(value) if np.isfinite(value) else None

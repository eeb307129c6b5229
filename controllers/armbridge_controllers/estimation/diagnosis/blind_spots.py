"""What a motion cannot show, found by planting a gross error and seeing whether the torques would change."""

from collections.abc import Iterator, Sequence

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.diagnosis.evidence import MOVING, Evidence
from armbridge_controllers.estimation.diagnosis.hypothesis import Hypothesis
from armbridge_controllers.estimation.diagnosis.posterior import Explanation, Posterior
from armbridge_controllers.estimation.statistics import rms
from armbridge_controllers.words import listed

# A zero or a tilt that no calibration would leave.
GROSS_ERROR = {"rad": 0.2, "m": 0.05}


def blind_spots(
    model: Model,
    evidence: Evidence,
    posterior: Posterior,
    best: Explanation,
    hypotheses: Sequence[Hypothesis],
) -> Iterator[str]:
    names, moving = np.array(model.joint_names), posterior.noise.moving
    scored = evidence.valid.any(axis=0)
    if not moving.any():
        yield (
            "The arm never moves, so this log cannot show friction, inertia or delay, nor tell a payload "
            "from a wrong zero or a torque scale. Record a motion, such as `run --motion excite`."
        )
        return
    if (still := scored & ~moving).any():
        yield f"The friction and inertia of {listed(names[still])} cannot be seen, since nothing moves there."
    direction = np.where(
        evidence.valid & (evidence.stuck < MOVING), evidence.columns(model.drives)["coulomb"], 0.0
    )
    if (one_way := scored & moving & (np.ptp(np.sign(direction.round()), axis=0) < 2)).any():
        yield f"Friction cannot be told from an offset at {listed(names[one_way])}, which moves only one way."

    spread = np.sqrt(posterior.noise.variance(best.residual))
    taken = {hypothesis.slot for hypothesis in best.fitted}

    def hidden(hypothesis: Hypothesis, values: Array) -> bool:
        change = posterior.residual.at({**best.fitted, hypothesis: values}) - best.residual
        return hypothesis.slot not in taken and bool(rms(change / spread, evidence.valid).max() < 1.0)

    zeros, signs = [], []
    for hypothesis in hypotheses:
        joint = model.description.independent[hypothesis.joint or 0]
        if hypothesis.cause == "zero" and hidden(hypothesis, np.array([GROSS_ERROR[joint.unit]])):
            zeros.append(joint.name)
        elif (hypothesis.cause, hypothesis.form) == ("sign", "joint") and hidden(hypothesis, np.empty(0)):
            signs.append(joint.name)
    if zeros:
        yield f"This motion cannot show a wrong zero of {listed(zeros, 'or')}: no torque would differ."
    if signs:
        yield (
            f"This motion cannot show a wrong sign of {listed(signs, 'or')}, if both the position and the "
            "effort are reversed."
        )

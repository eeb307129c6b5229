"""What a motion cannot show, found by planting a gross fault and seeing whether the torques would change."""

from collections.abc import Iterator, Sequence

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.diagnosis.evidence import Evidence
from armbridge_controllers.estimation.diagnosis.noise import rms
from armbridge_controllers.estimation.diagnosis.search import Explanation, Search
from armbridge_controllers.estimation.diagnosis.suspect import Suspect
from armbridge_controllers.words import listed

_GROSS_ZERO = {"rad": 0.2, "m": 0.05}


def blind_spots(
    model: Model, evidence: Evidence, search: Search, best: Explanation, suspects: Sequence[Suspect]
) -> Iterator[str]:
    names, moving = np.array(model.joint_names), search.noise.moving
    scored = evidence.valid.any(axis=0)
    if not moving.any():
        yield (
            "The arm never moves, so this log cannot show friction, inertia or delay, nor tell a payload "
            "from a wrong zero or a torque scale. Record a motion, such as `run --motion excite`."
        )
        return
    if (still := scored & ~moving).any():
        yield f"The friction and inertia of {listed(names[still])} cannot be seen: no motion there."
    direction = np.where(evidence.valid & (evidence.stuck < 0.5), evidence.shapes[..., 0], 0.0)
    if (one_way := scored & moving & (np.ptp(np.sign(direction.round()), axis=0) < 2)).any():
        yield f"Friction cannot be told from an offset at {listed(names[one_way])}: no reversal there."

    spread = np.sqrt(search.noise.variance(best.residual))
    taken = {suspect.slot for suspect in best.faults}

    def hidden(suspect: Suspect, values: Array) -> bool:
        change = search.balance.residual({**best.faults, suspect: values}) - best.residual
        return suspect.slot not in taken and bool(rms(change / spread, evidence.valid).max() < 1.0)

    zeros, signs = [], []
    for suspect in suspects:
        joint = model.description.independent[suspect.joint or 0]
        if suspect.cause == "zero" and hidden(suspect, np.array([_GROSS_ZERO[joint.unit]])):
            zeros.append(joint.name)
        elif (suspect.cause, suspect.form) == ("sign", "joint") and hidden(suspect, np.empty(0)):
            signs.append(joint.name)
    if zeros:
        yield f"This motion cannot show a wrong zero of {listed(zeros, 'or')}: no torque would differ."
    if signs:
        yield f"This motion cannot show a reversal of {listed(signs, 'or')}, if efforts reverse too."

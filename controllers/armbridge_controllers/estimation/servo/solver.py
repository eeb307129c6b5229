"""Fits parameters to the servos' prediction error itself (the output-error method).

The cost is minus the log posterior. Each joint's error has a level of its own, which is not known, and
counts as a few independent samples a second up to a fixed number: what is wrong with a model repeats, so a
long log is no surer than a varied one. Large errors count by their size and not its square, because a joint
that sticks may come to rest anywhere in its band. Laplace's Occam factor charges for each free parameter.

The error is not smooth in the parameters, so slopes are taken over finite steps.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from weakref import proxy

import numpy as np
from scipy import ndimage

from armbridge_controllers.arrays import Array, Indices
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.servo.parameters import Changed, Parameter, ServoArm, changed
from armbridge_controllers.estimation.servo.runs import Runs
from armbridge_controllers.estimation.servo.simulation import Loads, Simulation, loads_along
from armbridge_controllers.estimation.statistics import PARTS, jackknife
from armbridge_urdf.edit import mounted, with_point_mass

# In rad: errors above the first count linearly, and none is taken to be above the second.
_LARGE, _RUNAWAY = 0.006, 100.0
_SAMPLES_A_SECOND, _SAMPLES_AT_REST = 4.0, 1.0
_DAMPINGS = 0.0, 0.02, 0.3, 3.0  # of Levenberg and Marquardt, tried in turn
_MOST_ITERATIONS, _CONVERGED = 12, 0.15
# A misfit may line up with a parameter's own effect, so in an uncertainty a joint's errors count as only
# this many samples.
_SAMPLES_OF_MISFIT = 1.5
_LASTING = 0.1  # seconds

Frame = tuple[tuple[float, ...], tuple[float, ...], tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Solution:
    """`values` (p,) under priors of standard deviation `spread` (p,); 0 holds a parameter where it is.

    `error` (N, m) is measured less predicted. `slopes` (free, N, m) are the prediction's, last taken.
    """

    values: Array
    spread: Array
    error: Array
    slopes: Array
    cost: float

    @property
    def free(self) -> Indices:
        return np.flatnonzero(self.spread)


class Problem:
    """One arm and its runs. A joint counts as at most `samples` samples.

    `weights` (N, m) may be lowered to leave rows out. `carrying` (N,) is where a `change` of payload acts.
    """

    def __init__(self, arm: ServoArm, runs: Runs, parameters: Sequence[Parameter], samples: float) -> None:
        self.arm, self.runs, self.parameters = arm, runs, tuple(parameters)
        self.weights, self.carrying = runs.weights.copy(), np.zeros(len(runs.t), dtype=bool)
        seconds = (runs.moving & runs.settled[:, None]).sum(axis=0) * runs.period
        self.samples = _SAMPLES_AT_REST + np.minimum(_SAMPLES_A_SECOND * seconds, samples)
        self._least = np.array([each.least for each in parameters])
        self._links = lru_cache(maxsize=4)(partial(Problem._links_in, proxy(self)))  # no cycle

    def changed(self, values: Array) -> Changed:
        return changed(self.arm, self.parameters, values)

    def predicted(self, values: Array) -> Array:
        """(N, m), in the log's own count."""
        runs, arm = self.runs, self.changed(values)
        frame = tuple(arm.sign.tolist()), tuple(arm.zero.tolist()), arm.tilt
        loads = self._links(frame, 0.0)
        if (added := arm.payload + runs.added + arm.change * self.carrying).any():
            loaded = self._links(frame, 1.0)
            mass = loads.mass + added[:, None, None] * loaded.mass
            loads = Loads(mass, loads.bias + added[:, None] * loaded.bias)
        shift = arm.shift[runs.joints]
        simulation = Simulation(arm.drives, arm.servos, runs.joints)
        return np.asarray(
            simulation.run(runs.t, runs.starts, runs.measured - shift, runs.goals, loads) + shift
        )

    def error(self, values: Array) -> Array:
        """A trial that makes an inertia negative runs away, and is then merely very bad."""
        error = self.runs.measured - self.predicted(values)
        return np.asarray(np.fmax(np.fmin(error, _RUNAWAY), -_RUNAWAY))

    def slope(self, values: Array, error: Array, index: int) -> Array:
        """(N, m): of the prediction, with one parameter. `error` is that of `values`."""
        step, nudged = self.parameters[index].step, values.copy()
        nudged[index] += step
        return (error - self.error(nudged)) / step

    def level(self, error: Array) -> Array:
        """(m,): each joint's typical error."""
        large = _LARGE * self.runs.scale
        loss = 2 * large**2 * (np.sqrt(1 + (error / large) ** 2) - 1)
        mean = np.einsum("kj,kj->j", self.weights, loss) / (self.weights.sum(axis=0) + 1e-12)
        return np.asarray(np.sqrt(mean + self.runs.resolution**2))

    def precision(self, error: Array) -> Array:
        """(N, m): the weights of the least-squares problem that has the cost's slope here."""
        share = self.weights * self.samples / (self.weights.sum(axis=0) + 1e-12) / self.level(error) ** 2
        return np.asarray(share / np.sqrt(1 + (error / (_LARGE * self.runs.scale)) ** 2))

    def misfit(self, values: Array, spread: Array, error: Array) -> float:
        """The cost, but for the Occam factor."""
        prior = np.sum(np.divide(values, spread, out=np.zeros(len(values)), where=spread > 0) ** 2) / 2
        return float(self.samples @ np.log(self.level(error)) + prior)

    def scanned(self, values: Array, spread: Array, indices: Sequence[int]) -> Array:
        """With each of these parameters in turn at the best of its `starts` and its present value."""
        best = self.misfit(values, spread, self.error(values))
        for index in indices:
            for start in self.parameters[index].starts:
                trial = values.copy()
                trial[index] = max(start, self._least[index])
                if (misfit := self.misfit(trial, spread, self.error(trial))) < best:
                    best, values = misfit, trial
        return values

    def solved(self, values: Array, spread: Array, iterations: int = _MOST_ITERATIONS) -> Solution:
        """The local best, by Levenberg and Marquardt's method."""
        free, error = np.flatnonzero(spread).tolist(), self.error(values)
        misfit = self.misfit(values, spread, error)
        for _ in range(iterations):
            slopes = np.array([self.slope(values, error, index) for index in free]).reshape(-1, *error.shape)
            information, pull = self.normal(spread, slopes, error)
            before = misfit
            for damping in _DAMPINGS:
                trial = self.stepped(values, spread, information, pull, damping)
                trial_error = self.error(trial)
                if (trial_misfit := self.misfit(trial, spread, trial_error)) < misfit:
                    values, error, misfit = trial, trial_error, trial_misfit
                    if before - misfit > _CONVERGED:
                        break
            if before - misfit < _CONVERGED:
                break
        return Solution(values, spread, error, slopes, misfit + occam(information))

    def normal(
        self, spread: Array, slopes: Array, error: Array, rows: slice = slice(None)
    ) -> tuple[Array, Array]:
        """The normal equations of the data in these rows, in units of each free parameter's prior."""
        root = np.sqrt(self.precision(error)[rows]).ravel()
        design = slopes[:, rows].reshape(len(slopes), len(root)) * root * spread[spread > 0, None]
        return design @ design.T, design @ (root * error[rows].ravel())

    def stepped(
        self, values: Array, spread: Array, information: Array, pull: Array, damping: float = 0.0
    ) -> Array:
        """One Gauss-Newton step. A parameter that would pass its bound stays on it."""
        free = np.flatnonzero(spread)
        matrix = information + np.diag(1 + damping * np.diag(information))
        pull = pull - values[free] / spread[free]
        room, step = (self._least[free] - values[free]) / spread[free], np.zeros(len(free))
        loose = np.ones(len(free), dtype=bool)
        while loose.any():
            rest = pull[loose] - matrix[np.ix_(loose, ~loose)] @ step[~loose]
            step[loose] = np.linalg.solve(matrix[np.ix_(loose, loose)], rest)
            if not (beyond := loose & (step < room)).any():
                break
            step[beyond], loose = room[beyond], loose & ~beyond
        result = values.copy()
        result[free] += step * spread[free]
        return result

    def left_out(self, solution: Solution) -> list[tuple[slice, Array]]:
        """Each of PARTS parts of the rows, with about as much motion in each, and the values that the other
        parts give: one Gauss-Newton step from the solution."""
        spread, slopes, error = solution.spread, solution.slopes, solution.error
        information, pull = self.normal(spread, slopes, error)
        activity = np.cumsum(self.weights.sum(axis=1))
        edges = [
            0,
            *np.searchsorted(activity, activity[-1] * np.arange(1, PARTS) / PARTS).tolist(),
            len(error),
        ]
        found = []
        for rows in map(slice, edges[:-1], edges[1:]):
            own, own_pull = self.normal(spread, slopes, error, rows)
            found.append((rows, self.stepped(solution.values, spread, information - own, pull - own_pull)))
        return found

    def covariance(self, solution: Solution) -> Array:
        """(p, p), with the model's own misfit in it: both as it is, and as the estimate varies when each
        part of the log is left out in turn (the jackknife)."""
        spread, slopes, error, free = solution.spread, solution.slopes, solution.error, solution.free
        # Only an error that lasts can line up with a parameter: an encoder's rounding does not.
        lasting = ndimage.uniform_filter1d(error, max(1, round(_LASTING / self.runs.period)), axis=0)
        floor = self.runs.resolution**2
        share = (self.level(lasting) ** 2 - floor) / (self.level(error) ** 2 - floor / 2)
        identity, repeats = np.eye(len(free)), np.sqrt(1 + share * self.samples / _SAMPLES_OF_MISFIT)
        inverse = np.linalg.inv(self.normal(spread, slopes, error)[0] + identity) * spread[free]
        misfit = self.normal(spread, slopes * repeats, error)[0] + identity
        covariance = jackknife(np.array([values for _, values in self.left_out(solution)]))
        covariance[np.ix_(free, free)] += inverse.T @ misfit @ inverse
        return covariance

    def _links_in(self, frame: Frame, payload: float) -> Loads:
        """The loads of the links or, with a `payload`, of that alone."""
        sign, zero = map(np.array, frame[:2])
        model, joints = self.arm.model, self.runs.joints
        description = mounted(model.description, (0, 0, 0), (*frame[2], 0))
        if payload:
            description = with_point_mass(description, self.arm.link, payload, self.arm.com)
        if description is not model.description:
            model = Model(description, model.drives, tool=model.tool)
        q, qd, qdd = self.runs.states
        mass, bias = loads_along(model, joints, sign * (q - zero), sign * qd, sign * qdd)
        mass, bias = mass * np.outer(sign[joints], sign[joints]), bias * sign[joints]
        if payload:
            links = self._links(frame, 0.0)
            return Loads(mass - links.mass, bias - links.bias)
        return Loads(mass, bias)


def occam(information: Array) -> float:
    return float(np.linalg.slogdet(information + np.eye(len(information)))[1] / 2)

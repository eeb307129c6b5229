"""A motion that goes wherever it is told, and turns for a new goal without stopping."""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from math import inf

from armbridge.config.arm import Arm
from armbridge.runtime.planning.process import PlanningProcess
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import Target
from armbridge_controllers.planning.planner import CannotTurnYet
from armbridge_controllers.planning.trajectory import Trajectory
from armbridge_urdf.errors import ArmbridgeError

_LEAST_LEAD = 0.15  # s


@dataclass(frozen=True)
class _Order:
    """A plan that was asked for at `asked`, from the state that the present move has at `begins`."""

    future: Future[Trajectory]
    goal: str | Array
    asked: float
    begins: float
    from_rest: bool


class Navigator:
    """`goals()` gives a new goal (a pose's name, or a point (3,) for the tool) or None, and must not block.

    A new move is planned from a state a little way ahead on the present one, and takes over exactly there.
    One that comes too late is planned again from further ahead. A goal that cannot be reached is logged
    as a warning, and the present move goes on. With `wait`, for a stepped clock, planning takes no time.
    """

    duration = inf

    def __init__(
        self,
        arm: Arm,
        start: Array,
        goals: Callable[[], str | Array | None],
        *,
        speed: float = 1.0,
        wait: bool = False,
    ) -> None:
        self._goals, self._speed, self._wait = goals, speed, wait
        self._move, self._began = Trajectory.at_rest(start), 0.0
        self._next: tuple[Trajectory, float] | None = None
        self._wanted: str | Array | None = None
        self._order: _Order | None = None
        self._lead, self._refused = _LEAST_LEAD, False
        self._process = PlanningProcess(arm)
        self._process.submit("route", start, start, speed, True)  # so that the first goal finds it running

    def sample(self, t: float) -> Target:
        """`t` must not go back."""
        if (goal := self._goals()) is not None:
            self._wanted = goal
        if self._wanted is not None and not self._order and not self._next:
            self._ask(self._wanted, t)
        if self._order and (self._wait or self._order.future.done()):
            self._take(self._order, t)
        if self._next and t >= self._next[1]:
            (self._move, self._began), self._next = self._next, None
        return self._move.sample(t - self._began)

    def close(self) -> None:
        self._process.close()

    def _ask(self, goal: str | Array, t: float) -> None:
        end = self._began + self._move.duration
        state = self._move.sample(t + self._lead - self._began)
        future = self._process.submit("steer", state, goal, self._speed)
        self._order = _Order(future, goal, t, min(t + self._lead, end), t + self._lead >= end)
        self._wanted = None

    def _take(self, order: _Order, t: float) -> None:
        self._order = None
        try:
            move = order.future.result()
        except CannotTurnYet:
            self._lead += _LEAST_LEAD / 3
        except ArmbridgeError as error:
            # A mouse dragged through an obstacle gives a stream of such goals.
            if not self._refused or isinstance(order.goal, str):
                logging.getLogger("armbridge").warning("%s", error)
            self._refused = True
            return
        else:
            self._refused = False
            self._lead = max(_LEAST_LEAD, 1.5 * (t - order.asked))
            if order.from_rest:
                self._next, self._lead = (move, max(t, order.begins)), _LEAST_LEAD
                return
            if t <= order.begins:
                self._next = move, order.begins
                return
        if self._wanted is None:
            self._wanted = order.goal

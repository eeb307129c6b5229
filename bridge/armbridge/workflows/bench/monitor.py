"""A sink that keeps a few figures for each run of a controller."""

import numpy as np

from armbridge.config.arm import Arm
from armbridge.logs.ticks import Event, Phase, Ticks
from armbridge.view.live import LiveComparison
from armbridge_controllers.arrays import Array

_OPENING_SECONDS = 1.0


class RunStatistics:
    """Per joint (n,): the largest and the last distance from the target, the largest from the first
    pose, and the largest torque sent. `last` is the newest tick.
    """

    def __init__(self, controller: str, backend: str, arm: Arm) -> None:
        self.controller, self.backend, self.comparison = controller, backend, LiveComparison(arm)
        self.tracking, self.final, self.drift, self.effort, self._squares = np.zeros((5, arm.model.n))
        self.ticks, self.seconds = 0, 0.0
        self.last: Ticks | None = None
        self._opening: list[Ticks] = []

    @property
    def tracking_rms(self) -> Array:
        return np.sqrt(self._squares / max(self.ticks, 1))

    def opening(self) -> tuple[Array, Array]:
        """Times (N,) from 0 and poses (N, n) of about the first second."""
        ticks = Ticks(np.concatenate([each.rows for each in self._opening]))
        return ticks["t"] - ticks["t"][0], ticks["q"]

    def add(self, ticks: Ticks) -> None:
        if self.seconds < _OPENING_SECONDS:
            self._opening.append(ticks)
        first, error = self._opening[0], np.abs(ticks["q"] - ticks["target_q"])
        self.tracking, self.final = np.maximum(self.tracking, error.max(axis=0)), error[-1]
        self.drift = np.maximum(self.drift, np.abs(ticks["q"] - first["q"][0]).max(axis=0))
        self.effort = np.maximum(self.effort, np.abs(ticks["command"]).max(axis=0))
        self._squares += (error**2).sum(axis=0)
        self.ticks, self.seconds = self.ticks + len(ticks), float(ticks["t"][-1] - first["t"][0])
        self.last = Ticks(ticks.rows[-1:])
        self.comparison.add_ticks(ticks)


class RunMonitor:
    """A Sink. `runs` is complete once the bridge has closed; `latest` holds the newest batch of ticks.

    `outcomes` says, for each backend, what last became of the arm, and `trouble` why it is being stopped.
    """

    def __init__(self, arm: Arm) -> None:
        self.runs: list[RunStatistics] = []
        self.latest: Ticks | None = None
        self.backend = self.trouble = ""
        self.outcomes: dict[str, str] = {}
        self.ticks = self.late_ticks = 0
        self._arm = arm
        LiveComparison(arm)  # loads its kernels now, and not beside a running loop

    def add_ticks(self, ticks: Ticks) -> None:
        self.latest = ticks
        self.ticks += len(ticks)
        self.late_ticks += int(((ticks["late"] * self._arm.rate >= 1) | (ticks["phase"] == Phase.LATE)).sum())
        if self.runs and (running := ticks["phase"] == Phase.RUN).any():
            self.runs[-1].add(Ticks(ticks.rows[running]))

    def add_event(self, event: Event) -> None:
        if event.kind == "run":
            self.runs.append(RunStatistics(event.details["controller"], self.backend, self._arm))
        elif event.kind == "backend":
            self.backend = event.details["name"]
        elif event.kind == "stop":
            self.outcomes[self.backend] = event.details["outcome"]
        elif event.kind == "fault":
            self.trouble = event.details["message"]

    def close(self) -> None:
        self.latest = None

"""The two clocks that the loop, the drivers and the emulators run on."""

import time
from typing import Protocol


class Clock(Protocol):
    """Seconds from an arbitrary start. `real` says whether time passes unasked."""

    real: bool

    def now(self) -> float: ...

    def sleep_until(self, deadline: float) -> None: ...


class RealClock:
    """The wall clock. It sleeps and never spins: under load, spinning misses more deadlines."""

    real = True
    now = staticmethod(time.perf_counter)

    def sleep_until(self, deadline: float) -> None:
        if (wait := deadline - time.perf_counter()) > 0:
            time.sleep(wait)


class SteppedClock:
    """Time that passes only when someone waits, so that a run is quick and repeats exactly."""

    real = False

    def __init__(self) -> None:
        self._now = 0.0

    def now(self) -> float:
        return self._now

    def sleep_until(self, deadline: float) -> None:
        self._now = max(self._now, deadline)

"""How the loop and the bus behaved, from the columns and events of armbridge's own log."""

from dataclasses import dataclass, field

import numpy as np

from armbridge.logs.log import Log


@dataclass
class LoopHealth:
    """Totals over a log. The loop misses a tick for each whole period that it is late."""

    ticks: int = 0
    missed_ticks: int = 0
    worst_lateness: float = 0.0
    bus_errors: int = 0
    backends: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def add(self, log: Log) -> None:
        """Count in the next piece of a log."""
        assert log.timing is not None
        late, periods = np.nan_to_num(log.timing.late), np.diff(log.timing.t)
        self.ticks += len(late)
        self.missed_ticks += int(np.sum(late // np.median(periods))) if len(periods) else 0
        self.worst_lateness = max(self.worst_lateness, float(late.max()))
        # The count runs from zero again on each backend.
        self.bus_errors += int(np.diff(np.nan_to_num(log.timing.bus_errors)).clip(0).sum())
        for event in log.events:
            if event.kind == "backend":
                self.backends.append(str(event.details.get("name")))
            elif event.kind == "fault":
                self.faults.append(f"At {event.t:.2f} s: {event.details.get('message')}")

"""Times our work and a peer's in one run, and prints the ratios."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    work: str
    peer: str
    ours: float
    theirs: float
    unit: str
    required: str
    met: bool


def best_times(*works: Callable[[], object], rounds: int = 7, rest: float = 0.0) -> list[float]:
    """The least seconds that each took. They take turns, so that a busy spell hits them alike.

    Each waits `rest` seconds first, for a library whose threads spin on after its work is done.
    """
    best = [float("inf")] * len(works)
    for work in works:
        work()
    for _ in range(rounds):
        for index, work in enumerate(works):
            time.sleep(rest)
            start = time.perf_counter()
            work()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def report(rows: Iterable[Row]) -> int:
    """Prints each row as it is measured. Returns 1 if any fell short, else 0."""
    status = 0
    for row in rows:
        ratio = f"{row.ours / row.theirs:.3g}" if row.theirs else "-"
        print(
            f"{'met  ' if row.met else 'SHORT'} {row.work}: {row.ours:.4g} {row.unit}\n"
            f"      {row.peer}: {row.theirs:.4g} {row.unit}; ratio {ratio}; required: {row.required}",
            flush=True,
        )
        status |= not row.met
    return status

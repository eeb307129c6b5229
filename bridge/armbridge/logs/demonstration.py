"""The signals that `teleop` adds to a follower's log, and the part of it that is the demonstration."""

import numpy as np

from armbridge.logs.log import Log
from armbridge.logs.ticks import Phase
from armbridge_urdf.errors import InputError

LEADER = "leader."  # and a joint's name: its position
GOAL = "teleop.goal"  # (n,): the pose that the follower was asked for, before it was smoothed
FOLLOWING = "teleop.following"  # 1, or 0 during an approach or a silence of the leader


def is_demonstration(log: Log) -> bool:
    return FOLLOWING in log.samples


def demonstrated(log: Log) -> Log:
    """Our own log without its enabling, its first approach and its parking. Any other is left whole."""
    if log.phase is None:
        return log
    running = log.phase == Phase.RUN
    if is_demonstration(log) and not (running := running & (log.signals[FOLLOWING] == 1)).any():
        raise InputError(f"{log.path or 'the log'}: ends before the follower has reached its leader")
    rows = np.flatnonzero(running)
    return log.part(slice(rows[0], rows[-1] + 1)) if len(rows) else log

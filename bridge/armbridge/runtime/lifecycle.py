"""What the supervisor is doing with the arm, and every way in which that can change.

Invariants: motors are commanded only in the POWERED stages, and the only way out of those is STOPPING.
"""

from enum import Enum, auto

from armbridge_urdf.errors import InputError


class Stage(Enum):
    IDLE = auto()  # the port is open, and nothing is commanded
    WATCHING = auto()  # the loop only reads
    RAMPING = auto()  # the motors are on, and are taking up the arm's weight
    HOLDING = auto()  # between calls: at rest, or on a live target
    RUNNING = auto()  # a run, or the approach to its first pose
    STOPPING = auto()  # the stop policy
    FAULTED = auto()  # as IDLE, but each run raises the fault again
    CLOSED = auto()


class Trigger(Enum):
    WATCH = auto()
    ENABLE = auto()
    RUN = auto()
    STOP = auto()
    FINISH = auto()  # what the stage is for has been done
    LATCH = auto()  # the same, with a fault standing
    CLOSE = auto()


POWERED = frozenset({Stage.RAMPING, Stage.HOLDING, Stage.RUNNING, Stage.STOPPING})

TRANSITIONS: dict[Stage, dict[Trigger, Stage]] = {
    Stage.IDLE: {Trigger.WATCH: Stage.WATCHING, Trigger.ENABLE: Stage.RAMPING, Trigger.CLOSE: Stage.CLOSED},
    Stage.WATCHING: {Trigger.FINISH: Stage.IDLE, Trigger.LATCH: Stage.FAULTED, Trigger.CLOSE: Stage.CLOSED},
    Stage.RAMPING: {Trigger.FINISH: Stage.HOLDING, Trigger.STOP: Stage.STOPPING},
    Stage.HOLDING: {Trigger.RUN: Stage.RUNNING, Trigger.STOP: Stage.STOPPING},
    Stage.RUNNING: {Trigger.FINISH: Stage.HOLDING, Trigger.STOP: Stage.STOPPING},
    # A signal handler may close the bridge in the middle of a stop, which then starts again.
    Stage.STOPPING: {Trigger.FINISH: Stage.IDLE, Trigger.LATCH: Stage.FAULTED, Trigger.STOP: Stage.STOPPING},
    Stage.FAULTED: {Trigger.WATCH: Stage.WATCHING, Trigger.CLOSE: Stage.CLOSED},
    Stage.CLOSED: {},
}

CLOSED = "the bridge is closed; open a new one"
_REFUSALS = {
    Stage.CLOSED: CLOSED,
    Stage.HOLDING: "the arm is enabled, so it cannot just be watched; switch backend or open it again",
}


def after(stage: Stage, trigger: Trigger) -> Stage:
    """The stage that follows. Raises InputError if the table has none."""
    if trigger not in TRANSITIONS[stage]:
        busy = f"the bridge is {stage.name.lower()}; wait for that call to return"
        raise InputError(_REFUSALS.get(stage, busy))
    return TRANSITIONS[stage][trigger]

"""Runs a controller again on a log's inputs, and finds where its requests depart from the logged ones.

The arm does not react: after a departure the inputs are still those of the logged run.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.load import load_arm
from armbridge.config.runnable import runnable
from armbridge.logs.own import OwnLog
from armbridge.logs.read import own_log
from armbridge.logs.samples import loss_note, measured_times, present
from armbridge.logs.ticks import COMMAND_ROWS, Event, Phase, Ticks
from armbridge.runtime import payload
from armbridge.runtime.controllers import GAINS, Changes, make_controller, parse_settings
from armbridge.runtime.messages import OWN_LOOP
from armbridge.runtime.requests import fill_request
from armbridge_controllers.arrays import Array, Indices
from armbridge_controllers.control.laws import BUILT_IN, setting_names, whole_torque
from armbridge_controllers.control.signals import Command, Controller, Restart, State, Target
from armbridge_controllers.progress import Progress, unreported
from armbridge_urdf.errors import InputError, refuse_unknown

# Of the larger of 1 and the logged value. Another processor rounds sums and sines differently.
TOLERANCE = 1e-9
_OWN_LOOP_NOTE = (
    "a program gave its own Commands to step, and they are taken as logged; "
    "to check them against its law, name that with --controller"
)


@dataclass(frozen=True)
class Departure:
    """`tick` counts from 0, `t` from the log's first sample, and `field` is one of a command's rows."""

    tick: int
    t: float
    joint: str
    field: str
    logged: float
    replayed: float


@dataclass(eq=False)
class Verdict:
    """`torque_difference` (n,) is the largest difference in each joint's whole requested torque."""

    arm: Arm
    torque_difference: Array
    ticks: int = 0
    identical: bool = True
    departure: Departure | None = None
    controllers: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def verify(
    path: str | Path,
    arm: str | Path | Arm | None = None,
    *,
    controller: str | None = None,
    settings: Sequence[str] = (),
    tolerance: float = TOLERANCE,
    progress: Progress = unreported,
) -> Verdict:
    """`controller` replaces the logged runs of its own name, or all of them if none has it.

    `arm` gives the controller another model or other gains, and `settings` are as `--set` takes them.
    """
    path = Path(path).expanduser()
    if (log := own_log(path)) is None:
        raise InputError(f"{path}: only armbridge's own logs hold all that a controller was given")
    given = log.arm if arm is None else runnable(load_arm(arm))
    if given.joint_names != log.logged:
        raise InputError(f"{given.label}: must have the joints of the log: {', '.join(log.logged)}")
    chosen = _choose(log, controller)
    changes = parse_settings(settings, given)
    names = set(chosen.values()) - {OWN_LOOP}
    if BUILT_IN.keys() >= names:  # a user's own class refuses for itself
        known = {key for name in names for key in setting_names(BUILT_IN[name])}
        refuse_unknown("setting", changes, sorted(known), "--set")
    origin = _first_sample(log)
    rerun = _Rerun(
        payload.with_own_model(given), chosen, _edited_gains(log.arm, given), changes, tolerance, origin
    )
    for item in log.stream(progress):
        if isinstance(item, Ticks):
            rerun.add_ticks(item)
            continue
        try:
            rerun.add_event(item)
        except InputError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{path}: the {item.kind} at {item.t - origin:.2f} s cannot be done again: {error!r}"
            ) from error
    if not rerun.verdict.ticks:
        raise InputError(f"{path}: holds no tick of a controller that could be run again")
    return rerun.verdict


def _choose(log: OwnLog, controller: str | None) -> dict[str, str]:
    """What to make for each name of a controller in the log. Its word is taken only for a built-in."""
    events = (item for item in log.stream() if isinstance(item, Event) and item.kind == "run")
    logged = list(dict.fromkeys(str(event.details.get("controller")) for event in events))
    if not logged:
        raise InputError(f"{log.path}: no controller ran in it, so there is nothing to verify")
    chosen = {name: name for name in logged if name in (*BUILT_IN, OWN_LOOP)}
    if controller is not None:
        name = controller.rpartition(":")[2]
        return chosen | {name: controller} if name in logged else dict.fromkeys(logged, controller)
    if not chosen:
        raise InputError(
            f"{log.path}: was run with your own controller, {logged[0]}, and a log never starts code.\n"
            "Name it with --controller file.py:Class"
        )
    return chosen


def _first_sample(log: OwnLog) -> float:
    """The time from which every command counts."""
    batches = (measured_times(item) for item in log.stream() if isinstance(item, Ticks))
    return next((float(t) for times in batches for t in times if np.isfinite(t)), 0.0)


def _edited_gains(logged: Arm, given: Arm) -> Changes:
    """The gains that the given arm file states otherwise than the log's copy of it."""
    changes: Changes = {}
    for key in GAINS:
        old, new = ([getattr(joint, key) for joint in arm.joints] for arm in (logged, given))
        if edits := {index: gain for index, gain in enumerate(new) if gain != old[index]}:
            changes[key] = edits
    return changes


class _Rerun:
    def __init__(
        self,
        arm: Arm,
        chosen: dict[str, str],
        gains: Changes,
        changes: Changes,
        tolerance: float,
        origin: float,
    ) -> None:
        self._arm, self._chosen, self._tolerance = arm, chosen, tolerance
        self._gains, self._changes, self._origin = gains, changes, origin
        self._made: dict[tuple[str, object], Controller] = {}
        self._controller: Controller | None = None
        self._is_own_loop = False
        self._first = State(0.0, arm.home, arm.home)
        self._seen, self._t = 0, -np.inf
        self._command: Array | None = None
        self.verdict = Verdict(arm, np.zeros(len(arm.joint_names)))

    def add_event(self, event: Event) -> None:
        if event.kind == "run":
            self._begin(event)
        elif event.kind == payload.EVENT:
            payload.load(
                self._arm, payload.payload_of(self._arm, event.details["mass"], event.details["com"])
            )
        elif event.kind == "late" and self._controller is not None:
            # Its answer was not used, but the controller may remember the call.
            state, target = (event.details[key] for key in ("state", "target"))
            self._controller.update(_state(state), Target(**_arrays(Target, target)))
        elif note := loss_note(event, self._origin):
            # What a controller remembered of the lost ticks cannot be made again.
            cut = self._controller is not None and not event.details.get("to_end")
            self.verdict.notes.append(f"{note}; the rest of that run is not verified" if cut else note)
            self._controller = None

    def add_ticks(self, ticks: Ticks) -> None:
        rows = np.flatnonzero(ticks["phase"] == Phase.RUN)
        if self._is_own_loop:
            self.verdict.ticks += len(rows)
        elif self._controller is not None and len(rows):
            replayed = np.empty((len(rows), len(COMMAND_ROWS), len(self._arm.joint_names)))
            t, q, qd, effort, commands = (ticks[name] for name in ("t", "q", "qd", "effort", "command"))
            external = ticks["external"]
            targets = ticks["target_q"], ticks["target_qd"], ticks["target_qdd"]
            for row, request in zip(rows, replayed, strict=True):
                state = replace(
                    self._first,
                    t=float(t[row]),
                    q=q[row].copy(),
                    qd=qd[row].copy(),
                    effort=_given(effort[row]),
                    external=_given(external[row]),
                    command=_given(commands[row - 1] if row else self._command),
                )
                target = Target(targets[0][row].copy(), targets[1][row].copy(), targets[2][row].copy())
                fill_request(self._controller.update(state, target), target, request)
            self._judge(Ticks(ticks.rows[rows]), replayed, self._seen + rows)
        self._seen += len(ticks)
        self._t, self._command = float(ticks["t"][-1]), ticks["command"][-1]

    def _begin(self, event: Event) -> None:
        logged = str(event.details["controller"])
        if event.details.get("continues"):  # the controller of the run before went on, with no reset
            return
        self._controller, self._is_own_loop = None, self._chosen.get(logged) == OWN_LOOP
        if self._is_own_loop:
            self.verdict.controllers.append(OWN_LOOP)
            if _OWN_LOOP_NOTE not in self.verdict.notes:
                self.verdict.notes.append(_OWN_LOOP_NOTE)
            return
        if (name := self._chosen.get(logged)) is None:
            self.verdict.notes.append(
                f"the run of {logged} at {event.t - self._origin:.2f} s is skipped; name it with --controller"
            )
            return
        self._controller = self._make(name, event)
        kind = Restart if event.details.get("restart") else State
        self._controller.reset(kind(**_arrays(State, event.details["state"])))
        self._first = _state(event.details["state"])
        # While a slow reset ran, the bridge went on holding the arm, and its last tick is what counts.
        if self._first.t >= self._t:
            self._command = self._first.command
        self.verdict.controllers.append(name)

    def _make(self, name: str, run: Event) -> Controller:
        """A user's object is made once for all its runs, since it may remember what `reset` leaves alone."""
        is_logged = name.rpartition(":")[2] == run.details["controller"]
        settings = run.details["settings"] if is_logged else None
        if law := BUILT_IN.get(name):
            changes = self._gains | self._changes
            own = {key: each for key, each in changes.items() if key in setting_names(law)}
            return make_controller(name, self._arm, own, logged=settings)
        if (key := (name, run.details.get("instance", run.t))) not in self._made:
            self._made[key] = make_controller(name, self._arm, self._changes, logged=settings)
            note = (
                f"a script made {run.details['controller']}, so the log has none of its settings and the "
                "defaults are used; give the script's with --set KEY=VALUE"
            )
            if is_logged and settings is None and not self._changes and note not in self.verdict.notes:
                self.verdict.notes.append(note)
        return self._made[key]

    def _judge(self, ticks: Ticks, replayed: Array, numbers: Indices) -> None:
        verdict = self.verdict
        logged = np.stack([ticks[f"request_{row}"] for row in COMMAND_ROWS], axis=1)
        verdict.ticks += len(ticks)
        verdict.identical &= np.array_equal(logged, replayed, equal_nan=True)
        difference = np.abs(_whole_torque(replayed, ticks) - _whole_torque(logged, ticks))
        verdict.torque_difference = np.fmax(verdict.torque_difference, np.fmax.reduce(difference))
        departs = ~(np.abs(replayed - logged) <= self._tolerance * np.maximum(np.abs(logged), 1.0))
        if verdict.departure is None and departs.any():
            row, joint, kind = np.argwhere(departs.transpose(0, 2, 1))[0]
            verdict.departure = Departure(
                tick=int(numbers[row]),
                t=float(ticks["t"][row]) - self._origin,
                joint=self._arm.joint_names[joint],
                field=COMMAND_ROWS[kind],
                logged=float(logged[row, kind, joint]),
                replayed=float(replayed[row, kind, joint]),
            )


def _given(values: Array | None) -> Array | None:
    """A signal as the loop hands it to a controller: its own copy, or None if it is absent."""
    return None if values is None else present(values.copy())


def _state(logged: dict[str, Any]) -> State:
    return State(**_arrays(State, logged))


def _arrays(kind: type[State | Target], logged: dict[str, Any]) -> dict[str, Any]:
    return {
        each.name: np.array(value, dtype=float) if isinstance(value, list) else value
        for each in fields(kind)
        if (value := logged.get(each.name)) is not None
    }


def _whole_torque(requests: Array, ticks: Ticks) -> Array:
    command = Command(**dict(zip(COMMAND_ROWS, requests.swapaxes(0, 1), strict=True)))
    target = Target(ticks["target_q"], ticks["target_qd"], ticks["target_qdd"])
    return whole_torque(command, State(0.0, ticks["q"], ticks["qd"]), target)

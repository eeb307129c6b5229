"""Several buses as one backend. Each is spoken to at the same time as the others."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial

import numpy as np

from armbridge.clock import Clock
from armbridge.config.arm import Arm
from armbridge.config.buses import Branch
from armbridge.errors import BusError, ServoFault
from armbridge.hardware import readiness
from armbridge.hardware.backend import BusHealth, Modes, StopMode
from armbridge.hardware.buses.links import Link
from armbridge.hardware.servo import ServoBackend
from armbridge.logs.ticks import AGE, READING_ROWS, Q
from armbridge_controllers.arrays import Array

_FEEDING_PERIOD = 0.01  # half of the shortest watchdog


class _BranchClock:
    """On a stepped clock each bus waits by itself, as it would in a thread of its own."""

    real = False

    def __init__(self, shared: Clock) -> None:
        self._shared, self._now = shared, shared.now()

    def now(self) -> float:
        return max(self._now, self._shared.now())

    def sleep_until(self, deadline: float) -> None:
        self._now = max(self._now, deadline)


class SeveralBuses:
    """`open_link(index, clock)` opens the bus of a branch. The rest is as for `ServoBackend`.

    A bus whose port is lost falls silent, after one ServoFault, so that the others can still be stopped.
    """

    is_simulation = False

    def __init__(
        self,
        arm: Arm,
        branches: Sequence[Branch],
        open_link: Callable[[int, Clock], Link],
        clock: Clock,
        *,
        emulated_at: Array | None = None,
    ) -> None:
        self._arm, self._branches, self._clock, self._is_emulated = (
            arm,
            branches,
            clock,
            emulated_at is not None,
        )
        self._clocks = [clock if clock.real else _BranchClock(clock) for _ in branches]
        self._readings = [np.full((len(READING_ROWS), len(each.joints)), np.nan) for each in branches]
        self._read_at, self._q = [clock.now()] * len(branches), arm.home.copy()
        self._lost: set[int] = set()
        self._news: list[ServoFault] = []
        self._parts: list[ServoBackend] = []
        with ExitStack() as undo:
            self._threads = undo.enter_context(ThreadPoolExecutor(len(branches), "armbridge bus"))
            for index, branch in enumerate(branches):
                link = open_link(index, self._clocks[index])
                undo.callback(link.close)
                start = None if emulated_at is None else emulated_at[branch.joints]
                weight = partial(self._holding_torque, branch)
                self._parts.append(ServoBackend(branch.arm, link, emulated_at=start, holding_torque=weight))
                self._wait_for_all()
            self.modes = self._joined_modes()
            self.read(np.empty((len(READING_ROWS), len(self._q))))
            self._resources = undo.pop_all()

    @property
    def health(self) -> BusHealth:
        return BusHealth(*map(sum, zip(*(vars(part.health).values() for part in self._parts), strict=True)))

    @property
    def powered(self) -> bool:
        return any(part.powered for part in self._parts)

    def enable(self, rate: float) -> None:
        if not self._is_emulated:
            readiness.check_file(self._arm)
        _raise_first(self._on_each(lambda index: self._parts[index].check(rate)))
        were_on = [part.powered for part in self._parts]
        enabled: set[int] = set()

        def undo(index: int) -> None:
            """An arm that was holding would fall once its watchdog ran out, so it is left holding again."""
            part = self._parts[index]
            if index in enabled and (not were_on[index] or "hold" in part.modes.unaided):
                part.stop("hold" if were_on[index] else "release")

        if any(errors := self._power_all(enabled)):
            _raise_first(errors + self._on_each(undo))

    def read(self, reading: Array) -> None:
        errors = self._on_each(self._read_one)
        now = self._clock.now()
        for branch, part, read_at in zip(self._branches, self._readings, self._read_at, strict=True):
            reading[:, branch.joints] = part
            reading[AGE, branch.joints] += now - read_at
        self._q = reading[Q].copy()
        self._note_losses(errors)
        if self._news:
            raise self._news.pop(0)

    def write(self, command: Array) -> None:
        """A write does not wait, so it needs no thread."""
        errors: list[BaseException | None] = [None] * len(self._parts)
        for index, (branch, part) in enumerate(zip(self._branches, self._parts, strict=True)):
            if index not in self._lost:
                errors[index] = _attempt(part.write, command[:, branch.joints])
        self._note_losses(errors)

    def stop(self, stop_mode: StopMode) -> None:
        def stop_one(index: int) -> None:
            part = self._parts[index]
            lasts = stop_mode in self.modes.unaided or part.modes.position_only.any()
            part.stop(stop_mode if lasts else "release")

        self._news.clear()
        _raise_first(self._on_each(stop_one))

    def close(self) -> None:
        self._resources.close()

    def _read_one(self, index: int) -> None:
        if index in self._lost:
            return
        try:
            self._parts[index].read(self._readings[index])
        except ServoFault as fault:
            self._news.append(fault)
        self._read_at[index] = self._clocks[index].now()

    def _note_losses(self, errors: Sequence[BaseException | None]) -> None:
        for index, error in enumerate(errors):
            if error is None:
                continue
            if not isinstance(error, BusError) or len(self._lost) == len(self._parts) - 1:
                raise error
            self._lost.add(index)
            branch = self._branches[index]
            message = f"on the bus {branch.name}, {error}"
            self._news.append(ServoFault(message, joint=branch.arm.joint_names[0], obeys=False))

    def _power_all(self, enabled: set[int]) -> list[BaseException | None]:
        """One bus may take longer than another's watchdog, so those that are `enabled` are fed meanwhile."""

        def power(index: int) -> None:
            self._parts[index].power()
            enabled.add(index)

        def feed(index: int) -> None:
            errors[index] = errors[index] or _attempt(self._parts[index].feed_watchdogs)

        indices = range(len(self._parts))
        if not self._clock.real:
            errors = [_attempt(power, index) for index in indices]
            end = max(clock.now() for clock in self._clocks)
            for index, clock in enumerate(self._clocks):
                while (due := clock.now() + _FEEDING_PERIOD) < end:
                    clock.sleep_until(due)
                    feed(index)
            self._wait_for_all()
            return errors
        errors, interruption = [None for _ in indices], None
        waiting = [self._threads.submit(power, index) for index in indices]
        while not all(each.done() for each in waiting):
            interruption = _attempt(wait, waiting, _FEEDING_PERIOD) or interruption
            for index in enabled.copy():
                feed(index)
        return [interruption, *(each.exception() for each in waiting), *errors]

    def _on_each(self, act: Callable[[int], object]) -> list[BaseException | None]:
        """What each bus raised, once all have finished. Ctrl-C waits too, so that no bus has two threads."""
        others = range(1, len(self._parts))
        if not self._clock.real:
            errors = [_attempt(act, index) for index in (0, *others)]
            self._wait_for_all()
            return errors
        waiting = [self._threads.submit(act, index) for index in others]
        own = _attempt(act, 0)
        for each in waiting:
            while not each.done():
                own = _attempt(each.exception) or own
        return [own, *(each.exception() for each in waiting)]

    def _wait_for_all(self) -> None:
        self._clock.sleep_until(max(clock.now() for clock in self._clocks))

    def _holding_torque(self, branch: Branch, q: Array) -> Array:
        """The joints of other buses may weigh on these, so it is the whole arm's."""
        whole, still = self._q.copy(), np.zeros(len(self._q))
        whole[branch.joints] = q
        return np.asarray(self._arm.model.expected_effort(whole, still, still)[branch.joints])

    def _joined_modes(self) -> Modes:
        order = np.argsort(np.concatenate([branch.joints for branch in self._branches]))
        modes = [part.modes for part in self._parts]

        def joined(name: str, absent: Sequence[Sequence[float]] | float = np.inf) -> Array:
            pieces = (
                np.ones(len(each.max_kp)) * absent if getattr(each, name) is None else getattr(each, name)
                for each in modes
            )
            return np.asarray(np.hstack(list(pieces))[..., order])

        return Modes(
            joined("position_only").astype(bool),
            joined("max_kp"),
            joined("max_kd"),
            frozenset.intersection(*(each.unaided for each in modes)),
            joined("reach", [[-np.inf], [np.inf]]),
            joined("shutdown_temperature"),
        )


def _attempt(act: Callable[..., object], *arguments: object) -> BaseException | None:
    try:
        act(*arguments)
    except BaseException as error:
        return error
    return None


def _raise_first(errors: Sequence[BaseException | None]) -> None:
    """An interruption goes before any error."""
    found = sorted(filter(None, errors), key=lambda error: isinstance(error, Exception))
    for other in found[1:]:
        found[0].add_note(str(other))
    if found:
        raise found[0]

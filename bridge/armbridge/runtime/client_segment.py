"""A run whose controller, motion or `until` is in another process, where it may be late, or hang."""

from math import inf
from typing import Protocol

import numpy as np

from armbridge.children import Channel
from armbridge.errors import Fault
from armbridge.logs.ticks import KP, Phase
from armbridge.runtime import moves
from armbridge.runtime.loop import Cancelled, Loop, Segment, described
from armbridge.runtime.messages import HANG_SECONDS, Answer, InClient, Query
from armbridge.runtime.requests import fill_request
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import State, Target

# How long a command stands while the user's code works out the next: springs in the drives go on holding
# the arm, and a bare torque does not.
_SPRING_EXPIRY, _TORQUE_EXPIRY = 0.1, 0.04
# An answer is polled for this long before sleeping, since waking from a sleep can take a whole tick.
_POLL_SECONDS = 0.001


class AnswerSource(Protocol):
    """The client, as `process.py` listens to it. `answer` is the last that came, until it is taken."""

    channel: Channel
    answer: Answer | None
    cancelled: bool

    def hear(self, deadline: float) -> bool:
        """Deals with one message, if one comes by then."""


class ClientSegment(Segment):
    """One query at a time is open.

    A tick waits for its answer for as long as the command before may stand. After that the arm is braked and
    held, the motion waits, and the answer is dropped when it comes. `until` alone is asked without waiting.
    """

    client: AnswerSource
    call_number: int
    _open_for: float | None = None  # seconds of ticks since the open query was sent
    _late_for = 0.0  # seconds for which the arm has been held
    _asked: tuple[State, Target | None] | None = None  # of a controller whose answer has expired
    _braking: Segment | None = None
    _has_ended = False

    @property
    def _only_until(self) -> bool:
        return not (isinstance(self.controller, InClient) or isinstance(self.motion, InClient))

    def is_over(self, loop: Loop) -> bool:
        spent = 0.0 if self.time is None else self.time + loop.dt
        if self._braking is None and spent > self.seconds - loop.dt / 2:
            return True
        if self._open_for is not None:
            self._collect(loop, loop.deadline)
        return self._has_ended

    def decide(self, loop: Loop) -> Target | None:
        if self._open_for is not None:
            self._open_for += loop.elapsed
        if self._only_until:
            if self._open_for is None:
                self._ask(loop, 0.0, None)
            elif self._open_for > _SPRING_EXPIRY and self.phase != Phase.WATCH:
                return self._hold(loop)
            self._braking, self._late_for = None, 0.0
            return super().decide(loop)
        return self._hold(loop) if self._open_for is not None else self._consult(loop)

    def _consult(self, loop: Loop) -> Target | None:
        assert self.motion and self.controller
        time, target = self.advance(loop), None
        if not isinstance(self.motion, InClient):
            self.note_target(loop, target := self.motion.sample(time))
        self._ask(loop, time, target)
        soon = loop.clock.now() + (_POLL_SECONDS if loop.clock.real else 0.0)
        while self.client.answer is None and not self.client.cancelled and loop.clock.now() < soon:
            self.client.hear(0.0)
        if (answer := self._collect(loop, loop.clock.now() + expiry(loop, loop.sent[KP]))) is None:
            if isinstance(self.controller, InClient) and not self._has_ended:
                self._asked = loop.present_state(), target
            if not self._has_ended:
                self._late_for += loop.now() - loop.t
                loop.read(self)
            return self._hold(loop)
        self._braking, self._late_for = None, 0.0
        if target is None:
            self.note_target(loop, target := _target_in(answer))
        if isinstance(self.controller, InClient):
            loop.request[:] = _rows_in(answer)[3:]
        else:
            fill_request(self.controller.update(loop.present_state(), target), target, loop.request)
        return target

    def _ask(self, loop: Loop, time: float, target: Target | None) -> None:
        self._open_for = 0.0
        self.client.channel.send(
            Query(self.call_number, loop.row.tobytes(), time, target.push if target else None)
        )

    def _collect(self, loop: Loop, deadline: float) -> Answer | None:
        """The answer to the open query, if it comes by then and does not end the run."""
        client = self.client
        while client.answer is None and not client.cancelled and client.hear(deadline):
            if loop.clock.now() >= deadline:
                break
        if (answer := client.answer) is None:
            if client.cancelled:
                raise Cancelled
            return None
        client.answer = self._open_for = None
        self._has_ended = answer.rows is None
        if self._asked and not self._has_ended:  # what the controller remembers must be replayed too
            state, target = self._asked
            loop.event(
                "late",
                seconds=loop.now() - state.t,
                state=described(state),
                target=described(target or _target_in(answer)),
            )
        self._asked = None
        return None if self._has_ended else answer

    def _hold(self, loop: Loop) -> Target | None:
        if self._has_ended:  # this tick was read before `until` had its say
            loop.mark(Phase.HOLD)
            if np.isfinite(loop.request).all() and self._braking is None:
                return Target(*loop.target.copy())
        else:
            loop.mark(Phase.LATE)
            self._late_for += loop.elapsed
        if self._late_for > HANG_SECONDS:
            raise Fault(
                f"the controller hung: for {HANG_SECONDS:g} s, update(), sample() or until() did not return "
                f"within {_SPRING_EXPIRY:g} s. Do slow work in __init__ or reset().",
                cause="hang",
            )
        self._braking = self._braking or moves.braking(loop)
        return self._braking.decide(loop)


def expiry(loop: Loop, kp: Array) -> float:
    """Seconds for which a command with these gains may stand, well within the servos' watchdog."""
    seconds = _SPRING_EXPIRY if (kp > 0).all() else _TORQUE_EXPIRY
    return max(min(seconds, (loop.arm.watchdog or inf) / 3), loop.dt)


def _rows_in(answer: Answer) -> Array:
    assert answer.rows is not None
    return np.frombuffer(answer.rows).reshape(8, -1)


def _target_in(answer: Answer) -> Target:
    q, qd, qdd = _rows_in(answer)[:3].copy()
    return Target(q, qd, qdd, answer.push)

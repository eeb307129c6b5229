"""Keeps Feetech servos clear of their overload protection, whatever threshold they store.

A servo whose output stays above its threshold for its overload time cuts the output to a fifth, and flags an
error. The threshold is 80 % from the factory, but LeRobot stores 25 % in a gripper, too little to move it
briskly. So a servo has its whole cap for half of that time, and is then held just under its threshold for as
long as it pushes the same way.
"""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from math import inf

from armbridge.hardware.chain.bus import Chain
from armbridge.hardware.family import Motor
from armbridge_protocol.control_table import span
from armbridge_protocol.feetech import table

_log = logging.getLogger(__name__)

_BLOCK = span(table.OUTPUT_LIMIT, table.PRESENT_LOAD)
_MARGIN = 10  # in steps of the output, 0.1 %
_PERIOD = 0.1
_SHORTEST_TIME = 1.0  # a shorter overload time could pass unseen, so such a servo never has its whole cap


@dataclass
class _Watched:
    cap: int
    lasting: int
    patience: float
    since: float = inf
    eased_way: int = 0


class OverloadWatch:
    """`caps` is each servo's output limit for a start, and `lasting` one that is safe with no host."""

    def __init__(
        self, motors: Mapping[int, Motor], memory: Mapping[int, bytes], caps: Mapping[int, int]
    ) -> None:
        self.caps = dict(caps)
        self._motors = motors
        self._watched: dict[int, _Watched] = {}
        self._told: set[int] = set()
        self._due = -inf
        for servo, cap in caps.items():
            threshold = table.OVERLOAD_THRESHOLD.decode(memory[servo]) * table.FULL_OUTPUT // 100
            if table.PROTECTIONS.decode(memory[servo]) & table.Health.OVERLOAD and cap > threshold - _MARGIN:
                lasting = max(0, threshold - 2 * _MARGIN)
                seconds = table.OVERLOAD_TIME.decode(memory[servo]) * table.OVERLOAD_TIME_STEP
                if seconds < _SHORTEST_TIME:
                    self.caps[servo] = lasting
                    self._tell(servo, lasting)
                else:
                    self._watched[servo] = _Watched(cap, lasting, seconds / 2)

    @property
    def lasting(self) -> dict[int, int]:
        return {servo: watched.lasting for servo, watched in self._watched.items()}

    def look(self, chain: Chain, live: Collection[int], patience: float) -> None:
        """Call at every tick."""
        if not self._watched or (now := chain.link.clock.now()) < self._due:
            return
        self._due, changes = now + _PERIOD, {}
        ids = [servo for servo in self._watched if servo in live and servo not in chain.missed]
        for servo, answer in (chain.poll(_BLOCK, ids, patience) if ids else {}).items():
            limit = self._limit(servo, table.PRESENT_LOAD.decode(answer.data, _BLOCK.address), now)
            if limit != table.OUTPUT_LIMIT.decode(answer.data, _BLOCK.address):
                changes[servo] = limit
        chain.send((table.OUTPUT_LIMIT, changes))

    def _limit(self, servo: int, load: int, now: float) -> int:
        watched, way = self._watched[servo], 1 if load > 0 else -1
        if abs(load) < watched.lasting - _MARGIN:
            watched.since, watched.eased_way = inf, 0
        elif watched.since == inf or watched.eased_way == -way:
            watched.since, watched.eased_way = now, 0
        elif now - watched.since >= watched.patience:
            watched.eased_way = way
            self._tell(servo, watched.lasting)
        return watched.lasting if watched.eased_way else watched.cap

    def _tell(self, servo: int, lasting: int) -> None:
        if servo not in self._told:
            self._told.add(servo)
            _log.warning(
                "%s is held to %.0f %% of its stall torque, under the overload threshold that it stores",
                self._motors[servo],
                100 * lasting / table.FULL_OUTPUT,
            )

"""Commands to Damiao motors, and the feedback that answers them."""

from collections.abc import Mapping, Sequence
from operator import add

from armbridge.errors import BusError
from armbridge.hardware.buses.links import CanLink
from armbridge.hardware.damiao.registers import Registers
from armbridge_protocol import damiao
from armbridge_protocol.can_frame import CanFrame
from armbridge_protocol.damiao import Feedback, Operation, Ranges, Register, Setpoint, Special, Status

_SETUP_PATIENCE = 0.06
_SETUP_TRIES = 4
_GRACE = 0.002


class DamiaoBus:
    """`ranges` and `reply_ids` are by motor id, as the motors themselves give them.

    Half a step is added to values both ways. Truncation would otherwise show as a torque offset and a drift.
    """

    def __init__(
        self, link: CanLink, registers: Registers, ranges: Mapping[int, Ranges], reply_ids: Mapping[int, int]
    ) -> None:
        self.ranges = ranges
        self._halves = {motor: damiao.half_steps(each) for motor, each in ranges.items()}
        self._link = link
        self._registers = registers
        self._by_reply_id = {reply_id: motor for motor, reply_id in reply_ids.items()}

    def setpoint(self, motor: int, setpoint: Setpoint) -> CanFrame:
        nearest = Setpoint._make(map(add, setpoint, self._halves[motor]))
        return self._registers.frame(motor, damiao.encode_setpoint(nearest, self.ranges[motor]))

    def special(self, motor: int, command: Special) -> CanFrame:
        return self._registers.frame(motor, damiao.encode_special(command))

    def refresh(self, ids: Sequence[int]) -> None:
        """Ask for feedback without commanding anything."""
        self._link.send([self._registers.request(motor, Operation.REFRESH) for motor in ids])

    def drain(self) -> None:
        for frame in self._link.receive(0.0):
            self._registers.claim(frame)

    def collect(self, ids: Sequence[int], needed: set[int], patience: float) -> dict[int, Feedback]:
        """The newest feedback of each. Those that are not `needed` are hardly waited for."""
        link, heard = self._link, dict[int, Feedback]()
        due = link.clock.now() + self._registers.round_trips(len(ids))
        deadline = due + patience
        while len(heard) < len(ids) and (frames := link.receive(deadline)):
            for frame in frames:
                motor = self._by_reply_id.get(frame.id)
                if motor is None or motor not in ids or frame.extended or self._registers.claim(frame):
                    continue
                sample = damiao.decode_feedback(frame.data, self.ranges[motor])
                if sample and sample.motor == motor:
                    heard[motor] = self._centred(sample)
                else:
                    link.health.corrupt += 1
            if link.clock.now() > deadline + _GRACE:
                break
            if heard.keys() >= needed:
                deadline = min(deadline, max(link.clock.now(), due) + _GRACE)
        link.health.timeouts += len(heard) < len(ids)
        return heard

    def sample(self, ids: Sequence[int]) -> dict[int, Feedback]:
        """Fresh feedback from each. Raises BusError unless all answer. Not for the loop."""
        heard: dict[int, Feedback] = {}
        for _ in range(_SETUP_TRIES):
            heard |= self._fresh([motor for motor in ids if motor not in heard])
        self._registers.require(ids, heard)
        return heard

    def insist(self, frames: Mapping[int, Sequence[CanFrame]], what: str, *, enabled: bool) -> None:
        """Send each motor its frames until it is `enabled`, or not. Raises BusError after trying them all."""
        link, pending = self._link, list(frames)
        for _ in range(_SETUP_TRIES):
            for motor in pending:
                link.send(frames[motor])
                link.clock.sleep_until(link.clock.now() + self._registers.round_trips(len(frames[motor])))
            done = [
                m
                for m, sample in self._fresh(pending).items()
                if (sample.status == Status.ENABLED) == enabled
            ]
            pending = [motor for motor in pending if motor not in done]
        if pending:
            raise BusError(
                f"{self._registers.named(pending)} did not confirm {what}; check the cables and the supply"
            )

    def _centred(self, sample: Feedback) -> Feedback:
        motor, status, position, velocity, torque, driver, winding = sample
        half = self._halves[motor]
        return Feedback(
            motor,
            status,
            position + half.position,
            velocity + half.velocity,
            torque + half.torque,
            driver,
            winding,
        )

    def _fresh(self, ids: Sequence[int]) -> dict[int, Feedback]:
        """A register is read first, so that the answers to earlier commands have passed."""
        if not ids:
            return {}
        self._registers.sweep(Register.MOTOR_ID, ids)
        self.refresh(ids)
        return self.collect(ids, set(ids), _SETUP_PATIENCE)

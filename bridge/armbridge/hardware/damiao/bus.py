"""The frames of Damiao motors.

Answers about registers share a CAN id with feedback, and either can look like the other. So a frame counts
as such an answer only if its first four bytes are those of a request that is still open.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from operator import add

from armbridge.hardware.buses.links import CanLink
from armbridge.hardware.mit.bus import MitBus, Sample
from armbridge.hardware.mit.registers import Answer
from armbridge_protocol import damiao
from armbridge_protocol.can_frame import CanFrame
from armbridge_protocol.damiao import Operation, Ranges, Register, RegisterMessage, Special, Status
from armbridge_protocol.mit import Setpoint

_ERRORS: dict[int, str | None] = {
    Status.DISABLED: None,
    Status.ENABLED: None,
    Status.OVERVOLTAGE: "has too high a supply voltage",
    Status.UNDERVOLTAGE: "has too low a supply voltage",
    Status.OVERCURRENT: "drew too much current",
    Status.HOT_DRIVER: "is overheated in its driver",
    Status.HOT_WINDING: "is overheated in its winding",
    Status.TIMED_OUT: "was stopped by its watchdog",
    Status.OVERLOAD: "is overloaded",
}


class DamiaoBus(MitBus):
    """Half a step is added to values both ways. Truncation would otherwise show as an offset and a drift."""

    family = "damiao"
    extended_ids = False
    mode_register, mit_mode = Register.MODE, damiao.MIT_MODE
    timeout_register, timeout_step = Register.TIMEOUT, damiao.TIMEOUT_STEP

    def __init__(self, link: CanLink, names: Mapping[int, str]) -> None:
        super().__init__(link, names)
        self.ranges: dict[int, Ranges] = {}
        self.answer_in_fd: set[int] = set()
        self._halves: dict[int, Setpoint] = {}
        self._by_reply_id: dict[int, int] = {}
        self._open: Counter[bytes] = Counter()

    def read_ranges(self, ids: Sequence[int]) -> dict[int, Ranges]:
        values = [self.get(register, ids) for register in (Register.PMAX, Register.VMAX, Register.TMAX)]
        return {motor: Ranges(*(each[motor] for each in values)) for motor in ids}

    def introduce(self, motor: int, reply_id: int, ranges: Ranges) -> None:
        """Only then can it be commanded, and its feedback read."""
        self.ranges[motor], self._halves[motor] = ranges, damiao.half_steps(ranges)
        self._by_reply_id[reply_id] = motor

    def setpoint(self, motor: int, setpoint: Setpoint) -> CanFrame:
        nearest = Setpoint._make(map(add, setpoint, self._halves[motor]))
        return self._frame(motor, damiao.encode_setpoint(nearest, self.ranges[motor]))

    def starting(self, motor: int) -> list[CanFrame]:
        return [self._frame(motor, damiao.encode_special(x)) for x in (Special.CLEAR_ERROR, Special.ENABLE)]

    def stopping(self, motor: int) -> CanFrame:
        return self._frame(motor, damiao.encode_special(Special.DISABLE))

    def polling(self, motor: int) -> CanFrame:
        return self._request(RegisterMessage(motor, Operation.REFRESH))

    def saving(self, motor: int) -> CanFrame:
        return self._request(RegisterMessage(motor, Operation.SAVE))

    def _reading(self, motor: int, register: int) -> CanFrame:
        return self._request(RegisterMessage(motor, Operation.READ, register))

    def _writing(self, motor: int, register: int, value: float) -> CanFrame:
        return self._request(RegisterMessage(motor, Operation.WRITE, register, value))

    def _answer_in(self, frame: CanFrame) -> Answer | None:
        message = self._claim(frame)
        if message is None or message.operation != Operation.READ:
            return None
        if frame.fd:
            self.answer_in_fd.add(message.motor)
        return Answer(message.motor, message.register, message.value)

    def _sample_in(self, frame: CanFrame) -> Sample | None:
        motor = self._by_reply_id.get(frame.id)
        if motor is None or frame.extended or self._claim(frame):
            return None
        heard, half = damiao.decode_feedback(frame.data, self.ranges[motor]), self._halves[motor]
        if heard is None or heard.motor != motor:
            self.link.health.corrupt += 1
            return None
        status = heard.status
        return Sample(
            motor,
            heard.position + half.position,
            heard.velocity + half.velocity,
            heard.torque + half.torque,
            max(heard.driver_temperature, heard.winding_temperature),
            status == Status.ENABLED,
            _ERRORS.get(status, f"reports the unknown status {status:X}"),
            status == Status.TIMED_OUT,
        )

    def _frame(self, can_id: int, data: bytes) -> CanFrame:
        return CanFrame(can_id, data, fd=self.link.data_bitrate is not None)

    def _request(self, message: RegisterMessage) -> CanFrame:
        """A request stays open however late its answer: an adapter may have kept it through an outage."""
        data = damiao.encode_register(message)
        if message.operation in (Operation.READ, Operation.WRITE):
            self._open[data[:4]] += 1
        return self._frame(damiao.REGISTER_ID, data)

    def _claim(self, frame: CanFrame) -> RegisterMessage | None:
        if frame.id == damiao.REGISTER_ID or frame.extended or not self._open.get(frame.data[:4]):
            return None
        self._open[frame.data[:4]] -= 1
        return damiao.decode_register(frame.data)

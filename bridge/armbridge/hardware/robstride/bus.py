"""The frames of RobStride motors.

The protocol has no request for feedback. But a write is answered with it, so a motor is polled by giving
it the torque limit that it has. Where even that may not be sent, only its position is read.
"""

from collections.abc import Mapping, Sequence
from math import nan

from armbridge.hardware.buses.links import CanLink
from armbridge.hardware.mit.bus import MitBus, Sample
from armbridge.hardware.mit.registers import Answer
from armbridge.hardware.robstride.models import Version
from armbridge_protocol import robstride
from armbridge_protocol.can_frame import CanFrame
from armbridge_protocol.mit import Setpoint
from armbridge_protocol.robstride import FaultBit, Flag, Parameter, Ranges, State

# What is asked for with a frame of its own is filed under these, beside the parameters.
_IDENTITY, _VERSION = -1, -2
_LAPSED = "has its torque off, as after its watchdog has run out or it has restarted"
_FLAGS: dict[int, str] = {
    Flag.UNDERVOLTAGE: "has too low a supply voltage",
    Flag.OVERCURRENT: "drew too much current",
    Flag.OVERHEAT: "is overheated",
    Flag.ENCODER: "has a fault in its encoder",
    Flag.STALL: "is overloaded",
    Flag.UNCALIBRATED: "has an encoder that is not calibrated",
}
_FAULTS: dict[int, str] = {
    FaultBit.OVERHEAT: _FLAGS[Flag.OVERHEAT],
    FaultBit.GATE_DRIVER: "has a fault in its gate driver",
    FaultBit.UNDERVOLTAGE: _FLAGS[Flag.UNDERVOLTAGE],
    FaultBit.OVERVOLTAGE: "has too high a supply voltage",
    FaultBit.OVERCURRENT_A: _FLAGS[Flag.OVERCURRENT],
    FaultBit.OVERCURRENT_B: _FLAGS[Flag.OVERCURRENT],
    FaultBit.OVERCURRENT_C: _FLAGS[Flag.OVERCURRENT],
    FaultBit.UNCALIBRATED: _FLAGS[Flag.UNCALIBRATED],
    FaultBit.HARDWARE: "does not recognise its own hardware",
    FaultBit.POSITION: "could not find its position at power-up",
    FaultBit.STALL: _FLAGS[Flag.STALL],
}


def _worded(bits: int, words: Mapping[int, str]) -> str | None:
    known = dict.fromkeys(text for bit, text in words.items() if bits >> bit & 1)
    return " and ".join(known) or (f"reports the unknown fault {bits:#x}" if bits else None)


class RobStrideBus(MitBus):
    """A motor with an entry in `ranges` can be commanded, and one in `limits` can be polled.

    `reported` holds what each said in a fault report, until it runs again.
    """

    family = "robstride"
    extended_ids = True
    mode_register, mit_mode = Parameter.MODE, robstride.OPERATION_MODE
    timeout_register, timeout_step = Parameter.TIMEOUT, robstride.TIMEOUT_STEP

    def __init__(self, link: CanLink, names: Mapping[int, str]) -> None:
        super().__init__(link, names)
        self.ranges: dict[int, Ranges] = {}
        self.limits: dict[int, float] = {}
        self.reported: dict[int, str] = {}

    def identify(self, ids: Sequence[int]) -> list[int]:
        """Those that answer, when asked once."""
        return sorted(self.ask(_IDENTITY, {motor: robstride.identify(motor) for motor in ids}))

    def set_bitrate(self, motor: int, bitrate: int) -> bool:
        """Whether it answered, which it does as if asked who it is."""
        return bool(self.ask(_IDENTITY, {motor: robstride.set_bitrate(motor, bitrate)}))

    def versions(self, ids: Sequence[int]) -> dict[int, Version]:
        """Old firmware gives none, and takes the question for a stop."""
        heard: dict[int, float | None] = {}
        for _ in range(3):
            heard |= self.ask(_VERSION, {m: robstride.ask_version(m) for m in ids if m not in heard})
        return {motor: tuple(int(packed or 0).to_bytes(4)) for motor, packed in heard.items()}

    def setpoint(self, motor: int, setpoint: Setpoint) -> CanFrame:
        return robstride.setpoint(motor, setpoint, self.ranges[motor])

    def starting(self, motor: int) -> list[CanFrame]:
        return [robstride.stop(motor, clear_faults=True), robstride.enable(motor)]

    def stopping(self, motor: int) -> CanFrame:
        return robstride.stop(motor)

    def polling(self, motor: int) -> CanFrame:
        if motor in self.limits:
            return robstride.write(motor, Parameter.TORQUE_LIMIT, self.limits[motor])
        return robstride.read(motor, Parameter.POSITION)

    def _reading(self, motor: int, register: int) -> CanFrame:
        return robstride.read(motor, register)

    def _writing(self, motor: int, register: int, value: float) -> CanFrame:
        if register == Parameter.TORQUE_LIMIT:
            self.limits[motor] = value
        return robstride.write(motor, register, value)

    def _answer_in(self, frame: CanFrame) -> Answer | None:
        motor = robstride.sender(frame)
        match robstride.decode(frame, None):
            case robstride.Value(parameter, value):
                return Answer(motor, parameter, value)
            case robstride.Identity():
                return Answer(motor, _IDENTITY, None)
            case robstride.Version(numbers):
                return Answer(motor, _VERSION, int.from_bytes(numbers))
            case robstride.FaultReport(faults) if words := _worded(faults, _FAULTS):
                self.reported[motor] = words
        return None

    def _sample_in(self, frame: CanFrame) -> Sample | None:
        motor = robstride.sender(frame)
        heard = robstride.decode(frame, self.ranges.get(motor))
        if not isinstance(heard, robstride.Feedback):
            answer = self._answer_in(frame)
            if answer and answer.register == Parameter.POSITION and answer.value is not None:
                return Sample(motor, answer.value, nan, nan, nan, powered=False)
            return None
        state, flags, measured = heard.state, heard.flags, heard[2:]
        if state == State.RUNNING and not flags:
            self.reported.pop(motor, None)
            return Sample(motor, *measured, powered=True)
        error = self.reported.get(motor) or _worded(flags, _FLAGS)
        if state == State.CALIBRATING:
            error = "is calibrating itself"
        return Sample(motor, *measured, state == State.RUNNING, error or _LAPSED, lapsed=error is None)

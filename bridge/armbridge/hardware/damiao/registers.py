"""Reading and writing the registers of Damiao motors.

Answers share a CAN id with feedback, and either can look like the other. So an answer counts only if its
first four bytes are those of a request that is still open, and a value only once it has been read twice.
"""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence

from armbridge.errors import BusError
from armbridge.hardware.buses.links import CanLink
from armbridge_protocol import damiao
from armbridge_protocol.can_frame import CanFrame, frame_time
from armbridge_protocol.damiao import Operation, Ranges, Register, RegisterMessage

_PATIENCE = 0.05
_TRIES = 5
_SPACING = 0.001


class Registers:
    """`names` are used in messages."""

    def __init__(self, link: CanLink, names: Mapping[int, str]) -> None:
        self._link = link
        self._names = names
        self._open: Counter[bytes] = Counter()

    def frame(self, can_id: int, data: bytes) -> CanFrame:
        return CanFrame(can_id, data, fd=self._link.data_bitrate is not None)

    def request(self, motor: int, operation: Operation, register: int = 0, value: float = 0) -> CanFrame:
        return self.frame(
            damiao.REGISTER_ID, damiao.encode_register(RegisterMessage(motor, operation, register, value))
        )

    def round_trips(self, count: int) -> float:
        """Seconds on the wire for `count` frames and their answers."""
        return 2 * count * frame_time(self.frame(0, bytes(8)), self._link.bitrate, self._link.data_bitrate)

    def claim(self, frame: CanFrame) -> RegisterMessage | None:
        """The answer that `frame` is, if it is one."""
        if frame.id == damiao.REGISTER_ID or frame.extended or not self._open.get(frame.data[:4]):
            return None
        self._open[frame.data[:4]] -= 1
        return damiao.decode_register(frame.data)

    def sweep(self, register: Register, ids: Iterable[int]) -> dict[int, float]:
        """Ask each motor once."""
        return self._exchange(Operation.READ, register, dict.fromkeys(ids, 0))

    def gather(self, register: Register, ids: Sequence[int]) -> dict[int, float]:
        """The value in each motor that answers."""
        sure: dict[int, float] = {}
        last: dict[int, float] = {}
        for _ in range(_TRIES):
            heard = self.sweep(register, [motor for motor in ids if motor not in sure])
            sure |= {motor: value for motor, value in heard.items() if last.get(motor) == value}
            last |= heard
        return sure

    def get(self, register: Register, ids: Sequence[int]) -> dict[int, float]:
        """As `gather`, but raises BusError unless all answer."""
        found = self.gather(register, ids)
        self.require(ids, found)
        return found

    def require(self, ids: Sequence[int], heard: Container[int]) -> None:
        if silent := [motor for motor in ids if motor not in heard]:
            raise BusError(f"{self.named(silent)} did not answer on {self._link.name}; check the cables")

    def ranges(self, ids: Sequence[int]) -> dict[int, Ranges]:
        values = [self.get(register, ids) for register in (Register.PMAX, Register.VMAX, Register.TMAX)]
        return {motor: Ranges(*(each[motor] for each in values)) for motor in ids}

    def write(self, register: Register, values: Mapping[int, float]) -> None:
        """Write to RAM, unconfirmed."""
        self._exchange(Operation.WRITE, register, values)

    def put(
        self, register: Register, values: Mapping[int, float], what: str, meanwhile: Sequence[CanFrame] = ()
    ) -> None:
        """Write until each motor reads back its value. Raises BusError, after trying them all, if not.

        The commands `meanwhile` go before each try, so that no timeout runs out while one motor is slow.
        """
        pending = dict(values)
        for _ in range(_TRIES):
            if not pending:
                break
            self._link.send(meanwhile)
            self._link.clock.sleep_until(self._link.clock.now() + self.round_trips(len(meanwhile)))
            self.write(register, pending)
            heard = self.sweep(register, pending)
            pending = {motor: value for motor, value in pending.items() if heard.get(motor) != value}
        if pending:
            raise BusError(f"{self.named(pending)} did not confirm {what}; check the cables and the supply")

    def named(self, ids: Iterable[int]) -> str:
        return ", ".join(self._names.get(motor, f"id {motor}") for motor in ids)

    def _exchange(
        self, operation: Operation, register: Register, values: Mapping[int, float]
    ) -> dict[int, float]:
        """Requests are spaced out, because a transmit queue may hold as few as ten frames."""
        link, heard = self._link, dict[int, float]()

        def listen(deadline: float) -> None:
            while len(heard) < len(values) and link.clock.now() < deadline:
                for frame in link.receive(deadline):
                    answer = self.claim(frame)
                    if answer and answer[1:3] == (operation, register) and answer.motor in values:
                        heard[answer.motor] = answer.value

        if values:
            for stale in link.receive(0.0):
                self.claim(stale)
            self._open.clear()
        for motor, value in values.items():
            frame = self.request(motor, operation, register, value)
            self._open[frame.data[:4]] += 1
            link.send([frame])
            listen(link.clock.now() + max(_SPACING, self.round_trips(1)))
        listen(link.clock.now() + _PATIENCE)
        return heard

"""Reading and writing the registers of motors on a CAN bus. A value counts once it has been read twice."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from armbridge.errors import BusError
from armbridge.hardware.buses.links import CanLink
from armbridge_protocol.can_frame import CanFrame, frame_time

_PATIENCE = 0.05
_TRIES = 5
_SPACING = 0.001


class Answer(NamedTuple):
    """`value` is None if the motor says that it has no such register."""

    motor: int
    register: int
    value: float | None


class Registers(ABC):
    """`names` are used in messages."""

    extended_ids: bool

    def __init__(self, link: CanLink, names: Mapping[int, str]) -> None:
        self.link = link
        self._names = names

    @abstractmethod
    def _reading(self, motor: int, register: int) -> CanFrame: ...

    @abstractmethod
    def _writing(self, motor: int, register: int, value: float) -> CanFrame: ...

    @abstractmethod
    def _answer_in(self, frame: CanFrame) -> Answer | None:
        """The answer to a read that `frame` is, if it is one."""

    def round_trips(self, count: int) -> float:
        """Seconds on the wire for `count` frames and their answers."""
        link = self.link
        shape = CanFrame(0, bytes(8), self.extended_ids, fd=link.data_bitrate is not None)
        return 2 * count * frame_time(shape, link.bitrate, link.data_bitrate)

    def drain(self) -> None:
        for frame in self.link.receive(0.0):
            self._answer_in(frame)

    def pause(self, seconds: float) -> None:
        self.link.clock.sleep_until(self.link.clock.now() + seconds)

    def sweep(self, register: int, ids: Iterable[int]) -> dict[int, float]:
        """Ask each motor once."""
        self.drain()
        heard = self.ask(register, {motor: self._reading(motor, register) for motor in ids})
        return {motor: value for motor, value in heard.items() if value is not None}

    def ask(self, register: int, requests: Mapping[int, CanFrame]) -> dict[int, float | None]:
        """Requests are spaced out, because a transmit queue may hold as few as ten frames."""
        link, heard = self.link, dict[int, float | None]()

        def listen(deadline: float) -> None:
            while len(heard) < len(requests) and link.clock.now() < deadline:
                for answer in map(self._answer_in, link.receive(deadline)):
                    if answer and answer.register == register and answer.motor in requests:
                        heard[answer.motor] = answer.value

        for frame in requests.values():
            link.send([frame])
            listen(link.clock.now() + max(_SPACING, self.round_trips(1)))
        listen(link.clock.now() + _PATIENCE)
        return heard

    def gather(self, register: int, ids: Sequence[int]) -> dict[int, float]:
        """The value in each motor that answers."""
        sure: dict[int, float] = {}
        last: dict[int, float] = {}
        for _ in range(_TRIES):
            heard = self.sweep(register, [motor for motor in ids if motor not in sure])
            sure |= {motor: value for motor, value in heard.items() if last.get(motor) == value}
            last |= heard
        return sure

    def get(self, register: int, ids: Sequence[int]) -> dict[int, float]:
        """As `gather`, but raises BusError unless all answer."""
        found = self.gather(register, ids)
        self.require(ids, found)
        return found

    def require(self, ids: Sequence[int], heard: Container[int]) -> None:
        if silent := [motor for motor in ids if motor not in heard]:
            raise BusError(f"{self.named(silent)} did not answer on {self.link.name}; check the cables")

    def write(self, register: int, values: Mapping[int, float]) -> None:
        """Write to RAM, unconfirmed."""
        for motor, value in values.items():
            self.link.send([self._writing(motor, register, value)])
            self.pause(max(_SPACING, self.round_trips(1)))

    def put(
        self, register: int, values: Mapping[int, float], what: str, meanwhile: Sequence[CanFrame] = ()
    ) -> None:
        """Write until each motor reads back its value. Raises BusError, after trying them all, if not.

        The commands `meanwhile` go before each try, so that no timeout runs out while one motor is slow.
        """
        pending = dict(values)
        for _ in range(_TRIES):
            if not pending:
                break
            self.link.send(meanwhile)
            self.pause(self.round_trips(len(meanwhile)))
            self.write(register, pending)
            heard = self.sweep(register, pending)
            pending = {motor: value for motor, value in pending.items() if heard.get(motor) != value}
        self.require_confirmed(list(pending), what)

    def require_confirmed(self, pending: Sequence[int], what: str) -> None:
        if pending:
            raise BusError(f"{self.named(pending)} did not confirm {what}; check the cables and the supply")

    def named(self, ids: Iterable[int]) -> str:
        return ", ".join(self._names.get(motor, f"id {motor}") for motor in ids)

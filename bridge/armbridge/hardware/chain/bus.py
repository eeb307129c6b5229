"""Reading and writing the control tables of a chain of servos.

Everything goes by sync read and sync write, even to one servo. Their requests carry the broadcast id, so
an adapter's echo is never taken for a reply. A sync write is not answered, so `put` reads it back.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from armbridge.errors import BusError
from armbridge.hardware.buses.links import SerialLink, byte_time
from armbridge_protocol.control_table import Item
from armbridge_protocol.framing import StreamDecoder

MOST_RETURN_DELAY = 510e-6

_SHARES_OF_PATIENCE = (0.5, 0.25, 0.25)
_SETUP_PATIENCE = 0.12
_SETUP_TRIES = 3
_GRACE = 0.002
_SWEEP_GAP = 0.001
_SWEEP_TAIL = 0.05


class Answer(NamedTuple):
    id: int
    flags: int
    data: bytes


class Chain(ABC):
    """`missed` holds the ids that did not answer when last asked. `names` are used in messages."""

    reply_overhead: ClassVar[int]

    def __init__(self, link: SerialLink, decoder: StreamDecoder[Any], names: Mapping[int, str]) -> None:
        self.link = link
        self.missed: set[int] = set()
        self.return_delay = MOST_RETURN_DELAY
        self._decoder = decoder
        self._names = names
        self._busy_until = 0.0
        self._polls = 0

    @abstractmethod
    def _sync_read(self, ids: Sequence[int], item: Item, *, fast: bool) -> bytes: ...

    @abstractmethod
    def _sync_write(self, item: Item, values: Mapping[int, int]) -> bytes: ...

    @abstractmethod
    def _answers(self, heard: Iterable[Any], size: int) -> Iterator[Answer]:
        """The replies among the packets `heard`, to a read of `size` bytes."""

    def _reply_size(self, servos: int, size: int, *, fast: bool) -> int:
        return servos * (self.reply_overhead + size)

    def write_time(self, item: Item, ids: Sequence[int]) -> float:
        return byte_time(len(self._sync_write(item, dict.fromkeys(ids, 0))), self.link.bitrate) if ids else 0

    def send(self, *writes: tuple[Item, Mapping[int, int]]) -> None:
        """Write each item's values by id, back to back and unconfirmed."""
        if data := b"".join(self._sync_write(item, values) for item, values in writes if values):
            self._transmit(data)

    def poll(
        self, item: Item, ids: Sequence[int], patience: float, *, fast: bool = False
    ) -> dict[int, Answer]:
        """Read `item` from those that answer, waiting at most `patience` beyond the time on the wire.

        A silent servo may silence all that are listed after it. So the first one missing goes last in a
        retry, and those that missed last time go last in turn, and are hardly waited for.
        """
        self._drain()
        self._polls += 1
        doubtful = [servo for servo in ids if servo in self.missed]
        turn = self._polls % (len(doubtful) or 1)
        pending = [servo for servo in ids if servo not in self.missed]
        needed = set(pending or ids)
        pending += doubtful[turn:] + doubtful[:turn]
        answers: dict[int, Answer] = {}
        fast = fast and not doubtful
        for attempt, share in enumerate(_SHARES_OF_PATIENCE):
            self.link.health.retries += attempt > 0
            answers |= self._ask(item, pending, needed - answers.keys(), share * patience, fast=fast)
            if answers.keys() >= needed:
                break
            pending = [servo for servo in pending if servo not in answers]
            pending = pending if fast else pending[1:] + pending[:1]
            fast = False
        self.missed = self.missed.union(ids).difference(answers)
        return answers

    def gather(self, item: Item, ids: Sequence[int]) -> dict[int, bytes]:
        """Read `item` from those that answer, trying hard. Not for the loop."""
        found: dict[int, bytes] = {}
        for _ in range(_SETUP_TRIES):
            if pending := [servo for servo in ids if servo not in found]:
                found |= {a.id: a.data for a in self.poll(item, pending, _SETUP_PATIENCE).values()}
        return found

    def fetch(self, item: Item, ids: Sequence[int]) -> dict[int, bytes]:
        """As `gather`, but raises BusError unless all answer."""
        found = self.gather(item, ids)
        if silent := [servo for servo in ids if servo not in found]:
            raise BusError(f"{self._named(silent)} did not answer on {self.link.name}; check the cables")
        return found

    def get(self, item: Item, ids: Sequence[int]) -> dict[int, int]:
        return {servo: item.decode(data, item.address) for servo, data in self.fetch(item, ids).items()}

    def tables(self, blocks: Sequence[Item], ids: Sequence[int]) -> dict[int, bytes]:
        """Each servo's memory from address 0, with zeros between the `blocks`, which are in rising order."""
        memory = dict.fromkeys(ids, b"")
        for block in blocks:
            found = self.fetch(block, ids)
            memory = {
                servo: data.ljust(block.address, b"\0") + found[servo] for servo, data in memory.items()
            }
        return memory

    def put(
        self,
        item: Item,
        values: Mapping[int, int],
        what: str,
        will_do: Callable[[int, int], bool] = lambda servo, value: False,
    ) -> None:
        """Write until each servo reads back its value, or one that `will_do`.

        Raises BusError, after trying them all, if one does not.
        """
        pending = dict(values)
        for _ in range(_SETUP_TRIES + 1):
            if pending:
                self.send((item, pending))
                for answer in self.poll(item, list(pending), _SETUP_PATIENCE).values():
                    value = item.decode(answer.data, item.address)
                    if value == pending[answer.id] or will_do(answer.id, value):
                        del pending[answer.id]
        if pending:
            raise BusError(f"{self._named(pending)} did not confirm {what}; check the cables and the supply")

    def sweep(self, item: Item, ids: Iterable[int]) -> list[int]:
        """The ids that answer a read of `item`.

        Each gets only its time on the wire, so a slow USB adapter's delay is paid once and not for each.
        """
        self._drain()
        clock, packets = self.link.clock, []
        reply_time = byte_time(self.reply_overhead + item.size, self.link.bitrate) + MOST_RETURN_DELAY

        def listen(deadline: float) -> None:
            while clock.now() < deadline:
                packets.extend(self._decoder.feed(self.link.receive(deadline)))

        for servo in ids:
            self._transmit(self._sync_read([servo], item, fast=False))
            listen(self._busy_until + reply_time + _SWEEP_GAP)
        listen(clock.now() + _SWEEP_TAIL)
        packets += self._finish()
        return sorted({answer.id for answer in self._answers(packets, item.size)})

    def _ask(
        self, item: Item, ids: Sequence[int], needed: set[int], patience: float, *, fast: bool
    ) -> dict[int, Answer]:
        link, answers = self.link, {}
        self._transmit(self._sync_read(ids, item, fast=fast))
        unheard = self._reply_size(len(ids), item.size, fast=fast)
        due = self._busy_until + byte_time(unheard, link.bitrate) + len(ids) * self.return_delay
        deadline = due + patience
        while True:
            data = link.receive(deadline)
            now = link.clock.now()
            answers.update(self._matching(self._decoder.feed(data), item, ids))
            unheard -= len(data)
            if len(answers) == len(ids) or not data or now > deadline + _GRACE:
                break
            if unheard <= 0 and self._decoder.corrupt:
                deadline = now
            elif answers.keys() >= needed:
                deadline = min(deadline, max(now, due) + _GRACE)
        corrupt = link.health.corrupt
        if len(answers) < len(ids) or self._decoder.corrupt:
            answers.update(self._matching(self._finish(), item, ids))
        link.health.timeouts += len(answers) < len(ids) and link.health.corrupt == corrupt
        return answers

    def _matching(self, packets: Iterable[Any], item: Item, ids: Sequence[int]) -> dict[int, Answer]:
        return {
            a.id: a for a in self._answers(packets, item.size) if a.id in ids and len(a.data) == item.size
        }

    def _transmit(self, data: bytes) -> None:
        start = max(self._busy_until, self.link.clock.now())
        self._busy_until = start + byte_time(len(data), self.link.bitrate)
        self.link.send(data)

    def _drain(self) -> None:
        """Replies that came too late for the last request must not pass for answers to the next."""
        self._decoder.feed(self.link.receive(0.0))
        self._finish()

    def _finish(self) -> list[Any]:
        """Give up on a half-heard packet, and count what was thrown away."""
        packets = self._decoder.flush()
        self.link.health.corrupt += self._decoder.corrupt
        self._decoder.corrupt = 0
        return packets

    def _named(self, ids: Iterable[int]) -> str:
        return ", ".join(self._names.get(servo, f"id {servo}") for servo in ids)

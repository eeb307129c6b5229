"""The part of a driver that is the same for every chain of servos: who is there, and sampling them.

Each tick reads only motion. Torque switch, temperature and voltage lie elsewhere in the table, and are
read in turn every few ticks. A servo is also checked at once whenever something may have happened to it:
it has been silent, its flags have changed, or the host has been away.

A Feetech servo's temperature spikes for single samples, with a good checksum. So a leap in temperature is
believed only once the next sample agrees with it.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from math import inf, tau
from typing import ClassVar

import numpy as np

from armbridge.errors import BusError
from armbridge.hardware.backend import Modes, StopMode
from armbridge.hardware.borrowed import Borrowed
from armbridge.hardware.chain.bus import Answer, Chain
from armbridge.hardware.family import Feedback, Setup
from armbridge.logs.ticks import AGE, TEMPERATURE, VOLTAGE
from armbridge_controllers.arrays import Array
from armbridge_protocol.control_table import Item, span
from armbridge_urdf.errors import InputError

_log = logging.getLogger(__name__)

_TICKS_PER_CHORE = 6
_SECONDS_PER_CHORE = 0.04
_LONG_ABSENCE = 0.1
_COMMON_IDS = range(21)
_MOST_HEATING = 3  # deg C from one sample to the next
_LONGEST_SPIKE = 0.025


def default_rate(joints: int) -> float:
    """Hz at which a chain at 1 Mbit/s is about a third busy."""
    return float(1200 // max(6, joints))


class ChainDriver(ABC):
    """Subclasses name the items to read. `check` starts with the torque switch and holds any faults.
    A reply does not say what it answers, so each read of the loop needs a size of its own.

    `settings` are those that a run may change, in the order in which a release puts them back.
    `_memory` holds each servo's `blocks` from address 0, once `connect` has read them.
    `_live` holds the ids that this driver has enabled and that have not been found off since.
    """

    motion: ClassVar[Item]
    switch: ClassVar[Item]
    check: ClassVar[Item]
    voltage: ClassVar[Item]
    temperature: ClassVar[Item]
    temperature_limit: ClassVar[Item]
    voltage_limits: ClassVar[tuple[Item, Item]]
    volts_per_count: ClassVar[float]
    family: ClassVar[str]
    blocks: ClassVar[tuple[Item, ...]]
    settings: ClassVar[tuple[Item, ...]]

    def __init__(self, chain: Chain, setup: Setup) -> None:
        self._chain = chain
        self._setup = setup
        self._motors = {motor.id: motor for motor in setup.motors}
        self._ids = list(self._motors)
        self._index = {servo: index for index, servo in enumerate(self._ids)}
        self._memory: dict[int, bytes] = {}
        self._borrowed = Borrowed(chain.link, self.family)
        self._heard: set[int] = set()
        self._fast = False
        self._live: set[int] = set()
        self._unchecked: set[int] = set()
        self._flags = dict.fromkeys(self._ids, 0)
        self._switches = dict.fromkeys(self._ids, 0)
        self._ticks_since_chore = 0
        self._heats_turn = False
        self._last_heat: dict[int, int] = {}
        self._heat_due = inf
        self._last_read = self._last_chore = -inf

    @abstractmethod
    def _take_motion(self, answer: Answer, column: Array) -> None:
        """Put a reply to a read of `motion` into a servo's column of `Feedback.values`."""

    @abstractmethod
    def _condition(self, answer: Answer) -> tuple[bool, str | None]:
        """From a reply to a read of `check`: whether the servo gives torque, and what is wrong with it."""

    @property
    def modes(self) -> Modes:
        position_only = np.array([motor.position_only for motor in self._setup.motors])
        unaided: list[StopMode] = ["hold", "release"] if position_only.all() else ["release"]
        hottest = np.array([self.temperature_limit.decode(self._memory[servo]) for servo in self._ids], float)
        none = np.zeros(len(self._ids))
        return Modes(position_only, none, none, frozenset(unaided), shutdown_temperature=hottest)

    @property
    def turns(self) -> Array:
        return np.full(len(self._ids), tau)

    def roll_call(self) -> set[int]:
        heard = set(self._chain.sweep(self.switch, sorted({*_COMMON_IDS, *self._ids})))
        self._heard = heard.union(self._chain.gather(self.switch, [i for i in self._ids if i not in heard]))
        return self._heard

    def read(self, feedback: Feedback, patience: float) -> None:
        chain, asked_at = self._chain, self._chain.link.clock.now()
        was_away = asked_at - self._last_read > min(_LONG_ABSENCE, self._setup.watchdog / 2)
        answers = chain.poll(self.motion, self._ids, patience, fast=self._fast)
        for servo, answer in answers.items():
            column = feedback.values[:, self._index[servo]]
            self._take_motion(answer, column)
            column[AGE] = asked_at
            if was_away or answer.flags != self._flags[servo]:
                self._flags[servo] = answer.flags
                self._unchecked.add(servo)
        self._unchecked |= chain.missed
        if present := [servo for servo in self._ids if servo in answers]:
            self._ticks_since_chore += 1
            if was_away or asked_at >= self._heat_due:
                self._read_heat(present, feedback, patience)
            elif (
                self._ticks_since_chore >= _TICKS_PER_CHORE
                and asked_at - self._last_chore > _SECONDS_PER_CHORE
            ):
                self._ticks_since_chore, self._last_chore = 0, asked_at
                self._heats_turn = not self._heats_turn
                if self._heats_turn:
                    self._read_heat(present, feedback, patience)
                else:
                    self._read_switches(present, patience)
            if due := [servo for servo in present if servo in self._unchecked]:
                self._read_conditions(due, feedback, patience)
        self._last_read = chain.link.clock.now()

    def set_fallback(self, hold: Array) -> None:  # noqa: B027
        """These servos have no command to fall back on."""

    def stop(self, stop_mode: StopMode, hold: Array) -> None:
        """To hold is to leave the last goal, which already carries the arm. A torque cannot be left on."""
        self._live.clear()
        holding = [s for s in self._ids if stop_mode == "hold" and self._motors[s].position_only]
        self._release([servo for servo in self._ids if servo not in holding])
        if self._chain.link.clock.real and not self._borrowed.notes.keys().isdisjoint(holding):
            _log.warning(
                "the servos keep this run's settings while they hold; `armbridge release` puts them back"
            )
        if holding and (off := [s for s, on in self._chain.get(self.switch, holding).items() if not on]):
            raise BusError(f"{', '.join(str(self._motors[s]) for s in off)} cannot hold: its torque is off")

    def _meet(self) -> None:
        """Read the tables for the first time."""
        self._read_tables(self._ids)
        self._last_heat = {servo: self._stored(servo, self.temperature) for servo in self._ids}

    def _read_tables(self, ids: Sequence[int]) -> None:
        self._memory |= self._chain.tables(self.blocks, ids)

    def _stored(self, servo: int, item: Item) -> int:
        return item.decode(self._memory[servo])

    def _change(
        self, item: Item, values: Mapping[int, int], what: str, later: Mapping[int, int] | None = None
    ) -> None:
        """Set one of `settings`, having noted what it was. It may be found at a `later` value too."""
        if not values:
            return
        present = {servo: self._stored(servo, item) for servo in values}
        ours = {servo: (value, (later or {}).get(servo, value)) for servo, value in values.items()}
        self._borrowed.note(item.address, present, ours)
        self._chain.put(item, {s: value for s, value in values.items() if value != present[s]}, what)
        for servo, value in values.items():
            memory = self._memory[servo]
            self._memory[servo] = memory[: item.address] + item.encode(value) + memory[item.end :]

    def _is_ours(self, servo: int, item: Item) -> bool:
        """Whether a run set this, and nothing has changed it since."""
        note = self._borrowed.notes.get(servo, {}).get(item.address)
        return note is not None and self._stored(servo, item) in note.ours

    def _refuse_wrong_supply(self, servo: int) -> None:
        volts, least, most = (
            self._stored(servo, item) * self.volts_per_count for item in (self.voltage, *self.voltage_limits)
        )
        if not least <= volts <= most:
            mend = "switch the power off now, and use a lower voltage" if volts > most else "check the supply"
            raise InputError(
                f"{self._motors[servo]} is on {volts:.1f} V, but takes {least:.1f} to {most:.1f} V; {mend}"
            )

    def _switch_off(self, ids: Sequence[int]) -> None:
        self._unchecked.update(ids)
        self._chain.put(self.switch, dict.fromkeys(ids, 0), "that its torque is off")

    def _release(self, ids: Sequence[int]) -> None:
        """Those that are known to be off get their old settings back, even if another cannot be reached."""
        off = ids
        try:
            self._switch_off(ids)
        except BusError:
            off = []
            with suppress(BusError):
                switches = self._chain.gather(self.switch, [s for s in ids if s not in self._chain.missed])
                off = [servo for servo, switch in switches.items() if not switch[0]]
            raise
        finally:
            try:
                self._read_tables(off)
                self._put_back(off)
                self._switch_off(off)  # on some servos, a write to any goal switches the torque on
            except BusError as error:
                _log.warning("some settings were not put back; `armbridge release` tries again: %s", error)

    def _put_back(self, ids: Sequence[int]) -> None:
        notes = self._borrowed.notes
        owed = {
            item: {s: int(notes[s][item.address].found) for s in ids if self._is_ours(s, item)}
            for item in self.settings
        }
        for item, values in owed.items():
            self._restore(item, {s: value for s, value in values.items() if value != self._stored(s, item)})
        self._borrowed.forget(ids)

    def _restore(self, item: Item, values: Mapping[int, int]) -> None:
        self._chain.put(item, values, f"the old value at address {item.address}")

    @contextmanager
    def _enabling(self, off: Sequence[int]) -> Iterator[None]:
        """If anything goes wrong inside, those that were `off` are released again."""
        try:
            yield
        except BaseException:
            with suppress(BusError):
                self._release(off)
            raise
        self._live = set(self._ids)
        self._unchecked.update(self._ids)

    def _read_heat(self, ids: Sequence[int], feedback: Feedback, patience: float) -> None:
        block, self._heat_due = span(self.voltage, self.temperature), inf
        for servo, answer in self._chain.poll(block, ids, patience, fast=self._fast).items():
            column = feedback.values[:, self._index[servo]]
            column[VOLTAGE] = self.voltage.decode(answer.data, block.address) * self.volts_per_count
            heat = self.temperature.decode(answer.data, block.address)
            if abs(heat - self._last_heat[servo]) <= _MOST_HEATING:
                column[TEMPERATURE] = heat
            else:
                self._heat_due = self._chain.link.clock.now() + _LONGEST_SPIKE
            self._last_heat[servo] = heat

    def _read_switches(self, ids: Sequence[int], patience: float) -> None:
        answers = self._chain.poll(self.switch, ids, patience, fast=self._fast)
        self._unchecked.update(s for s, answer in answers.items() if answer.data[0] != self._switches[s])

    def _read_conditions(self, ids: Sequence[int], feedback: Feedback, patience: float) -> None:
        for servo, answer in self._chain.poll(self.check, ids, patience).items():
            index = self._index[servo]
            self._unchecked.discard(servo)
            self._switches[servo] = answer.data[0]
            feedback.powered[index], error = self._condition(answer)
            if error:
                feedback.errors[index] = error
            else:
                feedback.errors.pop(index, None)
            if not feedback.powered[index]:
                self._live.discard(servo)

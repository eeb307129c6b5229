"""Commands to MIT-mode motors, the feedback that answers them, and the settings that a run borrows."""

import logging
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from armbridge.errors import BusError
from armbridge.hardware.borrowed import Borrowed
from armbridge.hardware.buses.links import CanLink
from armbridge.hardware.mit.registers import Registers
from armbridge_protocol.can_frame import CanFrame
from armbridge_protocol.mit import Setpoint
from armbridge_urdf.errors import InputError

_log = logging.getLogger(__name__)

_SETUP_PATIENCE = 0.06
_SETUP_TRIES = 4
_GRACE = 0.002


class Sample(NamedTuple):
    """`error` is worded as in `Feedback.errors`. One that says only that the motor has `lapsed`, as after a
    timeout, is no error of a motor that nobody is driving.
    """

    motor: int
    position: float
    velocity: float
    torque: float
    temperature: float
    powered: bool
    error: str | None = None
    lapsed: bool = False


class MitBus(Registers):
    """A family gives its frames and these numbers. `timeout_step` is in seconds."""

    family: str
    mode_register: int
    mit_mode: int
    timeout_register: int
    timeout_step: float

    def __init__(self, link: CanLink, names: Mapping[int, str]) -> None:
        super().__init__(link, names)
        self.borrowed = Borrowed(link, self.family)

    @abstractmethod
    def setpoint(self, motor: int, setpoint: Setpoint) -> CanFrame: ...

    @abstractmethod
    def starting(self, motor: int) -> list[CanFrame]:
        """Clears the motor's errors, and enables it."""

    @abstractmethod
    def stopping(self, motor: int) -> CanFrame: ...

    @abstractmethod
    def polling(self, motor: int) -> CanFrame:
        """Asks for feedback, and changes nothing."""

    @abstractmethod
    def _sample_in(self, frame: CanFrame) -> Sample | None: ...

    def refresh(self, ids: Sequence[int]) -> None:
        self.link.send([self.polling(motor) for motor in ids])

    def collect(self, ids: Sequence[int], needed: set[int], patience: float) -> dict[int, Sample]:
        """The newest sample of each. Those that are not `needed` are hardly waited for."""
        link, heard = self.link, dict[int, Sample]()
        due = link.clock.now() + self.round_trips(len(ids))
        deadline = due + patience
        while len(heard) < len(ids) and (frames := link.receive(deadline)):
            for sample in map(self._sample_in, frames):
                if sample and sample.motor in ids:
                    heard[sample.motor] = sample
            if link.clock.now() > deadline + _GRACE:
                break
            if heard.keys() >= needed:
                deadline = min(deadline, max(link.clock.now(), due) + _GRACE)
        link.health.timeouts += len(heard) < len(ids)
        return heard

    def sample(self, ids: Sequence[int]) -> dict[int, Sample]:
        """A fresh one from each. Raises BusError unless all answer. Not for the loop."""
        heard: dict[int, Sample] = {}
        for _ in range(_SETUP_TRIES):
            heard |= self.sample_once([motor for motor in ids if motor not in heard])
        self.require(ids, heard)
        return heard

    def insist(self, frames: Mapping[int, Sequence[CanFrame]], *, powered: bool) -> list[int]:
        """Send each motor its frames until it is `powered`, or not. Returns those that did not confirm it."""
        pending = list(frames)
        for _ in range(_SETUP_TRIES):
            for motor in pending:
                self.link.send(frames[motor])
                self.pause(self.round_trips(len(frames[motor])))
            done = [motor for motor, sample in self.sample_once(pending).items() if sample.powered == powered]
            pending = [motor for motor in pending if motor not in done]
        return pending

    def check_notes(self, ids: Sequence[int]) -> None:
        """Forget the notes of any motor that is not as a run of ours left it: it has restarted since.

        Every run sets the timeout, so that tells. But many motors also start up with a timeout of 0. A run
        leaves 0 only in a powered motor, which stays so unless a fault shuts it down.
        """
        if not (noted := [motor for motor in ids if motor in self.borrowed.notes]):
            return
        timeouts, samples = self.get(self.timeout_register, noted), self.sample(noted)
        for motor in noted:
            note, timeout = self.borrowed.notes[motor].get(self.timeout_register), timeouts[motor]
            sample = samples[motor]
            has_run_on = timeout or sample.powered or (sample.error and not sample.lapsed)
            if note is None or timeout not in note.ours or not has_run_on:
                self.borrowed.forget([motor])

    def give_back(self, ids: Sequence[int]) -> None:
        """Put back the settings of these motors, which are off."""
        notes = {motor: self.borrowed.notes.get(motor, {}) for motor in ids}
        registers = {register for each in notes.values() for register in each}
        try:
            # The timeout goes last, since it shows a later program that the notes still hold.
            for register in sorted(registers, key=lambda register: register == self.timeout_register):
                found = {motor: each[register].found for motor, each in notes.items() if register in each}
                self.put(register, found, "its old settings")
        except BusError as error:
            _log.warning("%s. `armbridge release`, or a power cycle, restores them", error)
        else:
            self.borrowed.forget(ids)

    def prepare_to_save(self, motor: int) -> None:
        """A save stores all of RAM, so it must hold nothing of an earlier run."""
        if self.sample([motor])[motor].powered:
            raise InputError(f"id {motor} is enabled; support the arm and run `armbridge release` first")
        self.check_notes([motor])
        self.give_back([motor])
        self.require_confirmed([motor] if motor in self.borrowed.notes else [], "its old settings")

    def sample_once(self, ids: Sequence[int]) -> dict[int, Sample]:
        """From those that answer. A register is read first, so that answers to earlier commands are past."""
        if not ids:
            return {}
        self.sweep(self.mode_register, ids)
        self.refresh(ids)
        return self.collect(ids, set(ids), _SETUP_PATIENCE)

"""The RobStride driver."""

import logging
from collections.abc import Sequence

import numpy as np

from armbridge.errors import BusError
from armbridge.hardware.buses.links import CanLink
from armbridge.hardware.family import Feedback, Motor, Setup
from armbridge.hardware.mit.driver import Bounds, MitDriver
from armbridge.hardware.robstride.bus import RobStrideBus
from armbridge.hardware.robstride.models import MODELS, Version, model_of_firmware, model_of_limit
from armbridge_protocol.robstride import IDS, Parameter
from armbridge_urdf.errors import InputError

_log = logging.getLogger(__name__)

_LIKELY_STRANGERS = (*IDS[:15], IDS[-1])  # new motors have the last id


class RobStrideDriver(MitDriver[RobStrideBus]):
    def __init__(self, link: CanLink, setup: Setup) -> None:
        super().__init__(RobStrideBus, link, setup)

    def roll_call(self) -> set[int]:
        heard = set(self._bus.identify(_LIKELY_STRANGERS))
        return heard.union(self._bus.gather(Parameter.MODE, [i for i in self._ids if i not in heard]))

    def connect(self) -> None:
        bus, versions = self._bus, dict[int, Version]()
        bus.ranges = {each: MODELS[motor.model].ranges for each, motor in self._motors.items()}
        if not self._setup.only_reads:
            bus.limits = bus.get(Parameter.TORQUE_LIMIT, self._ids)
            versions = self._versions()
            bus.check_notes(self._ids)
        for each, motor in self._motors.items():
            self._refuse_other_model(motor, versions.get(each))
            ranges = bus.ranges[each] = MODELS[motor.model].ranges_with(versions.get(each))
            self._bounds[each] = Bounds(ranges.position, ranges.kp, ranges.kd)

    def read(self, feedback: Feedback, patience: float) -> None:
        super().read(feedback, patience)
        for motor, words in self._bus.reported.items():  # a report may come in place of every sample
            if motor in self._index:
                feedback.errors[self._index[motor]] = words

    def _versions(self) -> dict[int, Version]:
        """Of the motors that are off, for which it is no harm if the question is taken for a stop."""
        bus = self._bus
        try:
            off = [motor for motor, sample in bus.sample(self._ids).items() if not sample.powered]
        except BusError as error:
            if not bus.reported:
                raise
            faults = "; ".join(f"{bus.named([motor])} {words}" for motor, words in bus.reported.items())
            raise BusError(f"{faults}; remove the cause, and cycle the power") from error
        versions = bus.versions(off)
        if silent := [motor for motor in off if motor not in versions]:
            _log.warning(
                "%s gave no firmware version, so the model cannot be checked. Old firmware may also read "
                "positions 0.5 %% too far, and apply gains 1.4 times too strongly; update it",
                bus.named(silent),
            )
        return versions

    def _refuse_other_model(self, motor: Motor, firmware: Version | None) -> None:
        """Codes are scaled by the model, so a wrong one would give many times the torque."""
        ranges, limit = MODELS[motor.model].ranges, self._bus.limits.get(motor.id, 0.0)
        actual = model_of_firmware(firmware)
        if actual is None and limit > ranges.torque:
            actual = model_of_limit(limit) or f"motor with a torque limit of {limit:.3g} N m"
        if actual and (actual not in MODELS or MODELS[actual].ranges != ranges):
            article = "an" if actual in MODELS else "a"
            raise InputError(
                f"{motor} is {article} {actual}, not an {motor.model}; "
                f"set joints.{motor.joint}.motor in the arm file"
            )

    def _prepare(self, motors: Sequence[Motor]) -> dict[int, dict[int, float]]:
        bus, limits = self._bus, {}
        for motor in motors:
            limit = float(np.float32(min(motor.effort, bus.ranges[motor.id].torque)))
            note = bus.borrowed.notes.get(motor.id, {}).get(Parameter.TORQUE_LIMIT)
            if (stored := note.found if note else bus.limits[motor.id]) < limit:
                raise InputError(
                    f"{motor} stores a torque limit of {stored:.3g} N m, below the {motor.effort:.3g} N m "
                    f"of joints.{motor.joint}.effort; lower the one or raise the other"
                )
            limits[motor.id] = limit
        return {Parameter.TORQUE_LIMIT: limits}

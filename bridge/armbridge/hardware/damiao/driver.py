"""The Damiao driver."""

from collections.abc import Sequence
from math import inf

from armbridge.errors import BusError
from armbridge.hardware.buses.links import CanLink
from armbridge.hardware.damiao.bus import DamiaoBus
from armbridge.hardware.damiao.models import MODELS, model_name
from armbridge.hardware.family import Motor, Setup
from armbridge.hardware.mit.driver import Bounds, MitDriver
from armbridge_protocol import damiao
from armbridge_protocol.damiao import Register
from armbridge_urdf.errors import InputError


class DamiaoDriver(MitDriver[DamiaoBus]):
    def __init__(self, link: CanLink, setup: Setup) -> None:
        super().__init__(DamiaoBus, link, setup)

    def roll_call(self) -> set[int]:
        heard = set(self._bus.sweep(Register.MOTOR_ID, damiao.IDS))
        return heard.union(self._bus.gather(Register.MOTOR_ID, [i for i in self._ids if i not in heard]))

    def connect(self) -> None:
        all_ranges = self._bus.read_ranges(self._ids)
        gears = self._bus.get(Register.GEAR_RATIO, self._ids)
        reply_ids = self._bus.get(Register.MASTER_ID, self._ids)
        taken: set[int] = set()
        for each, motor in self._motors.items():
            ranges, reply_id = all_ranges[each], int(reply_ids[each])
            if not all(0 < value < inf for value in ranges):
                raise BusError(f"{motor} stores the ranges {tuple(ranges)}; restore PMAX, VMAX and TMAX")
            if abs(gears[each] - MODELS[motor.model].gear) >= 0.5:
                raise InputError(
                    f"{motor} is a {model_name(gears[each], ranges)}, not a {motor.model}; "
                    f"set joints.{motor.joint}.motor in the arm file"
                )
            if reply_id in taken or reply_id in self._ids or motor.reply_id not in (None, reply_id):
                wanted = each + damiao.MASTER_ID_OFFSET if motor.reply_id is None else motor.reply_id
                raise InputError(
                    f"{motor} replies on CAN id {reply_id}, which another motor uses or its reply_id "
                    f"contradicts; change it with `armbridge configure --id {each} --new-reply-id {wanted}`"
                )
            taken.add(reply_id)
            self._bus.introduce(each, reply_id, ranges)
            self._bounds[each] = Bounds(ranges.position, damiao.MOST_KP, damiao.MOST_KD)
        if not self._setup.only_reads:
            self._bus.check_notes(self._ids)

    def _prepare(self, motors: Sequence[Motor]) -> dict[int, dict[int, float]]:
        for motor in motors:
            most = self._bus.ranges[motor.id].torque
            if most < min(motor.effort, MODELS[motor.model].peak_torque):
                raise InputError(
                    f"{motor} stores a TMAX of {most:.3g} N m, below the {motor.effort:.3g} N m "
                    f"of joints.{motor.joint}.effort; lower the one or raise the other"
                )
        return {}

"""A made-up position servo, as an armbridge plug-in: its packets, its driver and its emulator.

A packet is A5, the id, a code, two int16 and the sum of all those. A request's code is READ, GOAL or POWER.
Only READ is answered: with 1 or 0 for the power, the position in mrad, and the speed in mrad/s.
"""

import struct

import numpy as np

from armbridge import BusError
from armbridge.plugin import CommandRow, FeedbackRow, Found, Modes, MotorModel, Reply, SerialFamily

READ, GOAL, POWER = 2, 3, 4
BODY = struct.Struct("<BBBhh")
TRIES = 4


def encode(servo, code, first=0.0, second=0.0):
    body = BODY.pack(0xA5, servo, code, *(round(np.clip(1000 * x, -32768, 32767)) for x in (first, second)))
    return body + bytes([sum(body) % 256])


def decode(data):
    """The packets in `data`, and what is left of it."""
    packets = []
    while len(data) > BODY.size:
        if data[0] == 0xA5 and sum(data[: BODY.size]) % 256 == data[BODY.size]:
            _, servo, code, first, second = BODY.unpack_from(data)
            packets.append((servo, code, first / 1000, second / 1000))
            data = data[BODY.size :]
        data = data[1:]
    return packets, data


def ask(link, ids, patience=0.05):
    """The power, position and speed of each servo that answers."""
    link.receive(0.0)  # a late answer must not pass for a new one
    link.send(b"".join(encode(servo, READ) for servo in ids))
    heard, rest, deadline = {}, b"", link.clock.now() + patience
    while len(heard) < len(ids) and (data := link.receive(deadline)):
        packets, rest = decode(rest + data)
        heard |= {servo: values for servo, *values in packets if servo in ids}
    link.health.timeouts += len(heard) < len(ids)
    return heard


class AcmeDriver:
    def __init__(self, link, setup):
        self.link, self.motors = link, setup.motors
        self.ids = [motor.id for motor in setup.motors]
        zeros = np.zeros(len(self.ids))
        self.modes = Modes(zeros == 0, max_kp=zeros, max_kd=zeros, unaided=frozenset({"hold", "release"}))
        self.turns = zeros  # the position never wraps
        self.write_time = len(self.ids) * (BODY.size + 1) * 10 / link.bitrate

    def roll_call(self):
        return {servo for _ in range(TRIES) for servo in ask(self.link, self.ids)}

    def connect(self):
        """There is one model, so nothing to check."""

    def read(self, feedback, patience):
        now = self.link.clock.now()
        for servo, (power, position, speed) in ask(self.link, self.ids, patience).items():
            index = self.ids.index(servo)
            rows = [FeedbackRow.POSITION, FeedbackRow.VELOCITY, FeedbackRow.TIME]
            feedback.values[rows, index] = position, speed, now
            feedback.powered[index] = bool(power)

    def enable(self, hold, travel):
        """A servo takes its own position for its goal as it is switched on, so it does not jump."""
        states = {servo: x for _ in range(TRIES) for servo, x in ask(self.link, self.ids).items()}
        off = [motor for motor in self.motors if not states.get(motor.id, [False])[0]]
        try:
            self.switch(off, on=True)
        except BusError:
            self.switch(off, on=False)
            raise

    def write(self, command):
        goals = zip(self.ids, command[CommandRow.POSITION], strict=True)
        self.link.send(b"".join(encode(servo, GOAL, goal) for servo, goal in goals))

    def set_fallback(self, hold):
        """With no watchdog, these servos keep their last goal."""

    def stop(self, stop_mode, hold):
        if stop_mode == "release":
            self.switch(self.motors, on=False)
        else:
            self.write(hold)

    def switch(self, motors, on):
        for _ in range(TRIES):
            self.link.send(b"".join(encode(motor.id, POWER, on) for motor in motors))
            heard = ask(self.link, [motor.id for motor in motors])
            motors = [motor for motor in motors if heard.get(motor.id, [None])[0] != on]
        if motors:
            raise BusError(f"{', '.join(map(str, motors))} did not switch {'on' if on else 'off'}")


class AcmeEmulator:
    def __init__(self, rig, setup):
        self.rig, self.setup, self.rest = rig, setup, b""
        self.indices = {motor.id: index for index, motor in enumerate(setup.motors)}

    def advance(self, now):
        """A watchdog would run here."""

    def reboot(self, index, now):
        self.rig.drives[:, index] = 0

    def receive(self, data, bitrate, now):
        packets, self.rest = decode(self.rest + data if bitrate == self.setup.bitrate else b"")
        rig, replies = self.rig, []
        for servo, code, value, _ in packets:
            index = self.indices.get(servo)
            if index is None or index in rig.silent:
                continue
            motor, drive = self.setup.motors[index], rig.drives[:, index]
            is_on = int(drive[CommandRow.LIMIT] > 0)
            if code == READ:
                replies.append(Reply(encode(servo, is_on, rig.position[index], rig.velocity[index])))
            elif code == GOAL:
                drive[CommandRow.POSITION] = value
            elif code == POWER and value != is_on:
                drive[:] = rig.position[index], 0, motor.stiffness, motor.damping, 0, value * motor.effort
        return replies


A1 = MotorModel(
    effort=6.0,
    speed=5.0,
    rotor_inertia=0.02,
    coulomb=0.05,
    viscous=0.02,
    position_only=True,
    stiffness=60.0,
    damping=3.0,
)

FAMILY = SerialFamily(
    name="acme",
    motors={"A1": A1},
    default_motor="A1",
    bitrate=1_000_000,
    bitrates=(1_000_000,),
    ids=range(1, 17),
    default_rate=lambda joints: 100.0,
    driver=AcmeDriver,
    find=lambda link, ids: [Found(servo, "A1") for servo in sorted(ask(link, ids))],
    emulator=AcmeEmulator,
)

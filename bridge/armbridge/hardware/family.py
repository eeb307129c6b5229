"""A servo family: its motors, its driver and its bring-up hooks.

Everything here is in motor space: SI at each servo's output shaft, in the order of `Setup.motors`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Protocol, TypeVar, cast

import numpy as np

from armbridge.clock import Clock
from armbridge.hardware.backend import Modes, StopMode
from armbridge.hardware.buses.links import CanLink, Link, SerialLink
from armbridge_controllers.arrays import Array


@dataclass(frozen=True)
class MotorModel:
    """A row of a family's table. `effort` is a safe limit; it and `speed` are None if the URDF must say.

    The fields from `stiffness` on describe the servo's own position loop, as `Servos` does. They hold at a
    supply of `volts`, with `p_gain` in its P register, which takes up to `most_p_gain`. Torques are as
    rated, at the shaft; the motor gives `1 + load_friction` times as much, and the gears take the rest.
    With `rough_torque` it has a torque mode, but is better driven by position.
    """

    effort: float | None
    speed: float | None
    rotor_inertia: float
    coulomb: float
    viscous: float
    load_friction: float = 0.0
    position_only: bool = False
    stiffness: float | None = None
    damping: float | None = None
    derivative: float = 0.0
    ramp_speed: float = 0.0
    ramp_acceleration: float = 0.0
    stall_torque: float | None = None
    no_load_speed: float | None = None
    volts: float | None = None
    p_gain: int | None = None
    most_p_gain: int = 0
    rough_torque: bool = False


@dataclass(frozen=True)
class Motor:
    """One servo of an arm. `model` is a key of `Family.motors`; `effort` is the limit to put in the servo.

    `stiffness` and `damping` are the arm file's, or else the model's. A position-only motor has both. The
    stiffness is that with `p_gain` in the P register, and on `supply` times the model's voltage. `p_gain`
    and `stall_torque` are None unless the arm file gives them, as is its ramp's `acceleration`. With a
    `shadow_id`, a second servo drives the same shaft, and the figures are those of the two together.
    """

    joint: str
    id: int
    model: str
    position_only: bool
    effort: float
    reply_id: int | None = None
    stiffness: float | None = None
    damping: float | None = None
    p_gain: int | None = None
    stall_torque: float | None = None
    supply: float = 1.0
    acceleration: float | None = None
    shadow_id: int | None = None

    def one_of_pair(self) -> "Motor":
        """With the figures of one servo."""
        if self.shadow_id is None:
            return self
        keys = ("effort", "stiffness", "damping", "stall_torque")
        return replace(self, **{key: getattr(self, key) and getattr(self, key) / 2 for key in keys})

    def __str__(self) -> str:
        return f"{self.joint} (id {self.id})"


@dataclass(frozen=True)
class Setup:
    """The servos on one bus, as the arm file has them. `watchdog` is in seconds.

    With `only_reads`, as in a scan, the driver is never enabled and must send nothing but reads, even if
    that leaves some of its feedback unknown.
    """

    motors: tuple[Motor, ...]
    bitrate: int
    data_bitrate: int | None = None
    watchdog: float = 0.3
    only_reads: bool = False


class Feedback:
    """The newest word from each of m motors. A driver changes only the entries of those that answered.

    `values` is (6, m), NaN where not measured. Its rows are those of a reading (Q, QD, EFFORT, AGE,
    TEMPERATURE, VOLTAGE), but row AGE holds the clock's time when the sample was taken. `errors` maps a
    motor's index to what it reports, worded to follow its name: "is overheated". A driver removes an
    error that has cleared.
    """

    def __init__(self, motors: int) -> None:
        self.values = np.full((6, motors), np.nan)
        self.powered = [False] * motors
        self.errors: dict[int, str] = {}


class Driver(Protocol):
    """Talks to the servos of one `Setup`. Making one sends nothing.

    Positions are as the servos count them: the backend unwraps them, and takes the turns off its goals
    again. A command is (5, m) with rows COMMAND_ROWS. A `hold` is a command that would keep the arm where
    it is: stiff gains, and the torque of gravity. A driver counts what it survives in its link's `health`.
    """

    @property
    def modes(self) -> Modes:
        """Known after `connect`. `max_kp` and `max_kd` are in motor units."""

    @property
    def turns(self) -> Array:
        """(m,) A position may jump, or wake up wrong, by multiples of this: 2 pi, or 0 if it cannot."""

    @property
    def write_time(self) -> float:
        """Seconds of wire time that `write` adds to a tick, beyond what `read` takes with the torque off."""

    def roll_call(self) -> set[int]:
        """The ids that answer: each of the setup's is tried more than once, and others if that is cheap."""

    def connect(self) -> None:
        """Learn what the servos are, once all have answered. Changes nothing in them.

        Raises InputError if one is not the model, or cannot be in the mode, that the setup says.
        """

    def read(self, feedback: Feedback, patience: float) -> None:
        """Sample every motor, powered or not, waiting for about `patience` seconds at most.

        Silence is counted and is no error.
        """

    def enable(self, hold: Array, travel: Array) -> None:
        """Set limits and watchdog, and power the motors without moving them or changing their torque.

        A motor that was off gives no torque, or if position-only stays where it is. One that was on
        keeps carrying the arm. `travel` (2, m) is the least and greatest position that may be commanded.
        Raises InputError or BusError with nothing newly powered.
        """

    def write(self, command: Array) -> None:
        """Send a command and do not wait. A position-only motor takes only the position."""

    def set_fallback(self, hold: Array) -> None:
        """Called some 20 times a second while enabled, for servos that can hold when the host is gone."""

    def stop(self, stop_mode: StopMode, hold: Array) -> None:
        """Leave every motor that can be reached in a state that `modes.unaided` lists.

        A release also puts back every setting that `enable` changed. Raises BusError, after trying them
        all, if one did not confirm it.
        """


@dataclass(frozen=True)
class Found:
    """A servo that answered a scan. `model` is a key of `Family.motors` if it is one that we know.

    `data_bitrate` is that of CAN FD, if the servo says that it is set for it.
    """

    id: int
    model: str
    firmware: str | None = None
    reply_id: int | None = None
    return_delay: float | None = None
    data_bitrate: int | None = None


@dataclass(frozen=True)
class Settings:
    """What to store in one servo for good. None leaves a value alone; `return_delay` is in seconds."""

    id: int | None = None
    bitrate: int | None = None
    return_delay: float | None = None
    reply_id: int | None = None


LinkT = TypeVar("LinkT", bound=Link)


@dataclass(frozen=True, kw_only=True)
class Family(Generic[LinkT]):
    """`bitrate` is the default, and `bitrates` those that a scan tries, the likeliest first.

    `rotary` is False if motor units may be joint units, metres included. `default_rate(joints)` is a
    loop rate with room to spare at the default bit rate. `find(link, ids)` lists the servos that answer at
    the link's bit rate, trying at least those ids. `configure(link, servo, settings)` is None if only the
    firmware can set such things. `registers(link, servo)` reads all that a bug report should show of one
    servo, by name or address. `emulator(rig, setup)` makes the emulated device of a plug-in.
    """

    name: str
    motors: Mapping[str, MotorModel] = field(repr=False)
    default_motor: str
    bitrate: int
    bitrates: tuple[int, ...]
    ids: range
    rotary: bool = True
    default_rate: Callable[[int], float]
    driver: Callable[[LinkT, Setup], Driver]
    find: Callable[[LinkT, Sequence[int]], list[Found]]
    configure: Callable[[LinkT, Found, Settings], None] | None = None
    registers: Callable[[LinkT, Found], Mapping[str, object]] | None = None
    emulator: Callable[[Any, Setup], object] | None = None


@dataclass(frozen=True, kw_only=True)
class SerialFamily(Family[SerialLink]):
    """On a `half_duplex` bus, requests and replies share one wire."""

    half_duplex: bool = True


@dataclass(frozen=True, kw_only=True)
class CanFamily(Family[CanLink]):
    """`data_bitrates` are those of CAN FD, if the family has it."""

    data_bitrates: tuple[int, ...] = ()


def open_link(
    family: Family[LinkT],
    port: str,
    clock: Clock,
    *,
    bitrate: int | None = None,
    data_bitrate: int | None = None,
    interface: str | None = None,
) -> LinkT:
    """The kind of link that `family` talks through, by default at its usual bit rate."""
    from armbridge.hardware.buses.open import open_can
    from armbridge.hardware.buses.serial_port import open_serial

    bitrate = bitrate or family.bitrate
    if isinstance(family, SerialFamily):
        return cast(LinkT, open_serial(port, bitrate, clock))
    return cast(LinkT, open_can(port, bitrate, clock, data_bitrate=data_bitrate, interface=interface))

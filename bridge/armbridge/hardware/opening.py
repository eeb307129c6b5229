"""From an arm file and its ports to a backend for real servos."""

from contextlib import ExitStack

from armbridge.clock import Clock
from armbridge.config.arm import Arm
from armbridge.config.buses import branches, ports_of
from armbridge.hardware.backend import Backend
from armbridge.hardware.buses.links import Link
from armbridge.hardware.family import open_link
from armbridge.hardware.servo import ServoBackend
from armbridge.hardware.several import SeveralBuses
from armbridge.hardware.wiring import family_of, motors_of, setup_of
from armbridge_urdf.errors import InputError


def open_hardware(arm: Arm, clock: Clock, port: str | None = None) -> Backend:
    motors_of(arm)  # a mistake in the file is named before a missing port is
    parts = branches(arm)
    ports = ports_of(arm, parts, port)
    if not clock.real:
        raise InputError("real servos need the real clock; leave out --clock, or use the emulated backend")

    def connect(index: int, clock: Clock) -> Link:
        return link_to(parts[index].arm, ports[index], clock, parts[index].arm.file.bus.interface)

    if arm.file.buses:
        return SeveralBuses(arm, parts, connect, clock)
    with ExitStack() as undo:
        link = connect(0, clock)
        undo.callback(link.close)
        backend = ServoBackend(arm, link)
        undo.pop_all()
    return backend


def link_to(arm: Arm, port: str, clock: Clock, interface: str | None = None) -> Link:
    """For an arm with one bus."""
    setup = setup_of(arm)
    link: Link = open_link(
        family_of(arm),
        port,
        clock,
        bitrate=setup.bitrate,
        data_bitrate=setup.data_bitrate,
        interface=interface,
    )
    return link

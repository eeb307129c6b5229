"""Opens a backend by name, and the clock that it runs on."""

from armbridge.clock import Clock, RealClock, SteppedClock
from armbridge.config.arm import Arm
from armbridge.hardware.backend import Backend
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import InputError, unknown

BACKENDS = ("sim", "emulated", "hardware")


def choose_clock(backend: str, clock: str | None) -> Clock:
    """The clock named, else a stepped one for a simulation and the real one for anything on a bus."""
    if backend not in BACKENDS:
        raise InputError(unknown("backend", backend, BACKENDS))
    if clock not in (None, "real", "stepped"):
        raise InputError(unknown("clock", str(clock), ("real", "stepped")))
    if backend == "hardware" and clock == "stepped":
        raise InputError("hardware runs only on the real clock; leave the clock out")
    return SteppedClock() if clock == "stepped" or (clock is None and backend == "sim") else RealClock()


def open_backend(name: str, arm: Arm, clock: Clock, *, port: str | None, start: Array) -> Backend:
    """`start` places a simulated or emulated arm, and `port` is where a real one is."""
    if name == "sim":
        from armbridge.sim.backend import SimBackend

        return SimBackend(arm, clock, start)
    if name == "emulated":
        from armbridge.sim.emulated import open_emulated

        return open_emulated(arm, clock, start)
    from armbridge.hardware.opening import open_hardware

    return open_hardware(arm, clock, port)

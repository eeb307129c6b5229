"""`armbridge emulate`."""

import gc
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from armbridge.cli.json_output import emit_json
from armbridge.cli.options import ArmArgument, JsonOption, MapOption
from armbridge.cli.output import say

if TYPE_CHECKING:
    from armbridge.config.arm import Arm

_FAULT_HELP = (
    "KIND[=VALUE][@START[-END]], in seconds from the first byte received; may be repeated. "
    "corrupt=SHARE, loss=SHARE, delay=SECONDS, silent=ID, reboot=ID, overheat=ID, "
    "cable (pulled at the servos), unplug (the port vanishes), jam (a CAN bus takes no frames). "
    "BUS: in front keeps it to one of several buses."
)


def command(
    arm: ArmArgument,
    start: Annotated[
        str | None,
        typer.Option(
            metavar="POSE", help="Where the arm rests at first. Default: home, or where --hand begins."
        ),
    ] = None,
    hand: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A hand moves the arm along this table or log, from the first byte received."
        ),
    ] = None,
    mapping: MapOption = None,
    fault: Annotated[list[str] | None, typer.Option("--fault", metavar="FAULT", help=_FAULT_HELP)] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, help="For random faults. Default: the arm file's emulator.seed.")
    ] = None,
    every: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Print the arm's true state this often, as well as at the end."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Serve an emulated arm on a pseudo-terminal until stopped.

    It speaks the protocol of the arm file's `bus.driver`, through slcan for a CAN family. Give the port
    that it prints to any other command as `--port`.
    """
    from math import inf

    from armbridge.config.load import load_arm
    from armbridge.sim.emulation.body import EmulatedArm
    from armbridge.sim.emulation.pty_server import PtyServer
    from armbridge.sim.hand import read_hand
    from armbridge_urdf.errors import InputError

    if every is not None and not 0.001 <= every < inf:
        raise InputError(f"--every is {every:g}; give 0.001 seconds or more")
    if mapping and hand is None:
        raise InputError("--map says how to read the file of --hand; give that too")
    loaded = load_arm(arm)
    leader = None if hand is None else read_hand(hand, loaded, mapping)
    pose = leader.start if leader and start is None else loaded.pose(start or "home")
    emulated = EmulatedArm(loaded, pose, fault or (), seed, leader)
    server = PtyServer(emulated.emulators)
    show = emit_json if as_json else lambda state: _say_state(loaded, state)
    next_report = inf if every is None else 0.0

    def keep_going(now: float) -> bool:
        nonlocal next_report
        if every is not None and now >= next_report and _can_print():
            next_report = now + every
            show(emulated.state())
        return not signals

    gc.freeze()  # a full collection would stall the servos for a tenth of a second
    with _caught_signals() as signals:
        driver, bitrate = loaded.drivers, min(each.setup.bitrate for each in emulated.emulators.values())
        if as_json:
            emit_json(
                {"port": server.port, "driver": driver, "bitrate": bitrate, "joints": loaded.joint_names}
                | ({"ports": server.ports} if loaded.file.buses else {})
            )
        else:
            say(f"{loaded.name} is on {server.port} ({driver}, {bitrate} bit/s). Ctrl-C stops it.")
        try:
            server.serve(keep_going)
            if _can_print():
                show(emulated.state())
        except BrokenPipeError:
            pass
        finally:
            server.close()


@contextmanager
def _caught_signals() -> Iterator[list[int]]:
    caught: list[int] = []
    before = {
        number: signal.signal(number, lambda number, frame: caught.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _can_print() -> bool:
    """A reader that has gone, or has let its pipe fill, must not stall the arm."""
    import select
    import sys

    poll = select.poll()
    poll.register(sys.stdout, select.POLLOUT)
    return [events for _, events in poll.poll(0)] == [select.POLLOUT]


def _say_state(arm: "Arm", state: dict[str, Any]) -> None:
    pose = ", ".join(f"{name} {q:.3f}" for name, q in zip(arm.joint_names, state["q"], strict=True))
    power = f"{sum(state['powered'])} of {len(state['powered'])} motors on"
    say(f"{state['t']:.2f} s: {pose}; {power}{', resting' if state['resting'] else ''}")

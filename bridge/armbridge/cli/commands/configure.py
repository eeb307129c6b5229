"""`armbridge configure`."""

from typing import Annotated

import typer

from armbridge.cli.json_output import emit_json
from armbridge.cli.options import AllIdsOption, BitrateOption, DriverOption, JsonOption
from armbridge.cli.output import confirm, say
from armbridge.cli.scanning import advice, scan_port, show_servos


def command(
    port: Annotated[
        str, typer.Option("--port", metavar="PORT", help="The serial port or CAN channel of the bus.")
    ],
    driver: DriverOption = None,
    only: Annotated[
        int | None, typer.Option("--id", metavar="ID", help="The servo to change. Default: all that answer.")
    ] = None,
    bitrate: BitrateOption = None,
    all_ids: AllIdsOption = False,
    new_id: Annotated[int | None, typer.Option(metavar="ID", help="The id to store.")] = None,
    new_bitrate: Annotated[
        int | None,
        typer.Option(
            metavar="BIT/S", help="The bit rate to store. On CAN, one above 1000000 selects CAN FD."
        ),
    ] = None,
    return_delay: Annotated[
        int | None,
        typer.Option(min=0, max=508, metavar="MICROSECONDS", help="The wait before each reply; 0 is best."),
    ] = None,
    new_reply_id: Annotated[
        int | None, typer.Option(metavar="ID", help="The CAN id to answer on. Default: a new id plus 16.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Write without asking.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Store a servo's id, bit rate or return delay permanently. It asks before it writes.

    New servos all have id 1, so connect them one at a time. A servo whose torque is on is refused.
    """
    from contextlib import closing

    from armbridge.clock import RealClock
    from armbridge.errors import BusError
    from armbridge.hardware.family import CanFamily, Settings, open_link
    from armbridge.workflows.bringup.configure import choose, store
    from armbridge_urdf.errors import InputError

    asked = {"id": new_id, "bit rate": new_bitrate, "return delay": return_delay, "reply id": new_reply_id}
    if not (changes := ", ".join(f"{what} {value}" for what, value in asked.items() if value is not None)):
        raise InputError("nothing to store; give --new-id, --new-bitrate, --return-delay or --new-reply-id")
    settings = Settings(
        new_id, new_bitrate, None if return_delay is None else return_delay / 1e6, new_reply_id
    )
    found = scan_port(port, driver, bitrate, all_ids)
    if found.family is None:
        raise BusError(advice(found, port, all_ids)[0])
    chosen = choose(found, found.family, only, settings)
    show_servos(chosen, f"To be given {changes}:")
    if not yes and not confirm("\nStore this permanently?"):
        say("Nothing was written. With --yes it does not ask.")
        raise typer.Exit(1)
    with closing(open_link(found.family, port, RealClock())) as link:
        store(link, found.family, chosen, settings)
    say("Stored.")
    if isinstance(found.family, CanFamily):
        say("Cycle the power, and check with `armbridge scan`.")
    if as_json:
        emit_json({"ok": True, "stored": settings})

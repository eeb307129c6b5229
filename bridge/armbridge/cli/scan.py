"""`armbridge scan`."""

from typing import TYPE_CHECKING, Annotated

import typer

from armbridge.cli.common import JsonOption, PortOption, emit_json, progress, say, table

if TYPE_CHECKING:
    from armbridge.bringup.scan import Bitrates, Scan
    from armbridge.servos.family import Found

DriverOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="feetech, dynamixel, damiao, native or native-can. Default: try each."),
]
BitrateOption = Annotated[
    int | None,
    typer.Option(
        min=1, max=20_000_000, metavar="BIT/S", help="Look only at this bit rate. Default: try each."
    ),
]
AllIdsOption = Annotated[
    bool, typer.Option("--all-ids", help="Try every id at every bit rate, which is slow.")
]


def command(
    port: PortOption = None,
    driver: DriverOption = None,
    bitrate: BitrateOption = None,
    all_ids: AllIdsOption = False,
    as_json: JsonOption = False,
) -> None:
    """List the ports, or with `--port` the servos on one and the loop rate that they reach.

    It sends only reads: it powers nothing and changes nothing. The exit status is 1 if no servo answers.
    """
    from dataclasses import asdict

    from armbridge_urdf.errors import InputError

    if port is None:
        if driver or bitrate or all_ids:
            raise InputError("give the --port to look on; `armbridge scan` alone lists the ports")
        _list_ports(as_json)
        return
    result = scan_port(port, driver, bitrate, all_ids)
    servos = [(bitrates, servo) for bitrates, group in result.servos.items() for servo in group]
    notes = result.notes + advice(result, port, all_ids)
    if as_json:
        emit_json(
            {
                "port": port,
                "driver": result.family and result.family.name,
                "servos": [asdict(s) | {"bitrate": b.nominal, "data_bitrate": b.data} for b, s in servos],
                "rate": result.rate,
                "notes": notes,
            }
        )
    else:
        if result.family:
            show_servos(
                servos, f"{len(servos)} {result.family.name} servo{'s' * (len(servos) > 1)} on {port}"
            )
        if result.rate is not None:
            say(f"\nThe bus reaches {result.rate} Hz; leave a margin below that for `rate`.")
        for note in notes:
            say(note)
    if not servos:
        raise typer.Exit(1)


def scan_port(port: str, driver: str | None, bitrate: int | None, all_ids: bool) -> "Scan":
    from armbridge.bringup.scan import families_for, scan
    from armbridge.clock import RealClock
    from armbridge.servos.family import open_link

    with progress(f"Scanning {port}") as report:
        return scan(
            families_for(driver),
            lambda family: open_link(family, port, RealClock()),
            bitrate=bitrate,
            all_ids=all_ids,
            progress=report,
        )


def advice(result: "Scan", port: str, all_ids: bool) -> list[str]:
    """What to do about servos that could not be heard."""
    from armbridge.bringup.scan import COMMON_IDS

    if result.garbled:
        return [
            f"Garbled replies at {', '.join(map(str, result.garbled))} bit/s: servos may share an id, as new "
            "ones do. Connect one at a time, and give each its own with `armbridge configure --new-id`."
        ]
    if result.servos:
        return []
    more = "" if all_ids else f" For an id of {COMMON_IDS} or more at an unusual bit rate, add --all-ids."
    return [f"No servo answers on {port}. Check the power and the cable.{more}"]


def show_servos(servos: "list[tuple[Bitrates, Found]]", title: str) -> None:
    columns: dict[str, list[object]] = {
        "id": [servo.id for _, servo in servos],
        "model": [servo.model for _, servo in servos],
        "bit/s": [bitrates for bitrates, _ in servos],
        "firmware": [servo.firmware for _, servo in servos],
        "reply id": [servo.reply_id for _, servo in servos],
        "return delay (us)": [
            None if s.return_delay is None else round(s.return_delay * 1e6) for _, s in servos
        ],
    }
    shown = {header: cells for header, cells in columns.items() if None not in cells}
    table(list(shown), zip(*shown.values(), strict=True), title)


def _list_ports(as_json: bool) -> None:
    from armbridge.bringup.ports import list_ports

    ports = list_ports()
    if as_json:
        emit_json({"ports": ports})
    elif ports:
        table(("port", "kind", "description"), [(each.port, each.kind, each.description) for each in ports])
        say("\nLook for servos on one with `armbridge scan --port PORT`.")
    else:
        say("No serial port or CAN interface was found. Plug in the adapter, or try `armbridge emulate ARM`.")

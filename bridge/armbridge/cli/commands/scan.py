"""`armbridge scan`."""

from pathlib import Path
from typing import Annotated

import typer

from armbridge.cli.json_output import emit_json
from armbridge.cli.options import (
    AllIdsOption,
    BitrateOption,
    DriverOption,
    ForceOption,
    JsonOption,
    PortOption,
)
from armbridge.cli.output import say, table
from armbridge.cli.scanning import advice, scan_port, show_servos


def command(
    port: PortOption = None,
    driver: DriverOption = None,
    bitrate: BitrateOption = None,
    all_ids: AllIdsOption = False,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write what a bug report needs, with every register, as JSON."),
    ] = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """List the ports, or with `--port` the servos on one and the loop rate that they reach.

    It sends only reads: it powers nothing and changes nothing. The exit status is 1 if no servo answers.
    """
    from armbridge.outputs import refuse_overwrite
    from armbridge.workflows.bringup.bench_report import write_report
    from armbridge.workflows.bringup.scan import Scan
    from armbridge_urdf.errors import ArmbridgeError, InputError

    def keep(result: Scan, notes: list[str]) -> None:
        if report:
            write_report(report.expanduser(), port, result, notes, force=force)
            say(f"Wrote {report}.")

    if report:
        refuse_overwrite(report.expanduser(), force)
    if port is None:
        if driver or bitrate or all_ids:
            raise InputError("give the --port to look on; `armbridge scan` alone lists the ports")
        _list_ports(as_json)
        keep(Scan(), [])
        return
    try:
        result = scan_port(port, driver, bitrate, all_ids, in_detail=report is not None)
    except ArmbridgeError as error:  # a port that fails is worth a report too
        keep(Scan(), [str(error)])
        raise
    servos = [(bitrates, servo) for bitrates, group in result.servos.items() for servo in group]
    notes = result.notes + advice(result, port, all_ids)
    if as_json:
        emit_json(
            {
                "port": port,
                "driver": result.family and result.family.name,
                "servos": [bitrates.describe(servo) for bitrates, servo in servos],
                "rate": result.rate,
                "notes": notes,
            }
        )
    else:
        if result.family:
            noun = "servos" if len(servos) > 1 else "servo"
            show_servos(servos, f"{len(servos)} {result.family.name} {noun} on {port}")
        if result.servos and result.adapter != "serial":
            say(f"\nThe adapter is {result.adapter}.")
        if result.rate is not None:
            say(f"\nThe bus reaches {result.rate} Hz; keep the arm file's `rate` a margin below that.")
        for note in notes:
            say(note)
    keep(result, notes)
    if not servos:
        raise typer.Exit(1)


def _list_ports(as_json: bool) -> None:
    from armbridge.workflows.bringup.ports import list_ports

    ports = list_ports()
    if as_json:
        emit_json({"ports": ports})
    elif ports:
        table(("port", "kind", "description"), [(each.port, each.kind, each.description) for each in ports])
        say("\nLook for servos on one with `armbridge scan --port PORT`.")
    else:
        say("No serial port or CAN interface was found. Plug in the adapter, or try `armbridge emulate ARM`.")

"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from armbridge_urdf.errors import InputError

_ARM = "A .toml arm file, a .urdf or .xacro file, or a built-in arm such as bench4, picker or frc-elevator."

ArmArgument = Annotated[str, typer.Argument(metavar="ARM", help=_ARM, show_default=False)]
ArmOption = Annotated[
    str | None, typer.Option("--arm", metavar="ARM", help=f"{_ARM} Default: the log's own.")
]
PortOption = Annotated[
    str | None, typer.Option("--port", metavar="PORT", help="The serial port or CAN channel of the bus.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Overwrite files that exist.")]
ClockOption = Annotated[
    str | None,
    typer.Option(
        "--clock",
        metavar="real|stepped",
        help="Stepped time runs as fast as it can, and repeats exactly. Default: stepped for sim, else real.",
    ),
]

LogArgument = Annotated[
    Path,
    typer.Argument(
        metavar="LOG",
        help="An armbridge log, a CSV or Parquet table, a LeRobot dataset, a WPILOG or a ROS recording.",
        show_default=False,
    ),
]
FromOption = Annotated[
    float | None, typer.Option("--from", metavar="SECONDS", help="Skip this much of the log's start.")
]
ToOption = Annotated[
    float | None, typer.Option("--to", metavar="SECONDS", help="Stop this long after the log's start.")
]
MapOption = Annotated[
    list[str] | None,
    typer.Option(
        "--map",
        metavar="KEY=VALUE",
        help="How to read another program's log, as in the arm file's import table: "
        "time_unit=ms, position=pos{n}, elbow.name=J3, calibration=follower.json. May be repeated.",
    ),
]
EpisodeOption = Annotated[
    str | None,
    typer.Option("--episode", metavar="N", help="Of a LeRobot dataset: 3, or 0,2,5-9. Default: all."),
]
DriverOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The servo family, as in `init`. Default: try each."),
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


def refuse_unused_port(port: str | None, backend: str) -> None:
    if port and backend in ("sim", "emulated"):
        raise InputError(
            f"--port {port} is for a real bus, but the backend is {backend}; add --backend hardware"
        )

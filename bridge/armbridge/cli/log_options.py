"""The argument and options of every command that reads a log."""

from pathlib import Path
from typing import Annotated

import typer

LogArgument = Annotated[
    Path,
    typer.Argument(
        metavar="LOG",
        help="An armbridge log, a CSV table, or a ROS 1 or ROS 2 recording.",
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
        "time_unit=ms, position=pos{n}, elbow.name=J3. May be repeated.",
    ),
]

"""`armbridge release`."""

from typing import Annotated

import typer

from armbridge.cli.json_output import emit_json
from armbridge.cli.options import ArmArgument, JsonOption, PortOption
from armbridge.cli.output import say


def command(
    arm: ArmArgument,
    port: PortOption = None,
    now: Annotated[
        bool, typer.Option("--now", help="Cut the torque at once. Support the arm first, or it falls.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Let a powered arm down, turn its torque off, and put back the servo settings that a run changed.

    It parks at the arm file's `stop.pose`. With none, it sinks slowly until it rests on something.
    """
    from armbridge.workflows.bench.release import release_arm

    outcome = release_arm(arm, port, at_once=now)
    if as_json:
        emit_json({"ok": True, "stop": outcome})
    else:
        say(f"The arm was {outcome}.")

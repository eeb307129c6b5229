"""`armbridge teleop`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from armbridge.cli.json_output import emit_json
from armbridge.cli.options import ForceOption, JsonOption
from armbridge.cli.output import cell, say, table
from armbridge.cli.web import WebOption, WebPortOption, web_options

if TYPE_CHECKING:
    from armbridge.workflows.teleop.teleop import Session

_MATCH = "Pair a follower's joint with a leader's: elbow=joint3, elbow=-joint3+90deg, or elbow= to hold it."


def command(
    leader: Annotated[
        str, typer.Argument(metavar="LEADER", help="The arm that you move.", show_default=False)
    ],
    follower: Annotated[
        str, typer.Argument(metavar="FOLLOWER", help="The arm that follows.", show_default=False)
    ],
    leader_port: Annotated[str | None, typer.Option(metavar="PORT", help="The leader's bus.")] = None,
    port: Annotated[str | None, typer.Option("--port", metavar="PORT", help="The follower's bus.")] = None,
    backend: Annotated[
        str, typer.Option(metavar="NAME", help="For the follower: sim, emulated or hardware.")
    ] = "hardware",
    floating: Annotated[
        bool, typer.Option("--float", help="Run gravity compensation on the leader.")
    ] = False,
    match: Annotated[list[str] | None, typer.Option(metavar="JOINT=JOINT", help=_MATCH)] = None,
    hand: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Emulate the leader, and move it along this table or log."),
    ] = None,
    start: Annotated[str | None, typer.Option(metavar="POSE", help="Where the follower begins.")] = None,
    controller: Annotated[
        str, typer.Option(metavar="NAME", help="The follower's controller, as for `run`.")
    ] = "impedance",
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting of the controller.")
    ] = None,
    seconds: Annotated[float | None, typer.Option(metavar="S", help="Default: until q or Ctrl-C.")] = None,
    clock: Annotated[
        str | None, typer.Option(metavar="real|stepped", help="A stepped clock needs --hand.")
    ] = None,
    log: Annotated[Path | None, typer.Option(metavar="FILE", help="Record both arms as MCAP.")] = None,
    view: Annotated[bool, typer.Option("--view", help="Show the follower in a window.")] = False,
    web: WebOption = False,
    web_port: WebPortOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Teleoperate: move a leader arm by hand, and a follower arm copies it."""
    from armbridge.cli.running.live import is_interactive, live_view
    from armbridge.errors import BusError, Fault
    from armbridge.workflows.teleop.teleop import TeleopOptions, teleop

    options = TeleopOptions(
        leader=leader,
        follower=follower,
        leader_port=leader_port,
        floating=floating,
        hand=hand,
        matches=match or (),
        backend=backend,
        port=port,
        clock=clock,
        start=start,
        controller=controller,
        settings=settings or (),
        seconds=seconds,
        log=log,
        view=view,
        web=web_options(web, web_port),
        force=force,
    )
    session = teleop(options, live_view if is_interactive() and not as_json else None)
    fault, summary = session.ended_by if isinstance(session.ended_by, Fault) else None, _summary(session)
    if as_json:
        trouble = fault and {"cause": fault.cause, "joint": fault.joint, "message": str(fault)}
        emit_json({"ok": not (fault or session.lost), **summary, "fault": trouble, "log": log})
    else:
        _show(session, summary)
        if log and session.monitor.ticks:
            say(f"Wrote {log}")
    if session.ended_by:
        raise session.ended_by
    if session.lost:
        raise BusError(f"the leader was still silent at the end: {session.lost}")


def _summary(session: "Session") -> dict[str, Any]:
    monitor, names = session.monitor, session.pairing.names(session.leader, session.follower)
    return {
        "leader": session.leader.name,
        "follower": session.follower.name,
        "backend": monitor.backend,
        "seconds": session.seconds,
        "approach_seconds": session.approach,
        "following_seconds": session.followed,
        "silences": session.silences,
        "late_ticks": monitor.late_ticks,
        "stop": monitor.outcomes.get(monitor.backend),
        "joints": {
            name: {"leader": source, "tracking_peak": peak, "tracking_rms": rms}
            for (name, source), peak, rms in zip(names.items(), session.peak, session.rms, strict=True)
        },
    }


def _show(session: "Session", summary: dict[str, Any]) -> None:
    if summary["following_seconds"]:
        joints = zip(session.follower.description.independent, summary["joints"].values(), strict=True)
        table(
            ["joint", "follows", "peak error", "rms error"],
            [
                [
                    joint.name,
                    each["leader"] or "-",
                    *(f"{cell(each[key], 3)} {joint.unit}" for key in ("tracking_peak", "tracking_rms")),
                ]
                for joint, each in joints
            ],
            "{follower} on {backend} followed {leader} for {following_seconds:.1f} s, after an approach of "
            "{approach_seconds:.1f} s (leader dropouts: {silences}, late ticks: {late_ticks})".format_map(
                summary
            ),
        )
    else:
        say("It ended before the follower reached the leader's pose.")
    # An error that ended the session says itself what became of the follower.
    if summary["stop"] and summary["backend"] != "sim" and session.ended_by is None:
        say(f"The follower was {summary['stop']}.")

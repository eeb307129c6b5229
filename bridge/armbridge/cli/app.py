"""The `armbridge` command: finds the subcommand, and turns errors into a message and an exit status."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from traceback import walk_tb
from types import FrameType
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from armbridge import system
from armbridge.cli.json_output import JsonOnly, emit_json
from armbridge.cli.output import warn
from armbridge.errors import USER_MODULE
from armbridge.outputs import refuse_same
from armbridge_urdf.errors import ArmbridgeError, InputError

COMMANDS = {
    "Start here": ("demo", "check", "init"),
    "On the bench": (
        "scan",
        "configure",
        "calibrate",
        "emulate",
        "mirror",
        "run",
        "release",
        "plan",
        "measure",
        "teleop",
    ),
    "With logs": ("compare", "identify", "replay", "export"),
}
_OUTPUTS = ("--log", "--report", "--junit", "--video")  # and any `out`
_EDITED_IN_PLACE = ("calibrate", "arm")
_SIGNALLED = 128  # plus the signal's number
_INTERRUPTED = _SIGNALLED + 2


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        lead = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        warn(lead + record.getMessage())


class _BareFlags:
    """Help shows no type beside a flag, which takes no value."""

    def get_params(self, ctx: Any) -> list[Any]:
        parameters: list[Any] = super().get_params(ctx)  # type: ignore[misc]
        for each in parameters:
            if getattr(each, "is_flag", False):
                each.metavar = ""
        return parameters


class _Command(_BareFlags, TyperCommand):
    def invoke(self, ctx: Any) -> Any:
        """No command writes over a file that it is given to read, or writes two things to one file."""
        files = {
            each: [str(one) for one in (value if isinstance(value, list | tuple) else [value])]
            for each in self.params
            if isinstance(value := ctx.params.get(each.name), str | Path | list | tuple)
        }
        for output in filter(lambda each: each.name == "out" or each.opts[0] in _OUTPUTS, files):
            for other in files.keys() - {output}:
                if (self.name, other.name) != _EDITED_IN_PLACE:
                    name = other.opts[0] if other.opts[0].startswith("-") else other.metavar
                    for path in files[other]:
                        refuse_same(Path(files[output][0]), Path(path), f"given as {name}")
        return super().invoke(ctx)


class _Group(_BareFlags, TyperGroup):
    pass


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"armbridge {version('armbridge')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
    traceback: Annotated[bool, typer.Option("--traceback", help="Show where an error came from.")] = False,
) -> None:
    """A bench tool for robot arms: mirror, control, compare, identify and plan, from a URDF."""


def build(only: str | None = None) -> typer.Typer:
    """The command with all its subcommands, or with just one, which starts sooner."""
    app = typer.Typer(
        cls=_Group,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    for panel, names in COMMANDS.items():
        for name in names:
            if only in (None, name):
                app.command(name, cls=_Command, rich_help_panel=panel)(
                    import_module(f"armbridge.cli.commands.{name}").command
                )
    return app


def run(arguments: Sequence[str]) -> int:
    """Runs a command line and returns its exit status."""
    logger, notices = logging.getLogger("armbridge"), _Notices()
    logger.setLevel(logging.INFO)
    logger.addHandler(notices)
    wants_json = "--json" in arguments and not {"-h", "--help"} & set(arguments)
    output: Any = JsonOnly() if wants_json else sys.stdout
    try:
        with redirect_stdout(output):
            status, message = _dispatch(arguments)
            if message:
                warn(f"error: {message}")
            if message and wants_json and not output.emitted:
                emit_json({"ok": False, "error": message})
    finally:
        logger.removeHandler(notices)
    return status


def _dispatch(arguments: Sequence[str]) -> tuple[int, str]:
    """The exit status, and what to say of it."""
    words = [word for word in arguments if word != "--traceback"]
    known = [word for word in words[:1] if any(word in names for names in COMMANDS.values())]
    try:
        return build(*known)(words or ["--help"], prog_name="armbridge", standalone_mode=False) or 0, ""
    except SystemExit as exit_:
        if isinstance(exit_.code, int) and exit_.code > _SIGNALLED:
            return exit_.code, ""
        if place := _users_line(exit_):
            return 1, f"the controller called exit({exit_.code!r}) ({place}), so the run did not finish"
        return exit_.code if isinstance(exit_.code, int) else int(exit_.code is not None), ""
    except (KeyboardInterrupt, typer.Abort):
        return _INTERRUPTED, ""
    except Exception as error:
        # A usage error, whose class typer keeps private.
        if explain := getattr(error, "format_message", None):
            return 2, f"{explain()}\n`{' '.join(['armbridge', *known])} --help` says more."
        if len(words) < len(arguments):
            raise
        return 2 if isinstance(error, InputError) else 1, _explain(error)


def _explain(error: Exception) -> str:
    notes = getattr(error, "__notes__", [])
    place = _users_line(error) or _users_line(error.__cause__)
    if isinstance(error, ArmbridgeError):
        return "\n".join([f"{error} ({place})" if place else str(error), *notes])
    place = place or _line(*list(walk_tb(error.__traceback__))[-1])
    return f"{type(error).__name__}: {error} ({place})\n" + " ".join([*notes, "Add --traceback to see more."])


def _users_line(error: BaseException | None) -> str | None:
    """The last line of a user's own file that `error` passed, which says more than one deep in a library."""
    for frame, number in reversed(list(walk_tb(error.__traceback__ if error else None))):
        if frame.f_globals.get("__name__", "").startswith(USER_MODULE):
            return _line(frame, number)
    return None


def _line(frame: FrameType, number: int) -> str:
    return f"{Path(frame.f_code.co_filename).name}, line {number}"


def _exit_on_signal(number: int, frame: FrameType | None) -> None:
    """So that the command waits for the arm to be stopped, and puts the terminal back."""
    raise SystemExit(_SIGNALLED + number)


def main() -> None:
    # The matrices here are small, and idle BLAS threads spin on the cores that the loop needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # By default the live view would keep the interpreter from a user's controller for 5 ms at a time.
    sys.setswitchinterval(2e-4)
    # A full collection takes 0.1 s among so many libraries, and by default several come while they load.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    for number in system.TERMINATING_SIGNALS:
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, _exit_on_signal)
    status = run(sys.argv[1:])
    # Collecting the libraries at exit takes 0.7 s. A user's module may need it, to flush a file left open.
    if not any(name.startswith(USER_MODULE) for name in sys.modules):
        gc.freeze()
    sys.exit(status)

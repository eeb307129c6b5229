"""Reads an arm that is moved by hand, for the window, the page, the terminal and a log."""

from collections.abc import Sized
from contextlib import ExitStack, suppress
from logging import getLogger
from pathlib import Path

from armbridge.bridge import Bridge, arm_of, attach
from armbridge.outputs import refuse_overwrite
from armbridge.view.web.page import WebOptions
from armbridge.view.window import has_display
from armbridge.workflows.bench.monitor import RunMonitor
from armbridge.workflows.bench.run import Operator
from armbridge.workflows.replay.summary import Summariser, Summary
from armbridge.workflows.web import served
from armbridge_urdf.errors import InputError

_log = getLogger("armbridge")


def mirror(
    arm: str,
    backend: str,
    *,
    port: str | None,
    log: Path | None,
    seconds: float | None,
    view: bool,
    clock: str | None,
    force: bool,
    operator: Operator | None = None,
    web: WebOptions | None = None,
) -> Summary:
    """For `seconds`, or until Ctrl-C, the operator, the page or the closing of the window ends it."""
    if backend not in ("hardware", "emulated"):
        raise InputError(f"--backend {backend}: a mirror reads a bus, so give hardware or emulated")
    if view and not has_display():
        if log is None and web is None:
            raise InputError(
                "there is no display for the mirror (DISPLAY is not set); "
                "use a browser with --web, record with --log FILE, or only read with --no-view"
            )
        _log.info("There is no display, so there is no window; going on all the same.")
        view = False
    if clock == "stepped" and seconds is None:
        raise InputError("on a stepped clock the mirror would never end; give --seconds")
    if log:
        refuse_overwrite(log.expanduser(), force, suffix=".mcap")
    with Bridge(arm, backend, port=port, log=log, clock=clock, view=view, overwrite=force) as bridge:
        loaded = arm_of(bridge)
        attach(bridge, summariser := Summariser(loaded))
        if seconds is None:
            _log.info(
                "Mirroring %s. %s Ctrl-C to stop.",
                loaded.name,
                "Close the window or press" if view else "Press",
            )
        with suppress(KeyboardInterrupt), ExitStack() as stack:
            page = stack.enter_context(served(bridge, web))
            requests: Sized = ()
            if operator:
                attach(bridge, monitor := RunMonitor(loaded))
                requests = stack.enter_context(operator(loaded, monitor, False))
            bridge.watch(seconds, until=lambda: len(requests) > 0 or (page is not None and page.is_stopped))
    return summariser.summary

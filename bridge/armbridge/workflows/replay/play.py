"""Plays a log back: in the mirror's window, into a video, or on an arm."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import chain
from logging import getLogger
from pathlib import Path
from typing import Any

import numpy as np

from armbridge.bridge import Bridge, arm_of, attach
from armbridge.clock import Clock, RealClock
from armbridge.config.arm import Arm
from armbridge.logs.log import Log
from armbridge.logs.motion import motion_of
from armbridge.outputs import refuse_overwrite
from armbridge.runtime.controllers import make_controller, parse_settings
from armbridge.view.track import track_of
from armbridge.view.video import Video, check_video, render
from armbridge.view.window import Window, has_display
from armbridge.workflows.replay.summary import Summariser, Summary
from armbridge_controllers.progress import ShowProgress

_FRAME_SECONDS = 1 / 40

_log = getLogger("armbridge")


def play_back(
    pieces: Iterator[Log],
    start: float,
    speed: float,
    view: bool | None,
    video: Path | None,
    force: bool,
    progress: ShowProgress,
    on_drawn: Callable[[Arm], None],
) -> Summary:
    """`start` is how much of the log was skipped. By default there is a window only if there is no video.

    `on_drawn` is told of the arm first, if it is to be drawn.
    """
    if video:
        check_video(video, force)
    first = next(pieces)
    summary = Summary(first.arm, start)
    if view is None and not video and not (view := has_display()):
        _log.info("There is no display, so there is no window; --video FILE.gif needs none.")
    if view or video:
        on_drawn(first.arm)
    with ExitStack() as stack:
        poses = first.recording.q[::10]
        window = stack.enter_context(closing(Window(first.arm, poses=poses, skipped=start))) if view else None

        def played() -> Iterator[Log]:
            for piece in chain([first], pieces):
                summary.add(piece)
                if window and window.is_open:
                    play(piece, window, RealClock(), speed)
                yield piece

        if video:
            shown = stack.enter_context(progress("Rendering"))
            render(played(), video, speed=speed, skipped=start, progress=shown)
        else:
            for _ in played():
                pass
    return summary


def send(
    log: Log,
    speed: float,
    backend: str,
    controller: str,
    settings: Sequence[str],
    video: Path | None,
    options: dict[str, Any],
    progress: ShowProgress,
) -> Summary:
    """Runs the log's motion on an arm. `options` are those of `Bridge`."""
    film = Video(video, log.arm, overwrite=options["overwrite"]) if video else None
    motion, changes = motion_of(log, speed), parse_settings(settings, log.arm)
    if options["log"]:
        refuse_overwrite(options["log"].expanduser(), options["overwrite"], suffix=".mcap")
    with ExitStack() as stack:
        if film:
            stack.callback(film.render_with, progress)
        bridge = stack.enter_context(Bridge(log.arm, backend, **options))
        attach(bridge, summariser := Summariser(arm_of(bridge)))
        if film:
            attach(bridge, film)
        bridge.run(make_controller(controller, arm_of(bridge), changes), motion=motion)
    return summariser.summary


def play(log: Log, window: Window, clock: Clock, speed: float) -> None:
    """At `speed` times the logged pace, until the end or the closing of the window."""
    track = track_of(log)
    # The place in the log comes from the clock and not from a count of frames, so lateness does not add up.
    began, shown = clock.now(), 0
    while shown < len(track.t) and window.is_open:
        due = int(np.searchsorted(track.t, track.t[0] + speed * (clock.now() - began), side="right"))
        if due > shown:
            window.show(track[shown:due])
            shown = due
        clock.sleep_until(clock.now() + _FRAME_SECONDS)

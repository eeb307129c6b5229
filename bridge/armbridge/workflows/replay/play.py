"""Plays a log back: in the window or the page, into a video, or on an arm."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import reduce
from itertools import chain
from logging import getLogger
from operator import add
from pathlib import Path
from typing import Any

from armbridge.bridge import Bridge, arm_of, attach
from armbridge.clock import RealClock
from armbridge.config.arm import Arm
from armbridge.logs.log import Log
from armbridge.logs.motion import motion_of
from armbridge.outputs import refuse_overwrite
from armbridge.runtime.controllers import make_controller, parse_settings
from armbridge.view import readings
from armbridge.view.remote import RemoteView
from armbridge.view.track import Track, track_of
from armbridge.view.video import Video, check_video, render
from armbridge.view.web.page import Mark, Opening, Page, WebOptions
from armbridge.view.window import Window, has_display
from armbridge.workflows.replay.player import Player
from armbridge.workflows.replay.summary import Summariser, Summary
from armbridge.workflows.web import served
from armbridge_controllers.progress import ShowProgress
from armbridge_urdf.errors import InputError

_FRAME_SECONDS = 1 / 40

_log = getLogger("armbridge")


def play_back(
    read: Callable[[], Iterator[Log]],
    start: float,
    speed: float,
    view: bool | None,
    web: WebOptions | None,
    video: Path | None,
    force: bool,
    progress: ShowProgress,
    on_drawn: Callable[[Arm], None],
) -> Summary:
    """`read` gives the log's pieces, and `start` is how much of it was skipped.

    By default there is a window only if there is no page and no video. `on_drawn` is told of the arm first,
    if it is to be drawn.
    """
    if video:
        check_video(video, force)
    first = next(pieces := read())
    summary, tracks = Summary(first.arm, start), list[Track]()
    if view is None and not (video or web) and not (view := has_display()):
        _log.info("There is no display, so there is no window; --web and --video FILE.gif need none.")
    if view or video or web:
        on_drawn(first.arm)

    def gathered() -> Iterator[Log]:
        for piece in chain([first], pieces):
            summary.add(piece)
            if view or web:
                track = track_of(piece)
                tracks.append(replace(track, readings=readings.of_log(piece, track.t)) if web else track)
            yield piece

    with ExitStack() as stack:
        poses = first.recording.q[::10]
        window = stack.enter_context(closing(Window(first.arm, poses=poses, skipped=start))) if view else None
        if video:
            with progress("Rendering") as shown:
                render(gathered(), video, speed=speed, skipped=start, progress=shown)
        else:
            for _ in gathered():
                pass
        if web:
            track = reduce(add, tracks)
            end = start + float(track.t[-1] - track.t[0])
            page = stack.enter_context(closing(Page(Opening(first.arm, web, poses, start, end, speed))))
            with suppress(KeyboardInterrupt):
                _log.info("It plays once it is opened. Press Ctrl-C to end.")
                page.mark(_marks(summary, read()))
                player = Player(track, speed, start, playing=window is not None)
                _play(player, [page, *filter(None, [window])], lambda: not page.is_open)
        elif window:
            player = Player(reduce(add, tracks), speed, start, playing=True)
            _play(player, [window], lambda: player.has_finished or not window.is_open)
    return summary


def send(
    log: Log,
    speed: float,
    backend: str,
    controller: str,
    settings: Sequence[str],
    video: Path | None,
    web: WebOptions | None,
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
        with served(bridge, web):
            bridge.run(make_controller(controller, arm_of(bridge), changes), motion=motion)
    return summariser.summary


def _play(player: Player, views: Sequence[RemoteView], until: Callable[[], bool]) -> None:
    # The place in the log comes from the clock and not from a count of frames, so lateness does not add up.
    clock = RealClock()
    before = clock.now()
    while not until():
        for view in views:
            while view.orders:
                player.obey(view.orders.popleft())
        now = clock.now()
        if playhead := player.advance(now - before):
            for view in views:
                view.show(playhead)
        clock.sleep_until((before := now) + _FRAME_SECONDS)


def _marks(summary: Summary, pieces: Iterator[Log]) -> list[Mark]:
    """The faults that stopped the run, and what `compare` finds, in the order of their times."""
    from armbridge.workflows.compare.compare import compare

    marks = [
        Mark(
            summary.time_of(event), f"fault ({event.details.get('cause')})", str(event.details.get("message"))
        )
        for event in summary.events
        if event.kind == "fault"
    ]
    try:
        comparison = compare(pieces, start=summary.skipped)
    except InputError as error:
        return [*marks, Mark(None, "", f"The log could not be compared with the model: {error}")]
    marks += [
        Mark(each.details.get("start"), each.cause.replace("_", " "), each.message)
        for each in comparison.findings
    ]
    if not comparison.findings:  # which may be because the log cannot show any
        marks.append(Mark(None, "", comparison.verdict))
    return sorted(marks, key=lambda mark: (mark.t is None, mark.t or 0.0))

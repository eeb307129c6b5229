"""The process that serves the page. `page.py` starts it, and it ends with that one."""

import time
from math import inf

import viser

from armbridge.children import Channel
from armbridge.logs.ticks import Event
from armbridge.view import appearance
from armbridge.view.feed import Feed, frames, serve_view
from armbridge.view.web import status
from armbridge.view.web.controls import Controls, Send, Steering, Timeline
from armbridge.view.web.gate import Dragged, Gate, Used
from armbridge.view.web.page import Opening
from armbridge.view.web.plots import Plots
from armbridge.view.web.scene import Scene

_PLOT_SECONDS = 0.2
_NOTICE_SECONDS = 8.0
_PARTING_SECONDS = 0.2  # for the last frame to leave


class Site:
    """All that is on the page. Nothing is drawn while nobody looks."""

    def __init__(self, gate: Gate, feed: Feed, opening: Opening, send: Send) -> None:
        self._gate, self._feed, self._send = gate, feed, send
        server, gui, names = gate.server, gate.server.gui, opening.arm.joint_names
        gui.configure_theme(show_logo=False, show_share_button=False, control_width="medium")
        gui.set_panel_label(opening.arm.name)
        gui.main_panel.dock_left()
        controls = self._controls = Controls(server)
        self._timeline: Timeline | None = None
        if opening.end is None:
            controls.button("Stop", self._stop, color="red", icon=viser.Icon.HAND_STOP)
        else:
            self._timeline = Timeline(controls, feed, send, opening.skipped, opening.end, opening.speed)
        self._trouble, self._notice = gui.add_html(""), gui.add_html("")
        self._figures = gui.add_html(status.note("Starting."))
        gui.add_html(status.legend())
        self._steering = Steering(server, controls, feed, send)
        self._scene = Scene(server, feed.stage)
        panel = gui.add_panel()
        with panel.add_tab("Plots"):
            every = "all joints" + "\N{NO-BREAK SPACE}" * ("all joints" in names)
            controls.choice("Joint", (every, *names), 0, self._choose_joint)
            self._plots = Plots(server, feed)
        panel.dock_right()
        panel.set_width(400)
        self._fault, self._was_visited = "", False
        self._is_scene_stale = self._are_plots_stale = False
        self._plotted_at, self._noticed_at = -inf, inf
        gate.hear = self._hear

    def frame(self, items: list[object]) -> None:
        self._feed.take(items)
        for item in items:
            self._take(item)
        now = time.monotonic()
        self._is_scene_stale |= bool(items)
        self._are_plots_stale |= bool(items)
        with self._gate.server.atomic():
            self._steering.follow()
            if now > self._noticed_at + _NOTICE_SECONDS:
                self._notice.content = ""
            if not self._gate.visitors or not len(self._feed.track.t):
                return
            if self._timeline:
                self._timeline.follow()
                if not self._was_visited:
                    self._send({"order": ("play", 1.0)})
            self._was_visited = True
            if self._is_scene_stale:
                self._is_scene_stale = False
                self._scene.draw(self._feed.drawing())
            if self._are_plots_stale and now > self._plotted_at + _PLOT_SECONDS:
                self._are_plots_stale, self._plotted_at = False, now
                self._figures.content = status.figures(self._feed)
                self._plots.draw()

    def end(self) -> None:
        self._steering.allow(False, False)
        self._figures.content = status.note("The program has ended, and this page with it.")
        self._gate.server.flush()
        time.sleep(_PARTING_SECONDS * bool(self._gate.visitors))

    def _take(self, item: object) -> None:
        match item:
            case {"steering": is_allowed, "barred": is_barred}:
                self._steering.allow(is_allowed, is_barred)
            case {"marks": marks} if self._timeline:
                self._timeline.mark(marks)
            case {"notice": text}:
                self._notice.content, self._noticed_at = status.note(text), time.monotonic()
            case Event(kind="backend"):
                self._fault = self._trouble.content = ""
            case Event(kind="fault"):
                self._fault = self._trouble.content = status.note(item.details["message"], appearance.FORCE)
            case Event(kind="stop"):
                outcome = f"The arm was {item.details['outcome'].removesuffix('.')}."
                self._trouble.content = self._fault + status.note(outcome, appearance.FORCE)

    def _hear(self, message: Used | Dragged) -> None:
        if isinstance(message, Used):
            self._controls.use(message)
        else:
            self._steering.drag(message.position)

    def _stop(self) -> None:
        self._send({"stop": True})

    def _choose_joint(self, entry: int) -> None:
        self._plots.joint, self._are_plots_stale = entry - 1 if entry else None, True


def _show(parent: Channel) -> None:
    opening: Opening = parent.receive()
    sent = frames(parent, on_end=lambda: None)
    feed = Feed(opening.arm, opening.poses, opening.skipped)
    gate = Gate(opening.options.listen())
    site = Site(gate, feed, opening, parent.send)
    parent.send({"ready": gate.address})
    for items in sent:
        site.frame(items)
    site.end()


if __name__ == "__main__":
    serve_view(_show)

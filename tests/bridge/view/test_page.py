"""The page of a running arm, through a plain websocket."""

import json
import os
import signal
import socket
import sys
from contextlib import closing

import numpy as np
import pytest

from armbridge import Impedance, load_arm, read_log
from armbridge.bridge import Bridge, attach
from armbridge.logs.ticks import Event, Phase
from armbridge.view.web.page import Opening, Page, WebOptions
from tests.bridge.view.pages import Visitor, command, eventually
from tests.commands import cli
from tests.product.test_whole_job import emulating

pytestmark = pytest.mark.realtime

NAME = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def page():
    arm = load_arm("bench4", poses={NAME: [0, 0, 0, 0]})
    with closing(Page(Opening(arm, WebOptions()))) as opened:
        yield opened


def test_goals_are_taken_only_while_steering_is_allowed(page):
    def goals_after_trying():
        with Visitor(page.address) as visitor:
            visitor.drag([0.1, 0.2, 0.3])
            visitor.use("reach")
            visitor.use("Stop")  # it is heard after them
            eventually(lambda: page.is_stopped)
        page.is_stopped = False
        return page.goal()

    assert goals_after_trying() is None
    assert not page.steer(True, on_hardware=True)
    with Visitor(page.address) as visitor:
        visitor.reads("can only watch and stop")
        assert goals_after_trying() is None
        assert page.steer(True, on_hardware=False)
        visitor.until(lambda: "can only watch" not in visitor.text)
        for point in ([np.nan, 0, 0], [np.inf, 0, 0], [1e30, 0, 0], [0.1, 0.2, 0.3]):
            visitor.drag(point)
        assert eventually(lambda: (goal := page.goal()) is not None and list(goal)) == [0.1, 0.2, 0.3]
        visitor.use(NAME)
        assert eventually(page.goal) == NAME
        visitor.use("reach")
        eventually(lambda: page._goals)
        page.steer(True, on_hardware=True)  # as when a key switches the backend
        assert page.goal() is None
        page._goals.append("reach")  # as if the listener had let it in just before the switch
        assert page.goal() is None


def test_users_text_stays_text(page):
    page.add_event(Event(0.0, "fault", {"message": NAME}))
    page.tell(f"{NAME} is out of reach")
    with Visitor(page.address) as visitor:
        visitor.until(lambda: visitor.html.count("&lt;img") == 2)
        assert "<img" not in visitor.html


def test_a_frozen_page_holds_nothing_up_and_catches_up(page, arm):
    bridge = Bridge(arm)
    attach(bridge, page)
    os.kill(page._child.pid, signal.SIGSTOP)
    try:
        assert bridge.run(Impedance(bridge.model), 13.0).t > 12.9
        assert 90 < page._child.backlog < 110
    finally:
        os.kill(page._child.pid, signal.SIGCONT)
    with Visitor(page.address) as visitor:
        eventually(lambda: not page._child.backlog)
        hand = bridge.model.link_pose(bridge.run(Impedance(bridge.model), to="reach").q)[:3, 3]
        visitor.until(lambda: np.allclose(visitor.hand(), hand, atol=0.002))
        bridge.close()
        visitor.reads("The program has ended")


def test_a_real_arm_is_not_steered_and_stops_on_its_way_to_the_start(tmp_path):
    log = tmp_path / "run.mcap"
    with emulating("bench4") as port:
        arguments = "run", "bench4", "--backend", "hardware", "--port", port, "--start", "reach"
        with command(*arguments, "--log", log, "--json") as (process, address), Visitor(address) as visitor:
            visitor.reads("can only watch and stop")
            visitor.reads("hardware, holding")
            visitor.use("side")
            visitor.use("Stop")
            visitor.reads("The arm was parked and released")
            assert json.loads(process.communicate()[0])["ok"] and process.returncode == 0
    logged = read_log(log)
    assert Phase.RUN not in logged.phase and Phase.STOP in logged.phase
    assert [event.kind for event in logged.events if event.kind in ("fault", "stop")] == ["stop"]


def test_the_flag_lets_a_real_arm_be_steered(arm):
    with emulating("bench4") as port:
        arguments = "run", "bench4", "--backend", "hardware", "--port", port, "--web-steer"
        with command(*arguments) as (process, address), Visitor(address) as visitor:
            visitor.reads("hardware, running")
            goal = np.add(visitor.hand(), [0, 0, 0.03])
            visitor.drag(goal)
            visitor.until(lambda: np.allclose(visitor.hand(), goal, atol=0.004))
            visitor.use("Stop")
            assert "parked and released" in process.communicate()[0] and process.returncode == 0


def test_what_keeps_the_page_from_opening_is_said_before_anything_is_written(tmp_path, monkeypatch):
    run = "run", "bench4", "--log", tmp_path / "run.mcap"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = cli(*run, "--web", "--web-port", taken.getsockname()[1])
    assert busy.status == 2 and "already in use" in busy.err
    assert "--web-steer needs --web" in cli(*run, "--web-steer").err
    monkeypatch.setitem(sys.modules, "viser", None)
    assert "pip install 'armbridge[web]'" in cli(*run, "--web").err
    assert not list(tmp_path.iterdir())

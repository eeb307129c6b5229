import re

import pytest

from armbridge import Fault, Impedance
from armbridge.bridge import Bridge
from tests.bridge.view.pages import PATIENCE, command
from tests.browser import chromium, visit

pytestmark = pytest.mark.realtime

SCALES = """() => Object.values(window.__viserTestpoints.uplots).map(({chart}) => chart.scales.y)
    .filter((scale) => Number.isFinite(scale.min) && scale.min < scale.max).length === 5"""


def record_a_bump_and_a_fault(path):
    with Bridge("bench4", log=path) as bridge, pytest.raises(Fault):
        law = Impedance(bridge.model)
        bridge.run(law, to="reach")
        bridge.run(law, 0.5)
        bumped = bridge.state.t
        bridge.world.push([0, 0, -6], 0.3)
        bridge.run(law, 1.0)
        bridge.run(law, to="side")
        bridge.run(lambda state: [float("nan")] * 4, 1.0)
    return bumped


def test_a_replay_plays_steps_and_marks_its_fault_and_finding(tmp_path):
    bumped = record_a_bump_and_a_fault(tmp_path / "run.mcap")
    with command("replay", tmp_path / "run.mcap", "--speed", 50) as (process, address):
        with chromium() as browser, visit(browser, address, size=(800, 600)) as seen:
            page = seen.page
            page.set_default_timeout(1000 * PATIENCE)

            def go_to(name):
                button = page.get_by_role("button", name=re.compile(name))
                t = float(button.text_content().split()[0])
                button.dispatch_event("click")
                return t

            def time_shown():
                clock = page.get_by_role("row", name="Time").get_by_role("cell").last
                return float(clock.text_content().split()[0])

            page.get_by_role("cell", name="stopping").wait_for()  # it has played to the end
            assert go_to("bump") == pytest.approx(bumped, abs=0.15)
            page.get_by_role("cell", name="running").wait_for()
            shown = time_shown()
            assert shown == pytest.approx(bumped, abs=0.15)
            page.get_by_role("button", name="Forward").dispatch_event("click")
            page.get_by_role("cell", name=f"{shown + 0.01:.2f} s").wait_for()
            assert go_to("fault") > bumped + 1 and page.get_by_text("▲").count() == 2
            page.wait_for_function(SCALES)
        assert seen.blocked == [] and seen.errors == []
    assert process.returncode == 0

"""The real window, on an X server of the test's own."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest
from PIL import ImageGrab

from armbridge import ComputedTorque, GravityCompensation, load_arm
from armbridge.bridge import Bridge, attach, attach_window
from armbridge.view import appearance
from armbridge.view.feed import Playhead
from armbridge.view.track import Track
from armbridge.view.window import Window
from armbridge_urdf.errors import InputError
from tests.bridge.view.colours import pixels_of

pytestmark = pytest.mark.realtime


@pytest.fixture
def display(monkeypatch):
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("Xvfb and xdotool are not installed")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1024x720x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        monkeypatch.setenv("DISPLAY", f":{server.stdout.readline().strip()}")
        yield
        server.terminate()


def eventually(probe):
    """The first result that is not None."""
    deadline = time.monotonic() + 90
    while (result := probe()) is None:
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return result


def screen():
    """All but the text at its left."""
    picture = np.asarray(ImageGrab.grab(xdisplay=os.environ["DISPLAY"]), dtype=int)
    picture[:300, :300] = 255
    return picture


def mouse(gesture):
    subprocess.run(["xdotool", *gesture.split()], check=True)


def ball():
    picture = screen()
    green = np.argwhere(picture[..., 1] > picture[..., [0, 2]].max(axis=2) + 30)
    return np.median(green, axis=0)[::-1].astype(int) if len(green) > 50 else None


def test_with_no_display_the_message_says_so(arm, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    with pytest.raises(InputError, match="no display"):
        Window(arm)


def test_the_window_shows_both_paths_and_takes_goals_from_the_mouse(display, arm, capfd):
    with closing(Window(arm.changed(payload={"mass": 0.7}), steer=True)) as window, Bridge(arm) as bridge:
        attach(bridge, window)
        bridge.run(ComputedTorque(bridge.model), to="reach")
        for colour in (appearance.MEASURED, appearance.PREDICTED):
            eventually(lambda colour=colour: len(pixels_of(screen(), colour)) > 100 or None)
        assert window.goal() is None

        hand = arm.model.link_pose(bridge.state.q)[:3, 3]
        x, y = eventually(ball)

        def goal_after(gesture):
            """A window that is short of time may miss a quick gesture, so it is made until one counts."""
            return eventually(lambda: mouse(gesture) if (goal := window.goal()) is None else goal)

        point = goal_after(
            f"mousemove {x} {y} mousedown 1 sleep 0.5 mousemove {x} {y - 60} mouseup 1 sleep 0.5"
        )
        assert 0.04 < (point - hand)[2] < 0.2
        assert goal_after("mousemove 50 125 click 1") == "home"
    assert not window.is_open
    assert capfd.readouterr().out == ""


def test_the_ball_shows_when_the_tool_is_inside_a_link(display):
    arm = load_arm("bench4", tool="upper_arm")
    with closing(Window(arm, steer=True)) as window, Bridge(arm) as bridge:
        attach(bridge, window)
        bridge.run(ComputedTorque(bridge.model), 0.1)
        assert eventually(ball) is not None


def test_the_mouse_drags_a_link_and_the_window_shows_the_pull_and_the_objects(display):
    arm = load_arm("picker")
    with closing(Window(arm, poses=np.array([arm.home]))) as window, Bridge(arm) as bridge:
        attach_window(bridge, window)
        floating, start = (
            GravityCompensation(bridge.model, damping=[1, 1, 1, 0.2, 50]),
            bridge.world.position(),
        )

        def seen(test):
            bridge.run(floating, 0.03)
            red, green, blue = screen().transpose(2, 0, 1)
            found = np.argwhere(test(red, green, blue))
            return found[len(found) // 2, ::-1] if len(found) > 30 else None

        eventually(lambda: seen(lambda r, g, b: (r > 3 * g) & (abs(g - b) < 5)))  # the cube
        x, y = eventually(lambda: seen(lambda r, g, b: (r > 1.6 * g) & (g > 2 * b) & (r > 100)))  # a finger

        def pulled():
            mouse(
                f"mouseup 1 sleep 0.3 mousemove {x} {y} mousedown 1 "
                f"sleep 0.7 mousemove {x} {y - 80} sleep 0.7"
            )
            bridge.run(floating, 0.03)
            time.sleep(0.5)
            return len(pixels_of(screen(), appearance.FORCE)) > 30 or None

        eventually(pulled)
        bridge.run(floating, 1.5)
        assert (bridge.world.position() - start)[2] > 0.02


def test_a_replay_in_the_window_is_paused_and_stepped_by_keys(display, arm):
    track = Track(np.zeros(1), arm.home[None], np.nan * arm.home[None])
    with closing(Window(arm, poses=track.q)) as window:

        def order_after(key):
            window.orders.clear()
            return eventually(
                lambda: (
                    window.orders[0] if window.orders else mouse(f"mousemove 500 600 key --delay 150 {key}")
                )
            )

        window.show(Playhead(track, False, True))
        assert order_after("space") == ("play", 0)
        window.show(Playhead(track[:0], False, False))
        eventually(lambda: order_after("space") == ("play", 1) or None)
        for key, frames in (("Left", -1), ("Right", 1)):
            eventually(lambda key=key, frames=frames: order_after(key) == ("step", frames) or None)


PARENT = """
import os
from armbridge.config.load import load_arm
from armbridge.view.window import Window

window = Window(load_arm("bench4"))
input("open\\n")
os.kill(os.getpid(), 9)
"""


def test_the_window_dies_with_its_parent_and_runs_no_file_of_the_users(display, tmp_path):
    (tmp_path / "parent.py").write_text(PARENT)
    (folder := tmp_path / "work").mkdir()
    (folder / "numpy.py").write_text("raise SystemExit")
    command = [sys.executable, tmp_path / "parent.py"]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"open\n"
        eventually(lambda: screen()[400:].any() or None)
        parent.communicate(b"\n")
    eventually(lambda: not screen()[400:].any() or None)

"""Objects and pushes in a video, and an arm that is told apart from its prediction."""

import numpy as np

from armbridge import Bridge, Impedance, load_arm
from armbridge.logs.read import read_log
from armbridge.logs.ticks import Event
from armbridge.view import appearance
from armbridge.view.picture import Painter
from armbridge.view.stage import Stage
from armbridge.view.track import Track, track_of
from tests.arms import pendulum, saved
from tests.bridge.view.colours import pixels_of


def test_a_replay_shows_the_push_and_the_cube_where_it_slid_to(tmp_path):
    with Bridge("picker", log=tmp_path / "run.mcap") as bridge:
        bridge.run(Impedance(bridge.model), 0.2)
        bridge.world.push([0, 0.3, 0], 0.2, "cube")
        bridge.run(Impedance(bridge.model), 3.0)
    log = read_log(tmp_path / "run.mcap")
    painter = Painter(log.arm, track_of(log))
    before, during, after = (np.asarray(painter.paint(t), dtype=int)[40:] for t in (0.1, 0.3, 1.0))
    arrows = [len(pixels_of(picture, appearance.FORCE)) for picture in (before, during, after)]
    assert arrows[0] == arrows[2] == 0 and arrows[1] > 50

    def cube(picture):
        red, green, blue = picture.transpose(2, 0, 1)
        return np.argwhere((red > 3 * green) & (abs(green - blue) < 5)).mean(axis=0)

    assert np.linalg.norm(cube(after) - cube(before)) > 20
    late = track_of(read_log(tmp_path / "run.mcap", start=2.8))
    assert late[:1].frame.details == log.world[-1].details


def test_a_frame_that_makes_no_sense_leaves_the_objects_where_the_scene_puts_them():
    stage = Stage(arm := load_arm("picker"), np.array([arm.home]))
    for details in ({"objects": 3}, {"objects": {"cube": [[1], "x"]}}, {"forces": [[1, 2]]}):
        poses, arrows = stage.world(Event(0.0, "world", details))
        assert poses["cube"][0, 3] == 0.25 and not arrows


def test_a_yellow_arm_is_not_drawn_in_the_predictions_yellow(tmp_path):
    paint = '<material name="pla"><color rgba="1.0 0.82 0.12 1"/></material>'
    box = f'<visual><geometry><box size="0.3 0.1 0.1"/></geometry>{paint}</visual>'
    arm = load_arm(saved(tmp_path, pendulum(link_extra=box)))
    track = Track(np.zeros(1), np.zeros((1, 1)), np.full((1, 1), np.nan))
    red, _, blue = np.asarray(Painter(arm, track).paint(0.0), dtype=int).transpose(2, 0, 1)
    assert not (red > blue + 40).any() and (blue > red + 20).sum() > 5000

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from armbridge import ComputedTorque
from armbridge.bridge import Bridge, arm_of, attach
from armbridge.config.load import load_arm
from armbridge.logs.read import own_log, read_log
from armbridge.logs.ticks import Ticks
from armbridge.view import appearance
from armbridge.view.camera import Camera
from armbridge.view.picture import HEIGHT, WIDTH, Painter
from armbridge.view.raster import Layer
from armbridge.view.solids import surface
from armbridge.view.track import LiveTrack, Track, track_of
from armbridge.view.video import Video
from armbridge_urdf.description import Shape
from armbridge_urdf.errors import InputError
from tests.arms import pendulum, saved
from tests.bridge.logs.records import random_ticks, write_log
from tests.bridge.view.colours import pixels_of
from tests.commands import cli
from tests.shared_files import shared

SWING = np.linspace(0, 1, 50)


@pytest.fixture(scope="module")
def run(tmp_path_factory, arm):
    folder = tmp_path_factory.mktemp("view")
    with Bridge(arm, log=folder / "run.mcap") as bridge:
        attach(bridge, video := Video(folder / "run.gif", arm_of(bridge)))
        bridge.run(ComputedTorque(bridge.model), to="side", seconds=0.6)
    video.render()
    return folder / "run.mcap"


def painted(arm, q, predicted):
    return np.asarray(Painter(arm, Track(SWING, q, predicted)).paint(1.0))


def test_the_camera_frames_its_points_and_projects_as_pybullet_does():
    import pybullet

    points = np.random.default_rng(0).normal(size=(40, 3)) * (3, 1, 0.5) + (5, -2, 1)
    camera = Camera.framing(points, points, fov=40, aspect=1.5, fill=0.8)
    view = pybullet.computeViewMatrixFromYawPitchRoll(
        camera.target, camera.distance, camera.yaw, camera.pitch, 0, 2
    )
    projection = pybullet.computeProjectionMatrixFOV(40, 1.5, 0.1, 100)
    clip = np.column_stack([points, np.ones(40)]) @ np.reshape(view, (4, 4)) @ np.reshape(projection, (4, 4))
    seen = clip[:, :2] / clip[:, 3:]
    assert np.abs(seen).max() == pytest.approx(0.8, abs=1e-4)
    np.testing.assert_allclose(camera.project(points)[:, :2], 0.5 + seen * (0.5, -0.5), atol=1e-4)
    x, y, depth = camera.project(points)[0]
    np.testing.assert_allclose(camera.eye + depth * camera.ray(x, y), points[0])


@pytest.mark.parametrize("size", [(1.0, 2.0, 0.5), (40.0, 40.0, 0.5)], ids=["in view", "past the eye"])
def test_a_box_is_drawn_at_the_depths_where_rays_meet_it(size):
    camera = Camera(np.zeros(3), 5.0, 30.0, -25.0, 40.0, 4 / 3)
    layer = Layer.blank(camera, 40, 30)
    layer.draw(surface(Shape("box", size)), np.eye(4), (1, 0, 0, 1))
    rays = np.array([[camera.ray((x + 0.5) / 40, (y + 0.5) / 30) for x in range(40)] for y in range(30)])
    planes = (np.multiply.outer([-0.5, 0.5], size) - camera.eye)[:, None, None] / rays
    enters, leaves = planes.min(axis=0).max(axis=2), planes.max(axis=0).min(axis=2)
    np.testing.assert_allclose(layer.nearness, np.where(enters < leaves, 1 / enters, 0), rtol=1e-6)
    assert np.array_equal(layer.pixels[..., 3] == 255, enters < leaves)


def test_nothing_covers_the_legend(arm):
    wall = {"obstacles": {"wall": {"box": [9, 9, 9], "xyz": [0, 0, 0]}}}
    q = np.outer(SWING, [1, 0, 0, 0])
    bare, walled = (painted(each, q, q)[:30] for each in (arm, arm.changed(scene=wall)))
    assert (bare[:, 330:-70] > 240).all()
    assert len(pixels_of(walled, appearance.PREDICTED)) == len(pixels_of(bare, appearance.PREDICTED)) > 50


def test_a_log_that_is_drawn_without_its_meshes_says_how_to_get_them(tmp_path):
    mesh = '<visual><geometry><mesh filename="part.stl"/></geometry></visual>'
    urdf = saved(tmp_path, pendulum(link_extra=mesh))
    filming = "replay", write_log(tmp_path / "a.mcap", load_arm(urdf), random_ticks(5, 1)), "--video"
    assert "give the original with --arm" in cli(*filming, tmp_path / "a.gif").err
    assert "--arm" not in cli(*filming, tmp_path / "b.gif", "--arm", urdf).err


def test_the_predicted_arm_stands_off_only_when_the_model_is_wrong(run, arm):
    log, heavier = read_log(run), arm.changed(payload={"mass": 0.6})
    right, wrong = track_of(log), track_of(replace(log, arm=heavier))
    assert np.nanmax(np.abs(right.predicted - right.q)) < 1e-3
    assert np.nanmax(np.abs(wrong.predicted - wrong.q)) > 0.03

    follower = LiveTrack(heavier)
    live = [follower.add_ticks(each) for each in own_log(run).stream() if isinstance(each, Ticks)][2]
    later = wrong.trail(live.t[0])
    np.testing.assert_allclose((live.predicted - live.q)[0], (later.predicted - later.q)[-1], atol=0.01)


def test_a_picture_has_both_paths_where_they_belong_and_the_obstacles(arm):
    box = {"obstacles": {"box": {"box": [0.1, 0.1, 0.1], "xyz": [0.2, 0, 0.05]}}}
    q = arm.pose("reach") + np.outer(SWING, [1, 0, 0, 0])
    drooping = q + np.array([0, 0.2, 0, 0])
    picture, bare = painted(arm.changed(scene=box), q, drooping)[60:], painted(arm, q, np.nan * q)[60:]
    blue, yellow = (pixels_of(picture, colour) for colour in (appearance.MEASURED, appearance.PREDICTED))
    assert min(len(blue), len(yellow)) > 100
    assert yellow[:, 1].mean() > blue[:, 1].mean() + 20
    assert len(pixels_of(bare, appearance.PREDICTED)) == 0
    boxes = (len(pixels_of(each, 0.85 * np.array(appearance.OBSTACLE), 20)) for each in (picture, bare))
    assert next(boxes) > next(boxes) + 500


@pytest.mark.parametrize("urdf", ["franka_panda/panda.urdf", "staubli_tx40/tx40_mdh_modified.urdf"])
def test_an_arm_with_no_meshes_is_a_skeleton_that_fills_the_picture(urdf):
    arm = load_arm(shared(f"urdf/{urdf}"))
    q = np.tile(arm.home, (len(SWING), 1))
    picture = painted(arm, q, np.nan * q)
    rows, columns = np.nonzero(picture[:, 120:-120].max(axis=2) < 170)
    assert len(rows) > 1500
    assert max(np.ptp(rows) / HEIGHT, np.ptp(columns) / WIDTH) > 0.55
    assert 0 < rows.min() < rows.max() < HEIGHT - 1


def test_a_link_whose_mesh_is_only_a_pointer_is_drawn_as_a_bone(tmp_path, arm):
    (tmp_path / "part.stl").write_text("version of a large file that was never fetched\n")
    mesh = '<link name="upper_arm"><visual><geometry><mesh filename="part.stl"/></geometry></visual>'
    (path := tmp_path / "arm.urdf").write_text(arm.source.xml.replace('<link name="upper_arm">', mesh))
    links = appearance.drawable(load_arm(path).description).links
    assert [shape.kind for shape in links["upper_arm"].visuals] == ["capsule", "cylinder"]
    assert [shape.size for shape in links["turret"].visuals] == [(0.044, 0.04)]


def test_a_run_makes_a_small_gif_that_lasts_as_long(run):
    with Image.open(path := run.with_suffix(".gif")) as gif:
        assert gif.size == (WIDTH, HEIGHT)
        assert gif.n_frames * gif.info["duration"] == pytest.approx(600, abs=80)
        gif.seek(gif.n_frames - 1)
        assert len(pixels_of(np.asarray(gif.convert("RGB"))[60:], appearance.MEASURED)) > 30
    assert path.stat().st_size < 150_000


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
def test_an_mp4_holds_every_frame(tmp_path, run):
    assert cli("replay", run, "--video", tmp_path / "run.mp4", "--speed", 3).status == 0
    decode = ["ffmpeg", "-i", tmp_path / "run.mp4", "-f", "rawvideo", "-pix_fmt", "gray", "-"]
    assert len(subprocess.run(decode, capture_output=True, check=True).stdout) == 5 * WIDTH * HEIGHT


def test_a_video_that_cannot_be_made_is_refused_before_the_run(tmp_path, run, arm, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    for name, message in (("a.avi", r"\.gif or \.mp4"), ("a.mp4", "needs ffmpeg"), ("run.gif", "--force")):
        with pytest.raises(InputError, match=message):
            Video(run.with_name(name), arm)

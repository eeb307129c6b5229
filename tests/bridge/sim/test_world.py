"""`bridge.world`, as a user has it."""

import numpy as np
import pinocchio
import pytest

from armbridge import Bridge, Fault, GravityCompensation, Impedance, InputError, load_arm
from armbridge.config.scene_section import MOST_OBJECTS
from armbridge.logs.read import read_log
from armbridge.sim.convex import convex_pieces
from examples.pick_and_place import pick_and_place
from tests.arms import G, joint, link, pendulum, robot, saved
from tests.bridge.sim import so100
from tests.shared_files import shared

BACKENDS = ("sim", "emulated")
BALL = {"sphere": 0.02, "mass": 0.1, "xyz": [0.5, 0.5, 0.02]}


def opened(arm, backend="sim", **options):
    return Bridge(arm, backend, clock="stepped", **options)


def on_table(arm="bench4", **objects):
    return load_arm(arm, scene={"floor": 0.0, "objects": objects})


def hold(bridge, seconds):
    return bridge.run(Impedance(bridge.model), seconds)


def linear_jacobian(arm, q, frame):
    model = pinocchio.buildModelFromUrdf(str(arm.urdf_path))
    aligned = pinocchio.LOCAL_WORLD_ALIGNED
    index = model.getFrameId(frame, pinocchio.BODY)
    return pinocchio.computeFrameJacobian(model, model.createData(), q, index, aligned)[:3]


@pytest.mark.parametrize("frame", ["tool", "forearm"])
def test_a_spring_gives_way_by_pinocchios_torque_over_its_stiffness(stepper, frame):
    arm, force, kp = load_arm("bench4"), np.array([1.0, 2.0, -3.0]), np.array([30.0, 60, 40, 10])
    with opened(arm, start="reach") as bridge:
        start = bridge.state.q
        bridge.world.push(force, 3.0, frame)
        q = bridge.run(Impedance(bridge.model, kp=kp), 3.0).q
    assert q - start == pytest.approx(force @ linear_jacobian(arm, q, frame) / kp, rel=1e-3, abs=1e-6)
    assert np.abs(q - start).max() > 0.01


def test_a_floating_arm_takes_up_the_impulse_of_a_push(stepper):
    arm, force, seconds = load_arm("bench4"), np.array([0.0, 2.0, -2.0]), 0.0105
    with opened(arm, start="reach") as bridge:
        start = bridge.state.q
        bridge.world.push(force, seconds)
        state = bridge.run(GravityCompensation(bridge.model), 0.02)
    impulse = seconds * force @ linear_jacobian(arm, start, "tool")
    assert arm.model.mass_matrix(start) @ state.qd == pytest.approx(impulse, rel=0.02)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_payload_changed_in_mid_run_loads_the_arm_and_not_the_model(stepper, backend):
    with opened("bench4", backend, start="level") as bridge:
        before = bridge.run(Impedance(bridge.model, kp=300), 1.0).effort
        bridge.world.set_payload(0.8)
        state = bridge.run(Impedance(bridge.model, kp=300), 1.5)
        assert bridge.model.gravity_torques(bridge.pose("level"))[1] == pytest.approx(-4.5555228)
    assert state.effort[1] - before[1] == pytest.approx(
        -0.5 * G * 0.61, abs=0.01 if backend == "sim" else 0.4
    )


def test_an_object_falls_freely_and_then_presses_on_the_floor_with_its_weight():
    with opened(on_table(ball=BALL | {"xyz": [0.5, 0.5, 0.5]})) as bridge:
        t = hold(bridge, 0.2).t
        assert bridge.world.position("ball") == pytest.approx([0.5, 0.5, 0.5 - G * t * (t + 0.001) / 2])
        hold(bridge, 1.0)
        (contact,) = bridge.world.contacts()
    assert contact.bodies == ("ball", "floor")
    assert contact.force == pytest.approx([0, 0, 0.1 * G], abs=1e-4)
    assert contact.position == pytest.approx([0.5, 0.5, 0], abs=1e-3)


@pytest.mark.parametrize("share", [0.9, 1.5])
def test_a_box_slides_only_once_its_friction_is_overcome(share):
    box = {"box": [0.1, 0.1, 0.02], "mass": 0.2, "friction": 0.4, "xyz": [0.5, 0.5, 0.01]}
    with opened(on_table(box=box)) as bridge:
        hold(bridge, 0.1)
        bridge.world.push([share * 0.4 * 0.2 * G, 0, 0], 1.0, "box")
        hold(bridge, 0.3)
        slid, (contact,) = bridge.world.position("box")[0] - 0.5, bridge.world.contacts()
    assert slid == pytest.approx(max(share - 1, 0) * 0.4 * G * 0.3**2 / 2, rel=0.02, abs=1e-4)
    assert contact.force == pytest.approx(0.2 * G * np.array([-min(share, 1) * 0.4, 0, 1]), abs=0.02)


def test_an_arm_that_lies_on_an_obstacle_presses_on_it(stepper, tmp_path):
    ball = '<collision><origin xyz="0.3 0 0"/><geometry><sphere radius="0.02"/></geometry></collision>'
    with opened(saved(tmp_path, pendulum(link_extra=ball), "scene.floor = -0.025"), trips=False) as bridge:
        bridge.run(lambda state: [0.0], 1.0)
        (contact,) = bridge.world.contacts()
    assert contact.bodies == ("bob", "floor")
    assert np.cross(contact.position, contact.force)[1] == pytest.approx(-0.3 * G, rel=0.01)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("friction", [0.8, 0.01])
def test_the_built_in_gripper_carries_a_cube_unless_it_is_slippery(backend, friction):
    with opened(load_arm("picker", scene={"objects": {"cube": {"friction": friction}}}), backend) as bridge:
        carried, left = pick_and_place(bridge), bridge.world.position("cube")
    there = [0.25 * np.cos(0.8), 0.25 * np.sin(0.8)]
    assert carried[2] == pytest.approx(0.088 if friction > 0.1 else 0.015, abs=0.004)
    assert (np.linalg.norm(left - [*there, 0.015]) < 0.005) == (friction > 0.1)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("friction", [0.8, 0.01])
def test_the_so100_carries_a_cube_in_its_mesh_jaws_unless_it_is_slippery(backend, friction):
    shared("urdf/so100/so100.urdf")
    with opened(arm := so100.so100(friction), backend) as bridge:
        start = bridge.world.position("cube")
        carried, left = so100.pick_and_place(bridge, arm), bridge.world.position("cube")
    axis = np.array([0, -0.0452, 0])
    there = axis + pinocchio.rpy.rpyToMatrix(0, 0, so100.TURN) @ (start - axis)
    assert carried[2] == pytest.approx(0.08 if friction > 0.1 else 0.0125, abs=0.004)
    assert (np.linalg.norm(left - there) < 0.005) == (friction > 0.1)


def test_the_guard_lets_the_arm_touch_an_object_and_keeps_it_from_an_obstacle():
    block = {"box": [0.06, 0.06, 0.12], "xyz": [0.22, 0.12, 0.06]}

    def turn(state):
        return bridge.model.gravity_torques(state.q) + 2 * ([0.5, 0, 0, 0, 0] - state.qd) * [1, 1, 1, 0.2, 1]

    with opened(
        load_arm("picker", scene={"objects": {"block": block | {"mass": 0.05}}}), start="above"
    ) as bridge:
        bridge.run(turn, 1.2)
        assert np.linalg.norm(bridge.world.position("block") - block["xyz"]) > 0.02
    with opened(load_arm("picker", scene={"obstacles": {"block": block}}), start="above") as bridge:
        with pytest.raises(Fault, match="about to hit block"):
            bridge.run(turn, 1.2)
        assert [each.bodies for each in bridge.world.contacts()] == [("cube", "floor")]


def test_runs_are_the_same_every_time_whoever_looks_on():
    ends = []
    for looks in (False, True):
        with opened("picker", start="cube") as bridge:
            bridge.world.push([0.3, 0.1, 0], 0.2, "cube")
            bridge.run(Impedance(bridge.model), 0.5, to=[*bridge.pose("cube")[:4], 0.005])
            if looks:
                bridge.world.camera(), bridge.world.contacts(), bridge.world.position("hand")
            ends.append([*hold(bridge, 0.3).q, *bridge.world.pose("cube").ravel()])
    assert ends[0] == ends[1]


def test_the_camera_sees_colour_and_metres():
    with opened("picker", start=[2, 0, 0, 0, 0.02]) as bridge:
        color, depth = bridge.world.camera([0.25, 0, 0.3], [0.25, 0, 0], width=80, height=60, fov=30)
        sky = bridge.world.camera([0, 0, 0.02], [0, 0, 1], link="tool", width=8, height=6)
        whole = bridge.world.camera()
    assert color.shape == (60, 80, 3) and color.dtype == np.uint8 and depth.shape == (60, 80)
    assert (depth[30, 40], depth[2, 2]) == pytest.approx((0.27, 0.3), abs=1e-3)
    assert color[30, 40, 0] > 2 * int(color[30, 40, 1])
    assert (depth[30] < 0.28).sum() == pytest.approx(0.03 / 0.27 * 30 / np.tan(np.radians(15)), abs=1.5)
    assert np.isinf(sky.depth).all() and whole.color.shape == (240, 320, 3)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_body_made_with_pybullets_client_falls_on_the_arm(backend):
    with opened("bench4", backend, start="level") as bridge:
        hold(bridge, 0.2)
        client, (arm, forearm) = bridge.world.client, bridge.world.body("forearm")
        shape = client.createCollisionShape(client.GEOM_BOX, halfExtents=[0.03, 0.03, 0.01])
        box = client.createMultiBody(
            0.2, shape, basePosition=bridge.world.position("forearm") + np.array([0.13, 0, 0.05])
        )
        hold(bridge, 0.5)
        assert client.getContactPoints(arm, box, forearm)
        (contact,) = bridge.world.contacts()
    assert contact.bodies == ("forearm", f"body {box}")
    assert contact.force[2] == pytest.approx(-0.2 * G, rel=0.1)


def test_a_urdf_is_an_object_with_its_own_frame_and_mass(tmp_path):
    box = '<collision><origin xyz="0 0 0.02"/><geometry><box size="0.1 0.1 0.04"/></geometry></collision>'
    parts = (
        link("foot", 0, extra=box),
        link("load", 0.3, (0.01, 0, 0), 1e-4),
        joint("j", "foot", "load", "fixed", "0 0 0.03"),
    )
    (tmp_path / "thing.urdf").write_text(robot(*parts), encoding="utf-8")
    arm = on_table(thing={"urdf": tmp_path / "thing.urdf", "xyz": [0.5, 0, 0], "rpy": [0, 0, 1]})
    with opened(arm, log=tmp_path / "run.mcap") as bridge:
        hold(bridge, 0.3)
        pose, (contact,) = bridge.world.pose("thing"), bridge.world.contacts()
    assert pose[:3, 3] == pytest.approx([0.5, 0, 0], abs=1e-4) and pose[0, 0] == pytest.approx(
        np.cos(1), abs=1e-4
    )
    assert contact.force[2] == pytest.approx(0.3 * G, rel=1e-3)
    assert read_log(tmp_path / "run.mcap").arm.file.scene.objects["thing"].urdf == "thing.urdf"
    (tmp_path / "thing.urdf").write_text(pendulum(), encoding="utf-8")
    with pytest.raises(InputError, match="'hinge' moves"):
        opened(on_table(thing={"urdf": tmp_path / "thing.urdf"}))


def test_a_concave_mesh_keeps_its_hollow():
    from scipy.spatial import ConvexHull
    from trimesh import creation

    bars = [creation.box(bounds=ends).triangles for ends in ([[0, 0, 0], [6, 1, 1]], [[0, 1, 0], [1, 6, 1]])]
    assert sum(ConvexHull(piece).volume for piece in convex_pieces(np.vstack(bars))) == pytest.approx(
        11, rel=0.1
    )


def test_pushes_and_objects_are_in_the_log(tmp_path):
    with opened(on_table(ball=BALL), log=tmp_path / "run.mcap") as bridge:
        hold(bridge, 0.1)
        bridge.world.push([0.1, 0, 0], 0.2, "ball")
        bridge.world.set_payload(0.4)
        hold(bridge, 0.6)
        end = bridge.world.position("ball")
    log = read_log(tmp_path / "run.mcap")
    events = {event.kind: event.details for event in log.events}
    assert events["push"] == {"body": "ball", "force": [0.1, 0, 0], "seconds": 0.2}
    assert events["payload"] == {"mass": 0.4} and "world" not in events
    assert np.array(log.world[-1].details["objects"]["ball"])[:, 3] == pytest.approx(end, abs=0.004)
    pushed = [frame.t for frame in log.world if frame.details["forces"]]
    assert (pushed[0], pushed[-1]) == pytest.approx((0.1, 0.3), abs=0.025)


@pytest.mark.realtime
@pytest.mark.parametrize("backend", BACKENDS)
def test_the_world_is_reached_in_another_process(backend, tmp_path):
    with Bridge(load_arm("picker", rate=100), backend, clock="real", log=tmp_path / "run.mcap") as bridge:
        hold(bridge, 0.1)
        bridge.world.push([0, 0.3, 0], 0.2, "cube")
        bridge.run(Impedance(bridge.model), 5.0, until=lambda: bridge.world.position("cube")[1] > 0.02)
        hold(bridge, 0.5)
        y = bridge.world.position("cube")[1]
        assert y > 0.02 and bridge.world.contacts()[0].bodies == ("cube", "floor")
        assert bridge.world.camera([0.25, y, 0.1], [0.25, y, 0]).depth[120, 160] == pytest.approx(
            0.07, abs=1e-3
        )
        with pytest.raises(InputError, match="stepped"):
            _ = bridge.world.client
    assert read_log(tmp_path / "run.mcap").world[-1].details["objects"]["cube"][1][3] == pytest.approx(
        y, abs=1e-3
    )


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda world: world.push([1, 0, 0], 1, "forarm"), "forearm"),
        (lambda world: world.push([np.nan, 0, 0], 1), "3 finite numbers"),
        (lambda world: world.push(5, 1), "3 finite numbers"),
        (lambda world: world.push([1, 0, 0], -1), "seconds = -1"),
        (lambda world: world.set_payload(np.inf), "mass = inf"),
        (lambda world: world.position("cube"), "'cube'"),
        (lambda world: world.camera(width=10**6), "4096"),
        (lambda world: world.camera([1, 1, 1], [1, 1, 1]), "look somewhere"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(mistake, words):
    with opened("bench4") as bridge:
        with pytest.raises(InputError, match=words):
            mistake(bridge.world)
        assert hold(bridge, 0.05).q == pytest.approx(bridge.pose("home"), abs=1e-9)


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ({f"ball{i}": BALL for i in range(MOST_OBJECTS + 1)}, f"no more than {MOST_OBJECTS}"),
        ({"forearm": BALL}, "has that name"),
        ({"ball": {"sphere": 0.1}}, "its mass"),
        ({"ball": BALL | {"urdf": "ball.urdf"}}, "exactly one"),
    ],
)
def test_objects_that_cannot_be_are_refused(objects, words):
    with pytest.raises(InputError, match=words):
        on_table(**objects)


def test_hardware_has_no_world_and_a_switch_makes_a_new_one():
    from armbridge.clock import SteppedClock
    from armbridge.sim.emulated import open_emulated

    arm, clock = load_arm("bench4"), SteppedClock()
    with (
        Bridge(arm, open_emulated(arm, clock, arm.home), clock=clock) as bridge,
        pytest.raises(InputError, match="no world on hardware"),
    ):
        _ = bridge.world
    with opened(arm) as bridge:
        old = bridge.world
        bridge.switch("emulated")
        with pytest.raises(InputError, match="switched"):
            old.position()
        assert bridge.world.position() == pytest.approx(arm.model.link_pose(arm.home)[:3, 3], abs=1e-6)


def test_the_mouse_draws_a_point_of_a_floating_arm_to_itself(stepper):
    with opened("bench4", start="reach") as bridge:
        goal = bridge.world.position() + np.array([-0.05, 0.08, 0.05])
        bridge._connection.drag("tool", (0.0, 0.0, 0.0), tuple(goal))
        bridge.run(GravityCompensation(bridge.model, damping=0.2), 2.0)
        assert bridge.world.position() == pytest.approx(goal, abs=0.002)

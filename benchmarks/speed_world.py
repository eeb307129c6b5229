"""Simulation against a bare PyBullet loop with the same physics and controller, and against MuJoCo.

All three run `picker` at 250 Hz in steps of 1 ms, under gravity compensation and a PD loop, with rotors.
The bare loop has the same gears and solver settings, and no guard, record or motion. Times are CPU time.
"""

import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import mujoco
import numpy as np

from armbridge import Bridge, Impedance, load_arm
from armbridge.config.arm import Arm
from armbridge.sim.rotors import SOLVER
from armbridge.sim.scene import Scene
from benchmarks.harness import Row, report

_SECONDS, _STEP, _ROUNDS = 1.0, 0.001, 4
_KP, _KD = np.array([20.0, 40, 30, 5, 500]), np.array([1.0, 2, 1, 0.2, 20])
_SQUEEZED = 0.005

Work = Callable[[], object]


def _ours(bridge: Bridge, goal: np.ndarray) -> Work:
    spring = Impedance(bridge.model, kp=_KP, kd=_KD)
    bridge.run(spring, to=goal)
    return lambda: bridge.run(spring, _SECONDS)


def _bare(arm: Arm, start: np.ndarray, goal: np.ndarray) -> Work:
    scene, unfold = Scene(arm), arm.description.unfolding[0]
    p, body, joints, n = scene.client, scene.robot.body, scene.robot.joint_indices, len(goal)
    scene.robot.place(start)
    p.setPhysicsEngineParameter(**SOLVER, fixedTimeStep=_STEP)
    here, axis = (0, 0, 0), (1, 0, 0)
    each = {
        "linkCollisionShapeIndices": -1,
        "linkVisualShapeIndices": -1,
        "linkPositions": here,
        "linkOrientations": (0, 0, 0, 1),
        "linkInertialFramePositions": here,
        "linkInertialFrameOrientations": (0, 0, 0, 1),
        "linkParentIndices": 0,
        "linkJointTypes": p.JOINT_PRISMATIC,
        "linkJointAxis": axis,
    }
    rotors = p.createMultiBody(
        0,
        linkMasses=arm.model.drives.rotor_inertia.tolist(),
        **{key: [value] * n for key, value in each.items()},
    )
    p.changeDynamics(rotors, -1, linearDamping=0, angularDamping=0)
    for one in [*((rotors, i, body, joints[i]) for i in range(n)), (body, joints[n], body, joints[n - 1])]:
        p.changeConstraint(
            p.createConstraint(*one, p.JOINT_GEAR, axis, here, here), gearRatio=-1, maxForce=1e9
        )
    for owner, indices in ((body, joints), (rotors, range(n))):
        p.setJointMotorControlArray(owner, indices, p.VELOCITY_CONTROL, forces=[0.0] * len(indices))
    still, driven, steps = [0.0] * len(joints), joints[:n], round(1 / arm.rate / _STEP)

    def work() -> None:
        for _ in range(round(_SECONDS * arm.rate)):
            gravity = (
                p.calculateInverseDynamics(body, [s[0] for s in p.getJointStates(body, joints)], still, still)
                @ unfold
            )
            for _ in range(steps):  # the drives close their PD loop on every step, as ours do
                q, qd = np.array([s[:2] for s in p.getJointStates(body, driven)]).T
                p.setJointMotorControlArray(
                    body, driven, p.TORQUE_CONTROL, forces=gravity + _KP * (goal - q) - _KD * qd
                )
                p.stepSimulation()
        assert np.abs(q - goal)[:4].max() < 0.02 and abs(q[4] - start[4]) < 0.002

    return work


def _mujoco(arm: Arm, start: np.ndarray, goal: np.ndarray) -> Work:
    spec: Any = mujoco.MjSpec.from_file(str(arm.urdf_path))
    spec.option.timestep, n = _STEP, len(goal)
    for geom in spec.geoms:
        geom.contype, geom.conaffinity = 0, 1
    if not spec.equalities:
        spec.add_equality(
            type=mujoco.mjtEq.mjEQ_JOINT, name1="grip_right", name2="grip", data=[0, 1, *[0] * 9]
        )
    if (scene := arm.file.scene) is not None:
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[2, 2, 1], contype=0)
        for free in scene.objects.values():
            body = spec.worldbody.add_body(pos=free.xyz)
            body.add_freejoint()
            body.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=np.array(free.box) / 2, mass=free.mass)
    model = spec.compile()
    model.dof_armature[:n], data = arm.model.drives.rotor_inertia, mujoco.MjData(model)
    data.qpos[: n + 1], steps = [*start, start[-1]], round(1 / arm.rate / _STEP)

    def work() -> None:
        for _ in range(round(_SECONDS * arm.rate)):
            gravity = data.qfrc_bias[:n].copy()
            for _ in range(steps):
                data.qfrc_applied[:n] = gravity + _KP * (goal - data.qpos[:n]) - _KD * data.qvel[:n]
                mujoco.mj_step(model, data)
        assert np.abs(data.qpos[:n] - goal)[:4].max() < 0.02

    return work


def _speeds(*works: Work) -> list[float]:
    """Simulated seconds to a CPU second, at best."""
    best = np.full(len(works), np.inf)
    for _ in range(_ROUNDS):
        for index, work in enumerate(works):
            began = time.process_time()
            work()
            best[index] = min(best[index], time.process_time() - began)
    return list(_SECONDS / best)


def rows() -> Iterator[Row]:
    picker = load_arm("picker")
    boxes = {
        f"box{side}": {"box": [0.03] * 3, "mass": 0.03, "xyz": [0.25, 0.1 * side, 0.015]} for side in (-1, 1)
    }
    gripping = np.append(picker.pose("cube")[:4], 0.015)
    for name, arm, start, goal in (
        ("an arm alone", load_arm(picker, scene=None), picker.home, picker.home),
        ("a floor and three boxes", load_arm(picker, scene={"objects": boxes}), picker.home, picker.home),
        ("a grasp", picker, gripping, np.append(gripping[:4], _SQUEEZED)),
    ):
        with Bridge(arm, start=start) as bridge:
            ours, bare, theirs = _speeds(
                _ours(bridge, goal), _bare(arm, start, goal), _mujoco(arm, start, goal)
            )
        yield Row(name, "a bare PyBullet loop", ours, bare, "x real time", "0.8 or more", ours >= 0.8 * bare)
        yield Row(name, "a bare MuJoCo loop", ours, theirs, "x real time", "nothing", True)


if __name__ == "__main__":
    sys.exit(report(rows()))

"""What can be done to a simulated arm's world, and asked of it, in the process that steps it.

The arguments have been checked, by `armbridge/world.py`.
"""

from math import dist
from typing import Any

import numpy as np

from armbridge.sim.bullet import Robot
from armbridge.sim.hand import Drag, Push
from armbridge.sim.plant import LONGEST_STEP, Plant
from armbridge.sim.scene import Contact, Scene
from armbridge_controllers.arrays import Array

# The mouse pulls with up to the arm's own weight, within these bounds in N, from this far away in m.
_DRAG_FORCES, _DRAG_REACH = (10.0, 200.0), 0.1
_FASTEST_DRAG = 0.1 / LONGEST_STEP  # rad/s: its spring acts explicitly, so it must be slow beside the step
_DIGITS = 5


class PlantWorld:
    def __init__(self, plant: Plant) -> None:
        self._plant = plant
        self._last_seen: dict[str, tuple[tuple[float, ...], list[list[float]]]] = {}

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self, method)(*arguments)

    def push(self, body: str, force: Array, seconds: float) -> None:
        self._plant.pushes.append(Push(body, force, seconds))

    def drag(self, link: str | None, point: tuple[float, ...] = (), goal: tuple[float, ...] = ()) -> None:
        """Draws `point`, in the frame of `link`, towards `goal` in the world, until the link is None."""
        plant = self._plant
        if link is None:
            plant.drag = None
            return
        jacobian = plant.links.jacobian(plant.q, link, point)
        mobility = np.linalg.eigvalsh(jacobian @ np.linalg.solve(plant.mass_matrix(), jacobian.T))[-1]
        described, mass = plant.arm.description, 1 / max(mobility, 1e-3)
        weight = 9.81 * sum(described.links[joint.child].inertial.mass for joint in described.moving)
        most = float(np.clip(weight, *_DRAG_FORCES))
        stiffness = min(most / _DRAG_REACH, mass * _FASTEST_DRAG**2)
        push = Push(link, np.zeros(3), np.inf, point)
        plant.drag = Drag(push, np.array(goal), stiffness, 2 * np.sqrt(stiffness * mass), most)

    def set_payload(self, mass: float) -> None:
        self._plant.set_payload(mass)

    def pose(self, name: str) -> Array:
        return self._plant.pose(name)

    def contacts(self) -> list[Contact]:
        return self._plant.contacts()

    def scene(self) -> Scene:
        return self._plant.hand_to_bullet()

    def poses(self) -> tuple[Array, dict[str, Array]]:
        """The arm's true pose (n,), and each object's (4, 4)."""
        return self._plant.q, {} if self._plant.scene is None else self._plant.scene.object_poses()

    def frame(self) -> dict[str, Any] | None:
        """The details of a `world` event, as `logs/ticks.py` describes them."""
        plant, objects, forces = self._plant, {}, []
        if plant.scene is not None:
            objects = {name: self._rounded_pose(name, body) for name, body in plant.scene.objects.items()}
        for push in (*plant.pushes, *([plant.drag.push] if plant.drag else [])):
            point = plant.pose(push.body)[:3] @ (*push.point, 1.0)
            forces.append(np.round([point, push.force], _DIGITS).tolist())
        return {"objects": objects, "forces": forces}

    def _rounded_pose(self, name: str, body: Robot) -> list[list[float]]:
        """Most objects lie still, and are not worked out again."""
        position, quaternion = body.client.getBasePositionAndOrientation(body.body)
        last = self._last_seen.get(name)
        if last is None or dist(last[0], position + quaternion) > 0.5 * 10**-_DIGITS:
            last = self._last_seen[name] = position + quaternion, body.pose(name)[:3].round(_DIGITS).tolist()
        return last[1]

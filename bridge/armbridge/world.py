"""The user's handle on the world of a simulated or emulated arm. It checks what is asked."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from armbridge.config.arm import Arm
from armbridge.config.objects import objects_of
from armbridge.sim.camera import MOST_PIXELS, Picture, take_picture
from armbridge.sim.scene import Contact, Scene
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import InputError, refuse_unknown

if TYPE_CHECKING:
    from armbridge.sim.bullet import Client

MOST_FORCE, MOST_MASS = 1e6, 1e4  # N and kg


class World:
    """What is really there, whatever the model says. Lengths are in m and forces in N, in the world's frame.

    A `link` is the tool unless given.
    """

    def __init__(self, arm: Arm, call: Callable[..., Any], *, stepped: bool) -> None:
        self._arm, self._call, self._stepped = arm, call, stepped
        self._names = [*arm.description.links, *objects_of(arm)]
        # PyBullet's own scene, once its client has been handed out; and before that a copy, for the camera.
        self._live: Scene | None = None
        self._copy: Scene | None = None

    def push(self, force: ArrayLike, seconds: float, link: str | None = None) -> None:
        """Starts a `force` (3,) at the origin of a link or an object, and returns at once."""
        force = _numbers("force", force, (3,), -MOST_FORCE, MOST_FORCE, "N")
        seconds = float(_numbers("seconds", seconds, (), 0.0, 1e6, "s"))
        self._call("push", self._named(link), force, seconds)

    def set_payload(self, mass: float) -> None:
        """Changes the real load, in kg, where `[payload]` puts it. The model is not told."""
        self._call("set_payload", float(_numbers("mass", mass, (), 0.0, MOST_MASS, "kg")))

    def position(self, name: str | None = None) -> Array:
        """(3,): where the origin of an object or a link is."""
        return self.pose(name)[:3, 3]

    def pose(self, name: str | None = None) -> Array:
        """(4, 4): the frame of an object or a link."""
        pose: Array = self._call("pose", self._named(name))
        return pose

    def contacts(self) -> list[Contact]:
        """Each pair of bodies that pressed on each other in the last step."""
        contacts: list[Contact] = self._call("contacts")
        return contacts

    def camera(
        self,
        eye: ArrayLike | None = None,
        target: ArrayLike | None = None,
        *,
        link: str | None = None,
        up: ArrayLike = (0.0, 0.0, 1.0),
        width: int = 320,
        height: int = 240,
        fov: float = 60.0,
    ) -> Picture:
        """Colour and depth, seen from `eye` (3,) towards `target` (3,). By default the whole arm is seen.

        With a `link`, those and `up` are in its frame, as for a camera on the wrist. `fov` is the
        vertical field of view, in degrees.
        """
        size = _numbers("width and height", (width, height), (2,), 1, MOST_PIXELS, "pixels")
        if (size % 1).any():
            raise InputError(f"width and height are {width} and {height}; give whole numbers")
        fov = float(_numbers("fov", fov, (), 1.0, 170.0, "degrees"))
        frame = np.eye(4) if link is None else self.pose(link)
        if link is not None and (eye is None or target is None):
            raise InputError("a camera on a link needs its eye and its target, in that link's frame")
        if eye is None or target is None:
            places = np.array([self.position(name) for name in self._names])
            centre, reach = (places.min(axis=0) + places.max(axis=0)) / 2, np.ptp(places, axis=0).max() + 0.1
            target = centre if target is None else target
            eye = (
                centre + reach * np.array([0.7, -1.0, 0.6]) / np.tan(np.radians(fov) / 2) / 1.7
                if eye is None
                else eye
            )
        eye, target, up = (
            frame[:3] @ (*_numbers(name, value, (3,), -1e3, 1e3, "m"), name != "up")
            for name, value in (("eye", eye), ("target", target), ("up", up))
        )
        if np.linalg.norm(target - eye) < 1e-6 or np.linalg.norm(up) < 1e-6:
            raise InputError("the camera's eye is at its target, or up is zero; it must look somewhere")
        poses = self._call("poses")
        if (scene := self._live) is None:
            scene = self._copy = self._copy or Scene(self._arm)
            scene.show(*poses)
        return take_picture(scene.client, eye, target, up, int(width), int(height), fov)

    @property
    def client(self) -> "Client":
        """PyBullet's functions and constants, bound to this world, which PyBullet steps from now on."""
        return self._scene().client

    def body(self, name: str | None = None) -> tuple[int, int]:
        """PyBullet's numbers for the body and the link of a link, an object, an obstacle or "floor"."""
        parts, name = self._scene().parts, name or self._arm.model.tool
        refuse_unknown("link, object or obstacle", [str(name)], parts)
        return parts[name]

    def _scene(self) -> Scene:
        if not self._stepped:
            raise InputError(
                'on the real clock PyBullet is in another process; open the Bridge with clock="stepped"'
            )
        scene: Scene = self._call("scene")
        self._live = scene
        return scene

    def _named(self, name: str | None) -> str:
        refuse_unknown("link or object", [] if name is None else [str(name)], self._names)
        return self._arm.model.tool if name is None else str(name)

    def _close(self) -> None:
        if self._copy is not None:
            self._copy.close()


def _numbers(name: str, value: Any, shape: tuple[int, ...], least: float, most: float, unit: str) -> Array:
    try:
        numbers = np.array(value, dtype=float)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if numbers.shape != shape or not ((least <= numbers) & (numbers <= most)).all():
        what = f"{shape[0]} finite numbers" if shape else "a finite number"
        raise InputError(f"{name} = {value!r:.60}; give {what} from {least:g} to {most:g} {unit}")
    return numbers

"""The one door to PyBullet: a client whose noise is caught, and a description loaded without its traps."""

import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from armbridge_controllers.arrays import Array, Indices
from armbridge_urdf.clean import clean_urdf
from armbridge_urdf.description import Description
from armbridge_urdf.errors import InputError
from armbridge_urdf.frames import rpy_of
from armbridge_urdf.meshes import read_mesh

# Two threads that swapped the descriptors at once would each put back the other's.
_CAPTURING = threading.RLock()


@contextmanager
def captured_output() -> Iterator[list[str]]:
    """Catches what C code prints, which would otherwise land in the middle of JSON. Filled on exit."""
    caught: list[str] = []
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    with _CAPTURING, tempfile.TemporaryFile() as file:
        saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        try:
            for descriptor in saved:
                os.dup2(file.fileno(), descriptor)
            yield caught
        finally:
            _flush_c_streams()
            for descriptor, original in saved.items():
                os.dup2(original, descriptor)
                os.close(original)
            file.seek(0)
            caught.append(" ".join(file.read().decode(errors="replace").split()))


def _flush_c_streams() -> None:
    import ctypes

    ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)


class Client:
    """A physics server of its own. PyBullet's functions and constants are its attributes."""

    def __init__(self, *, gui: bool = False, options: str = "") -> None:
        with captured_output():
            import pybullet

            self._module = pybullet
            mode = pybullet.GUI if gui else pybullet.DIRECT
            self._id: int = pybullet.connect(mode, options=options) if options else pybullet.connect(mode)
        self.setPhysicsEngineParameter(enableFileCaching=0)
        self.setGravity(0, 0, -9.81)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._module, name)
        if callable(found) and not isinstance(found, type):
            found = partial(found, physicsClientId=self._id)
        setattr(self, name, found)
        return found

    def close(self) -> None:
        if self._id >= 0 and self.isConnected():
            with captured_output():
                self.disconnect()
        self._id = -1
        # Ids are given out again, so a late call must fail and not reach another's server.
        for name in [name for name in vars(self) if not name.startswith("_")]:
            delattr(self, name)


class Robot:
    """A description in a client. `notes` says which meshes could not be used.

    `joint_indices` are PyBullet's numbers for `description.moving`, and `link_index` those of the links.
    The root of a `free` one is PyBullet's base, whose number is -1.
    """

    def __init__(
        self,
        client: Client,
        description: Description,
        *,
        visuals: bool = False,
        collisions: bool = False,
        self_collisions: bool = False,
        free: bool = False,
    ) -> None:
        self.client, self.description = client, description
        self.notes: list[str] = []
        with tempfile.TemporaryDirectory(prefix="armbridge-") as folder:
            converter = _mesh_converter(Path(folder), self.notes)
            path = Path(folder, "robot.urdf")
            text = clean_urdf(
                description, visuals=visuals, collisions=collisions, free=free, mesh_file=converter
            )
            path.write_text(text, encoding="utf-8")
            flags = client.URDF_USE_INERTIA_FROM_FILE | client.URDF_USE_IMPLICIT_CYLINDER
            flags |= client.URDF_USE_SELF_COLLISION * self_collisions
            try:
                with captured_output() as noise:
                    self.body: int = client.loadURDF(str(path), useFixedBase=not free, flags=flags)
            except client.error as error:
                raise InputError(f"PyBullet cannot load {description.name}: {noise[0][-300:]}") from error
        count = client.getNumJoints(self.body)
        numbered = {int(client.getJointInfo(self.body, index)[1]): index for index in range(count)}
        children = [description.root, *(joint.child for joint in description.joints)]
        self.link_index = {name: numbered.get(number, -1) for number, name in enumerate(children)}
        self.joint_indices = [self.link_index[joint.child] for joint in description.moving]

    def place(self, q: Array) -> None:
        """Puts the robot at rest at `q` (n,), its mimic joints too."""
        matrix, offset = self.description.unfolding
        if np.shape(q) != matrix.shape[1:] or not np.isfinite(q).all():
            raise InputError(f"a pose of {self.description.name} is {matrix.shape[1]} finite values, not {q}")
        positions = (matrix @ q + offset)[:, None].tolist()
        self.client.resetJointStatesMultiDof(self.body, self.joint_indices, positions)

    def pose(self, link: str) -> Array:
        """(4, 4): a link's frame in the world."""
        if (index := self.link_index[link]) >= 0:
            return self._matrix(
                *self.client.getLinkState(self.body, index, computeForwardKinematics=True)[4:6]
            )
        return self._matrix(*self.client.getBasePositionAndOrientation(self.body)) @ self._from_inertial

    def move(self, pose: Array) -> None:
        """Puts the root's frame at rest at `pose` (4, 4)."""
        inertial = pose @ np.linalg.inv(self._from_inertial)
        turned = self.client.getQuaternionFromEuler(list(rpy_of(inertial)))
        self.client.resetBasePositionAndOrientation(self.body, inertial[:3, 3].tolist(), turned)

    @cached_property
    def _from_inertial(self) -> Array:
        """PyBullet places a base by its centre of mass and its principal axes."""
        return np.asarray(np.linalg.inv(self._matrix(*self.client.getDynamicsInfo(self.body, -1)[3:5])))

    def _matrix(self, position: Sequence[float], quaternion: Sequence[float]) -> Array:
        turn, (x, y, z) = self.client.getMatrixFromQuaternion(quaternion), position
        return np.array([*turn[:3], x, *turn[3:6], y, *turn[6:], z, 0.0, 0.0, 0.0, 1.0]).reshape(4, 4)


def _mesh_converter(folder: Path, notes: list[str]) -> Callable[[Path], Path | None]:
    """Rewrites meshes as plain OBJ, since PyBullet loads ASCII STL and others as nothing, silently."""
    done: dict[Path, Path | None] = {}

    def convert(path: Path) -> Path | None:
        if path not in done:
            done[path] = None
            try:
                parts = read_mesh(path)
            except InputError as error:
                notes.append(f"{error} and was left out")
            else:
                target = done[path] = folder / f"{len(done)}.obj"
                _write_obj(target, parts)
        return done[path]

    return convert


def _write_obj(path: Path, parts: list[tuple[Array, Indices]]) -> None:
    """Each part stays an object of its own, which PyBullet makes a convex piece of its own."""
    with path.open("w") as file:
        first = 1
        for number, (vertices, faces) in enumerate(parts):
            file.write(f"o part{number}\n")
            np.savetxt(file, vertices, fmt="v %.9g %.9g %.9g")
            np.savetxt(file, faces + first, fmt="f %d %d %d")
            first += len(vertices)

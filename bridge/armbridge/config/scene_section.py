"""The `[scene]` table: obstacles, and objects that may be touched. Lengths are in m, in the world's frame."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from armbridge.config.section import Section, Triple
from armbridge_urdf.description import Shape
from armbridge_urdf.frames import pose

FLOOR = "floor"
MOST_OBSTACLES = 200
MOST_OBJECTS = 50
MOST_LENGTH = 100.0

Size = Annotated[float, Field(gt=0, le=MOST_LENGTH)]
Coordinate = Annotated[float, Field(ge=-MOST_LENGTH, le=MOST_LENGTH)]


class ObstacleSection(Section):
    """One solid centred on `xyz`: a box's edges, a sphere's radius, or a cylinder's radius and length."""

    box: tuple[Size, Size, Size] | None = None
    sphere: Size | None = None
    cylinder: tuple[Size, Size] | None = None
    xyz: tuple[Coordinate, Coordinate, Coordinate] = (0.0, 0.0, 0.0)
    rpy: Triple = (0.0, 0.0, 0.0)

    @model_validator(mode="after")
    def _has_one_solid(self) -> Self:
        if [self.box, self.sphere, self.cylinder].count(None) != 2:
            raise ValueError("give exactly one of box, sphere and cylinder")
        return self

    @property
    def shape(self) -> Shape:
        origin = pose(self.xyz, self.rpy)
        if self.sphere:
            return Shape("sphere", (self.sphere,), origin)
        if self.cylinder:
            return Shape("cylinder", self.cylinder, origin)
        assert self.box
        return Shape("box", self.box, origin)


class ObjectSection(ObstacleSection):
    """A free body: a solid of even density, or a rigid `urdf`, whose own mass is kept unless one is given."""

    urdf: str | None = None
    mass: Annotated[float, Field(ge=1e-4, le=1e4)] | None = None
    friction: Annotated[float, Field(ge=0, le=10)] = 0.8

    @model_validator(mode="after")
    def _has_one_solid(self) -> Self:
        if [self.box, self.sphere, self.cylinder, self.urdf].count(None) != 3:
            raise ValueError("give exactly one of box, sphere, cylinder and urdf")
        if self.urdf is None and self.mass is None:
            raise ValueError("give its mass, in kg")
        return self


class SceneSection(Section):
    """`floor` is a height. `ignore` pairs the names of links, obstacles and "floor"."""

    clearance: Annotated[float, Field(ge=0, le=1)] = 0.01
    floor: Coordinate | None = None
    ignore: tuple[tuple[str, str], ...] = ()
    obstacles: Annotated[dict[str, ObstacleSection], Field(max_length=MOST_OBSTACLES)] = {}
    objects: Annotated[dict[str, ObjectSection], Field(max_length=MOST_OBJECTS)] = {}

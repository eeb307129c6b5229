"""How an arm's shapes and pairs are laid out for the kernels, and the rigid poses that place them."""

from typing import NamedTuple

from numba import types

from armbridge_controllers.arrays import Array, Indices
from armbridge_controllers.dynamics.kernels.algebra import add, product, subtract, times, transposed_times
from armbridge_controllers.dynamics.kernels.compiling import TABLE
from armbridge_controllers.kinematics.compiling import INDICES, cell, inline

Vector = tuple[float, float, float]
Pose = tuple[tuple[Vector, Vector, Vector], Vector]

# Columns of `solids` and `pieces`. Each row is covered by a box with the half edges HALF (3), placed by
# POSE (12), and by a ball of radius BOUND about that box's centre.
POSE, HALF, BOUND = 0, 12, 15
# A solid rides on BODY, in whose frame it is placed, and is made of the pieces from FIRST to before END.
# Their balls are also in `balls`, from its row BALLS on.
BODY, FIRST, END, BALLS = range(16, 20)
# A piece is placed in its solid's box. It is all that lies within ROUNDING of a core of some KIND, which the
# box covers. A hull's directory begins at DIRECTORY in `graph`.
KIND, ROUNDING, DIRECTORY = 16, 17, 18
COLUMNS = 20
# Spheres and capsules are rounded boxes with no volume.
BOX, CYLINDER, HULL = range(3)

# Columns of `vertices`, after x, y and z: where in `graph` the vertex's neighbours begin and end.
NEIGHBOURS, NEIGHBOURS_END = 3, 4
# A directory gives the furthest vertex for each direction whose coordinates are whole numbers up to this.
DIRECTORY_REACH = 3

# Columns of `pairs`: two solids; their place in what `sweep` gives, or -1; then their levers (n) and each
# body's side, as `Linkage` gives them.
ONE, OTHER, SWEPT, LEVERS = range(4)


class Tables(NamedTuple):
    """`bodies` is the model's table. `turning` (1, n) is as in `Linkage`. Solids that move come first.

    A row of `balls` holds x, y, z and radius, each for as many pieces as `Lanes` does. A row of `fixed`
    likewise holds POSE and HALF for the solids that do not move.
    """

    bodies: Array
    solids: Array
    pieces: Array
    balls: Array
    fixed: Array
    vertices: Array
    graph: Indices
    pairs: Array
    turning: Array


TABLES = types.NamedTuple([TABLE, TABLE, TABLE, TABLE, TABLE, TABLE, INDICES, TABLE, TABLE], Tables)

IDENTITY = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)), (0.0, 0.0, 0.0)


@inline
def vector_at(table: Array, row: int, column: int) -> Vector:
    return cell(table, row, column), cell(table, row, column + 1), cell(table, row, column + 2)


@inline
def pose_at(table: Array, row: int, column: int) -> Pose:
    x, y = vector_at(table, row, column), vector_at(table, row, column + 3)
    return (x, y, vector_at(table, row, column + 6)), vector_at(table, row, column + 9)


@inline
def moved(pose: Pose, point: Vector) -> Vector:
    """From the pose's own frame to that in which it is given."""
    return add(times(pose[0], point), pose[1])


@inline
def seen_from(pose: Pose, point: Vector) -> Vector:
    """The inverse of `moved`."""
    return transposed_times(pose[0], subtract(point, pose[1]))


@inline
def composed(outer: Pose, inner: Pose) -> Pose:
    return product(outer[0], inner[0]), moved(outer, inner[1])


@inline
def relative(base: Pose, pose: Pose) -> Pose:
    """`pose` in the frame of `base`."""
    x, y, z = base[0]
    inverse = (x[0], y[0], z[0]), (x[1], y[1], z[1]), (x[2], y[2], z[2])
    return product(inverse, pose[0]), seen_from(base, pose[1])

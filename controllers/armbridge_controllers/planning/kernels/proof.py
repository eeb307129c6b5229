"""Shows that a curve in joint space keeps the clearance along its whole length, between samples too.

Take two points, one in each body of a pair. If they are at least d0 and d1 apart at the two ends of a
step, travel at most l relative to each other, and stray at most b from the straight line as they do,
then they stay at least c apart throughout when

    sqrt(d0² - c²) + sqrt(d1² - c²) >= sqrt(l² + 8 c b + 4 b²)

A step that fails this test is halved, for the pairs that failed it. Unlike `d0 + d1 - l >= 2 c`, it lets a
body skim another in long steps. Each square root on the left is called the *room* at that end.
"""

from math import sqrt

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.kernels.access import joint_count
from armbridge_controllers.dynamics.kernels.lanes import Pointer, stack
from armbridge_controllers.kinematics.compiling import MATRIX, VECTOR, cell, inline, kernel, subroutine
from armbridge_controllers.planning.kernels.distances import (
    closest,
    place,
    place_fixed,
    sweep,
    sweep_size,
    swept_gap,
)
from armbridge_controllers.planning.kernels.tables import IDENTITY, LEVERS, TABLES, Tables

TOLERANCE = 1e-6  # m by which a distance may fall short of the clearance

_BLOCK = 256  # pairs that are proved together, which bounds the stack that is used
_DEEPEST = 32
_MOST_POSES = 1_000_000
_NEAR = 0.02  # m beyond the clearance past which a cover's distance will do


@inline
def _room(distance: float, least: float) -> float:
    return sqrt(distance * distance - least * least) if least > 0 else distance - least


@subroutine
def piece_is_clear(
    tables: Tables, clearances: Array, frames: Pointer, terms: Pointer, span: float, most_poses: int
) -> bool:
    """For `q[j] = sum(terms[k * n + j] * t**k for k in range(4))`, with t from 0 to `span`.

    A curve that would take more than `most_poses` to prove counts as blocked.
    """
    pairs, n = tables.pairs, joint_count(tables.bodies)
    q, speeds, bends, turning = stack(0.0, n), stack(0.0, n), stack(0.0, n), 0.0
    for j in range(n):
        v, a, jerk = terms[n + j], 2 * terms[2 * n + j], 6 * terms[3 * n + j]
        speeds[j] = max(abs(v), abs(v + (a + jerk * span / 2) * span)) + abs(jerk) * span * span / 8
        bends[j] = max(abs(a), abs(a + jerk * span))
        turning += speeds[j] * cell(tables.turning, 0, j)
    # Of each pair: its travel per unit of t, its straying per unit of t², and its room where the step begins.
    travel, stray, behind = stack(0.0, _BLOCK), stack(0.0, _BLOCK), stack(0.0, _BLOCK)
    # Steps that wait, each inside the one before: where it ends, its unproved pairs, and their room there.
    ends, counts = stack(0.0, _DEEPEST), stack(0, _DEEPEST)
    members, ahead = stack(np.int16(0), _DEEPEST * _BLOCK), stack(0.0, _DEEPEST * _BLOCK)
    gaps = stack(0.0, sweep_size(tables))

    for first in range(0, len(pairs), _BLOCK):
        count = min(len(pairs) - first, _BLOCK)
        for member in range(count):
            members[member] = member
        # The end is measured first, as it is the likeliest to collide. The start follows as a step of no
        # length, which hands its rooms on.
        level, begin, ends[0], counts[0], started = 0, 0.0, span, count, False
        while level >= 0:
            t, top = ends[level], level * _BLOCK
            for j in range(n):
                q[j] = terms[j] + t * (terms[n + j] + t * (terms[2 * n + j] + t * terms[3 * n + j]))
            place(tables.bodies, tables.solids, q, frames)
            sweep(tables.solids, tables.fixed, frames, gaps)
            for slot in range(top, top + counts[level]):
                pair = first + members[slot]
                least, gap = clearances[np.uint64(pair)] - TOLERANCE, swept_gap(tables, frames, gaps, pair)
                if gap < least + _NEAR:
                    gap = closest(tables, frames, pair, least + _NEAR, False)[0]
                    if not gap >= least:
                        return False
                ahead[slot] = _room(gap, least)
            if not started and not level:
                for member in range(count):
                    fast = bent = 0.0
                    for j in range(n):
                        fast += cell(pairs, first + member, LEVERS + j) * speeds[j]
                        bent += cell(pairs, first + member, LEVERS + j) * bends[j]
                    travel[member], stray[member] = fast, bent / 8 + fast * turning / 4
                    members[_BLOCK + member], behind[member] = member, 0.0
                level, ends[1], counts[1], started = 1, 0.0, count, True
                continue
            while level >= 0:
                step, top, unproved = ends[level] - begin, level * _BLOCK, 0
                for slot in range(top, top + counts[level]):
                    member, room = members[slot], ahead[slot]
                    least = max(clearances[np.uint64(first + member)], 0.0)
                    length, off = travel[member] * step, stray[member] * step * step
                    needed = length * length + (4 * off * (2 * least + off) if least > TOLERANCE else 0.0)
                    if (behind[member] + room) ** 2 >= needed:
                        behind[member] = room
                    else:
                        members[top + unproved], ahead[top + unproved] = member, room
                        unproved += 1
                counts[level] = unproved
                if unproved:
                    most_poses -= 1
                    if level + 1 == _DEEPEST or most_poses < 0:
                        return False
                    for slot in range(top, top + unproved):
                        members[slot + _BLOCK] = members[slot]
                    level += 1
                    ends[level], counts[level] = begin + step / 2, unproved
                    break
                begin = ends[level]
                level -= 1
    return True


@kernel(TABLES, VECTOR, MATRIX, VECTOR)
def curve_is_clear(tables: Tables, clearances: Array, pieces: Array, spans: Array) -> bool:
    """Each row of `pieces` holds the terms of one, which lasts for its span."""
    frames = stack(IDENTITY, len(tables.solids) + len(tables.bodies))
    terms = stack(0.0, pieces.shape[1])
    place_fixed(tables.solids, frames)
    for piece in range(len(pieces)):
        for k in range(pieces.shape[1]):
            terms[k] = cell(pieces, piece, k)
        if not piece_is_clear(tables, clearances, frames, terms, spans[piece], _MOST_POSES):
            return False
    return True

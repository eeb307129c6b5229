"""The collision grid, and A* on it."""

from itertools import product

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from armbridge.runtime.planning.workspace import Workspace
from armbridge_controllers.planning.astar import quickest_cells
from armbridge_controllers.planning.grid import Grid
from tests.controllers.planning.arms import planar_arm, post
from tests.controllers.planning.judges import CLEARANCE, tower_gap


def test_a_free_cell_is_free_all_over_and_few_free_cells_are_lost(elevator):
    grid = elevator.grid()
    cells = np.argwhere(np.ones_like(grid.free))
    spots = product((0, 0.5, 1), repeat=2)
    gaps = np.min([tower_gap(grid.corner + (cells + spot) * grid.cell) for spot in spots], axis=0)
    assert gaps[grid.free.ravel()].min() >= CLEARANCE
    assert gaps[~grid.free.ravel()].max() < CLEARANCE + 0.006


@pytest.mark.parametrize("shape", [(40,), (14, 17), (6, 7, 5)])
def test_the_search_finds_the_quickest_route_as_dijkstra_does(shape):
    rng, n = np.random.default_rng(4), len(shape)
    for _ in range(10):
        grid = Grid(np.zeros(n), rng.uniform(0.5, 2, n), rng.random(shape) > [0.03, 0.45, 0.7][n - 1])
        cells, velocity = np.argwhere(grid.free), rng.uniform(0.2, 5, n)
        steps = np.abs(cells[:, None] - cells)
        seconds = steps * grid.cell / velocity
        costs = (seconds.max(axis=2) + 0.05 * np.linalg.norm(seconds, axis=2)) * (steps.max(axis=2) == 1)
        least = dijkstra(coo_array(costs), indices=0)[-1]
        route = quickest_cells(grid, cells[0], cells[-1], velocity)
        assert (route is None) == np.isinf(least)
        if route is not None:
            nodes = [cells.tolist().index(cell) for cell in route.tolist()]
            assert costs[nodes[:-1], nodes[1:]].all()
            assert costs[nodes[:-1], nodes[1:]].sum() == pytest.approx(least)


def test_a_free_cell_of_three_joints_is_free_all_over(tmp_path):
    workspace = Workspace(planar_arm(tmp_path, ["revolute"] * 3, scene=post(0.5)))
    q = np.random.default_rng(9).uniform(-2.8, 2.8, (100_000, 3))
    by_cell, by_pose = (
        workspace.grid().free[tuple(workspace.grid().index_of(q).T)],
        workspace.space.is_free(q),
    )
    assert by_pose[by_cell].all() and by_cell.sum() > 0.85 * by_pose.sum()

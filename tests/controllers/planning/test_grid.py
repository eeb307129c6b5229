"""The collision grid, its cache, and A* on it."""

from itertools import product

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from armbridge.runtime.planning.workspace import Workspace
from armbridge_controllers.planning.astar import quickest_cells
from armbridge_controllers.planning.grid import Grid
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


def built(arm):
    """The grid, and whether it had to be made."""
    calls = []
    with Workspace(arm, lambda done, total: calls.append(done / total)) as workspace:
        grid = workspace.grid()
    assert calls == sorted(calls) and calls[-1:] in ([], [1])
    return grid.free, bool(calls)


def test_the_cache_goes_by_geometry(elevator, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    free, made = built(elevator.arm)
    again, made_again = built(elevator.arm.changed(joints={"lift": {"velocity": 0.5}}))
    assert made and not made_again and np.array_equal(free, again)
    ball = {"sphere": 0.05, "xyz": [0.45, 0, 0.6]}
    for scene in (
        {"clearance": 0.03},
        {"floor": 0.0},
        {"obstacles": {"ball": ball}},
        {"obstacles": {"ball": ball | {"sphere": 0.06}}},
    ):
        changed, made = built(elevator.arm.changed(scene=scene))
        assert made and changed.sum() < free.sum()


def test_a_damaged_or_unwritable_cache_only_costs_time(elevator, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    free, _ = built(elevator.arm)
    (path,) = tmp_path.rglob("*.grid")
    whole = path.read_bytes()
    for damaged in (b"", whole[:-1], whole[:99] + bytes([whole[99] ^ 1]) + whole[100:]):
        path.write_bytes(damaged)
        again, made = built(elevator.arm)
        assert made and np.array_equal(free, again) and path.read_bytes() == whole
    monkeypatch.setenv("XDG_CACHE_HOME", str(path))
    assert np.array_equal(built(elevator.arm)[0], free)

import pytest

from armbridge.sim.plant import Plant


@pytest.fixture(params=["own", "pybullet"])
def stepper(request, monkeypatch):
    """Runs a test with each stepper. PyBullet takes every plant over, as when asked for its client."""
    if request.param == "pybullet":
        build = Plant.__init__

        def build_and_hand_over(plant, *arguments, **options):
            build(plant, *arguments, **options)
            plant.hand_to_bullet()

        monkeypatch.setattr(Plant, "__init__", build_and_hand_over)
    return request.param

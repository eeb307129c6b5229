import runpy

import numpy as np
import pytest

from armbridge import PID, ComputedTorque, GravityCompensation, Impedance, Position
from armbridge.bridge import Bridge, arm_of
from armbridge.config.document import ArmDocument
from armbridge.logs.read import own_log, read_log
from armbridge.logs.ticks import Event, Phase, Ticks
from armbridge.runtime.controllers import make_controller
from tests.bridge.logs.records import random_ticks, write_log
from tests.commands import cli

OWN = """
from pathlib import Path
Path(__file__).with_name("imported").touch()

class Leaky:
    def __init__(self, model, gain=1.0):
        self.model, self.gain = model, gain

    def reset(self, state):
        self.memory = 0.0 * state.q

    def update(self, state, target):
        self.memory = 0.9 * self.memory + 0.01 * state.effort
        return self.model.gravity_torques(state.q) - self.gain * 0.01 * (self.memory + state.qd)
"""

LEARNER = """
class Learner:
    def __init__(self, model, step=0.001):
        self.model, self.step, self.bias = model, step, 0.0

    def reset(self, state):
        pass

    def update(self, state, target):
        self.bias += self.step
        return self.model.gravity_torques(state.q) + self.bias
"""


@pytest.fixture(scope="module")
def every_law(tmp_path_factory, arm):
    path = tmp_path_factory.mktemp("replay") / "run.mcap"
    with Bridge(arm, log=path, clock="stepped") as bridge:
        for law in (ComputedTorque, Position, GravityCompensation):
            bridge.run(law(bridge.model), seconds=0.1, to="reach")
        bridge.switch("emulated")
        bridge.run(PID(bridge.model, ki=3.0), seconds=0.1, to="reach")
        bridge.run(Impedance(bridge.model), seconds=0.2, motion="kick")
    return path


def test_an_unchanged_run_verifies_bit_for_bit(every_law):
    result = cli("replay", every_law, "--verify", "--json")
    assert (result.status, result.json["identical"], result.json["ticks"]) == (0, True, 300)
    assert len(set(result.json["controllers"])) == 5


def test_one_altered_gain_fails_at_its_first_tick_and_joint(every_law):
    log = read_log(every_law)
    began = next(event.t for event in log.events if event.details.get("controller") == "position")
    first = np.flatnonzero((log.timing.t > began) & (log.timing.phase == Phase.RUN))[0]
    result = cli("replay", every_law, "--verify", "--set", "elbow.kp=31")
    assert result.status == 1
    assert f"at tick {first} " in result.out
    assert "on elbow: kp is 31" in result.out


def test_a_gain_or_a_mass_edited_in_the_arm_file_shows(tmp_path, every_law, arm):
    def departure(*keys, value):
        document = ArmDocument.of(arm)
        document.set(*keys, value=value)
        (path := tmp_path / "arm.toml").write_text(document.text(tmp_path))
        return cli("replay", every_law, "--verify", "--arm", path, "--json").json["departure"]

    assert departure("payload", "mass", value=0.3) is None
    assert departure("payload", "mass", value=0.31)["field"] == "torque"
    assert departure("joints", "wrist", "kp", value=2.0)["joint"] == "wrist"


def test_a_small_change_passes_only_within_the_tolerance(every_law):
    changed = "replay", every_law, "--verify", "--set", "ki=3.000001"
    assert cli(*changed, "--tolerance", 0).status == 1
    assert "within 0.001" in cli(*changed, "--tolerance", 1e-3).out


def test_a_users_controller_runs_only_when_named(tmp_path, arm):
    (file := tmp_path / "mine.py").write_text(OWN)
    path, name = tmp_path / "run.mcap", f"{file}:Leaky"
    with Bridge(arm, log=path) as bridge:
        bridge.run(make_controller(name, arm_of(bridge)), seconds=0.1)
    assert "--controller file.py:Class" in cli("replay", path, "--verify").err
    assert "bit for bit" in cli("replay", path, "--verify", "--controller", name).out
    assert cli("replay", path, "--verify", "--controller", name, "--set", "gain=2").status == 1
    assert cli("replay", path, "--verify", "--controller", "gravity").status == 1


def test_an_object_that_a_script_used_twice_is_made_once(tmp_path, arm):
    (file := tmp_path / "mine.py").write_text(LEARNER)
    learner, path = runpy.run_path(file)["Learner"], tmp_path / "run.mcap"
    with Bridge(arm, log=path) as bridge:
        first, second = learner(bridge.model, 0.002), learner(bridge.model, 0.002)
        for controller in (first, second, first):
            bridge.run(controller, seconds=0.02)
    verifying = "replay", path, "--verify", "--controller", f"{file}:Learner"
    unset, given = cli(*verifying), cli(*verifying, "--set", "step=0.002")
    assert (unset.status, unset.err.count("the log has none of its settings")) == (1, 1)
    assert (given.status, given.err) == (0, "")


def test_every_command_counts_time_from_the_first_sample(tmp_path, every_law, arm):
    items = list(own_log(every_law).stream())
    for item in items:
        if isinstance(item, Ticks):
            item["age"][:] -= 0.1
    last = Event(9.0, "gap", {"ticks": 3})
    path = write_log(tmp_path / "late.mcap", arm, *items, last)
    played = cli("replay", path, "--no-view", "--json").json
    [note] = cli("replay", path, "--verify", "--json").json["notes"]
    assert note.startswith(played["notes"][0])
    trimmed = cli("replay", path, "--no-view", "--from", 0.2, "--json").json
    assert trimmed["events"][-1]["t"] == pytest.approx(played["events"][-1]["t"], abs=0.003)


def test_a_log_that_names_a_file_does_not_get_it_run(tmp_path, arm):
    (file := tmp_path / "mine.py").write_text(OWN)
    run = Event(0.0, "run", {"controller": f"{file}:Leaky", "settings": {}, "state": {}})
    path = write_log(tmp_path / "run.mcap", arm, run, random_ticks(5))
    assert cli("replay", path, "--verify").status == 2
    assert not (tmp_path / "imported").exists()


def test_ticks_after_a_gap_are_not_judged(tmp_path, every_law, arm):
    items = list(own_log(every_law).stream())
    place = next(index for index, item in enumerate(items) if isinstance(item, Event) and item.kind == "run")
    items[place + 1] = Event(0.0, "gap", {"ticks": len(items[place + 1])})
    result = cli("replay", write_log(tmp_path / "gap.mcap", arm, *items), "--verify", "--json")
    assert (result.status, result.json["ticks"]) == (0, 250)
    assert "not verified" in result.json["notes"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--verify", "--set", "kpp=1"), "did you mean 'kp'"),
        (("--verify", "--set", "elbo.kp=1"), "did you mean 'elbow'"),
        (("--verify", "--set", "kp=stiff"), "stiff"),
        (("--verify", "--set", "kp=1,2"), "kp"),
        (("--verify", "--backend", "sim"), "cannot be used with --verify"),
        (("--controller", "pid"), "needs --verify or --backend"),
        (("--port", "loop"), "needs --backend"),
        (("--backend", "hardware"), "give --port"),
        (("--speed", "0"), "above 0"),
    ],
)
def test_options_that_make_no_sense_are_refused(every_law, options, message):
    result = cli("replay", every_law, *options)
    assert result.status == 2
    assert message in result.err

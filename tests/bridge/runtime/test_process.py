"""The supervisor in its own process, judged by the true state of an emulator in a third."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from itertools import cycle

import numpy as np
import pytest

from armbridge import PID, ArmbridgeError, Bridge, Command, Fault, Impedance, InputError, Target, load_model
from armbridge.hardware.registry import DRIVERS
from armbridge.logs.read import read_log
from armbridge.logs.ticks import Phase
from armbridge.workflows.replay.verify import verify
from benchmarks import host_faults
from benchmarks.host_faults import Program, after_death, emulated, moved_during, wait_for
from benchmarks.servo_arms import servo_arm
from tests.arms import Kept, Returns
from tests.commands import cli

pytestmark = [pytest.mark.realtime, pytest.mark.skipif(os.name != "posix", reason="uses pseudo-terminals")]


def slow(driver, **keys):
    """At a rate that a busy machine can keep."""
    return servo_arm(driver).changed(rate=100, **keys)


@pytest.mark.parametrize(("driver", "death"), list(zip(DRIVERS, cycle(host_faults.DEATHS))))
def test_a_raised_arm_is_held_while_the_program_cannot_run_and_parked_when_it_dies(tmp_path, driver, death):
    arm = slow(driver)
    with emulated(arm, tmp_path) as served, closing(Program(served)) as program:
        assert moved_during(served, program, "2 s of held GIL") < 0.05
        outcome, speed = after_death(arm, served, program, death)
    assert outcome == host_faults.PARKED
    assert speed < 1


def test_a_damiao_arm_outlasts_a_collection_in_reset_and_is_left_holding_after_kill_9_and_then_released(
    tmp_path,
):
    arm = slow("damiao", stop={"policy": "hold", "pose": "home"})
    with emulated(arm, tmp_path) as served, closing(Program(served)) as program:
        since = served.now()
        program.do("Mine.reset = lambda self, state: (hold_the_gil(1.5), Impedance.reset(self, state))")
        program.do("bridge.run(Mine(bridge.model), 0.1)")
        program.do(
            "os.fork() or (os.closerange(0, 3), time.sleep(3), os._exit(0))"
        )  # it keeps the socket open
        program.process.kill()
        program.finish()
        time.sleep(0.5)
        assert np.abs(served.column("q", since) - arm.pose("raised")).max() < 0.05
        log = read_log(program.log)
        assert [event.details.get("cause") for event in log.events if event.kind == "fault"] == ["client"]
        assert (log.recording.notes, log.events[-1].details["outcome"]) == ((), "left holding its pose")

        assert (
            cli("release", served.file, "--port", served.port, "--json").json["stop"] == "parked and released"
        )
        last = served.states[served.now()]
        assert last["resting"] and not any(last["powered"])
        assert "not powered" in cli("release", served.file, "--port", served.port).out


def test_a_supervisor_that_dies_is_reported_at_once_and_by_every_later_call(caplog):
    bridge = Bridge("bench4", clock="real", rate=100)
    bridge.run(Impedance(bridge.model), 0.05)
    os.kill(bridge._connection.supervisor._child.pid, signal.SIGKILL)
    wait_for(lambda: "the supervisor process has ended" in caplog.text)
    for call in (lambda: bridge.run(Impedance(bridge.model), 1), bridge.close):
        with pytest.raises(Fault, match="supervisor process has ended"):
            call()


def test_a_supervisor_that_is_told_to_end_parks_first(tmp_path):
    with emulated(slow("native"), tmp_path) as served, closing(Program(served)) as program:
        os.kill(int(program.do("print(bridge._connection.supervisor._child.pid)")), signal.SIGTERM)
        wait_for(lambda: served.states[-1]["resting"] and not any(served.states[-1]["powered"]))
        assert "the supervisor process has ended" in program.finish()


def test_a_second_ctrl_c_holds_servos_that_need_the_host_and_a_third_parks_them(tmp_path):
    arm = slow("dynamixel")
    with emulated(arm, tmp_path) as served, closing(Program(served)) as program:
        program.begin("bridge.run(Mine(bridge.model), 600)")
        time.sleep(0.3)
        os.killpg(program.process.pid, signal.SIGINT)
        wait_for(lambda: served.states[-1]["q"][2] > 1.7)
        os.killpg(program.process.pid, signal.SIGINT)
        assert any(
            "cannot hold without the host" in line for line in iter(program.process.stderr.readline, "")
        )
        since = served.now()
        time.sleep(1)
        assert np.ptp(served.column("q", since), axis=0).max() < 0.05
        assert not served.states[-1]["resting"]
        os.killpg(program.process.pid, signal.SIGINT)
        assert "KeyboardInterrupt" in program.finish()
        assert served.states[served.now()]["resting"]


COUNTING = """
import time
from armbridge import PID

class Counting(PID):
    calls = 0

    def update(self, state, target):
        self.calls += 1
        if self.calls == 30:
            time.sleep(0.4)
        return super().update(state, target)
"""


def test_a_late_controller_means_hold_and_the_run_goes_on_and_can_be_verified(tmp_path):
    (tmp_path / "mine.py").write_text(COUNTING)
    exec(COUNTING, names := {})
    with Bridge("bench4", clock="real", rate=100, log=tmp_path / "run.mcap") as bridge:
        kept, controller = Kept(bridge), names["Counting"](bridge.model)
        state = bridge.run(controller, to="0.8,-0.5,2,1")
    late = kept.ticks(Phase.LATE)
    assert np.abs(late["qd"][0, 0]) > 0.2
    assert np.abs(late["qd"][:, 0]).min() < 0.05
    assert state.q[0] == pytest.approx(0.8, abs=0.02)
    assert controller.calls == len(kept.run) + len(kept.details("late"))
    verdict = verify(tmp_path / "run.mcap", controller=f"{tmp_path / 'mine.py'}:Counting")
    assert (verdict.identical, verdict.ticks) == (True, len(kept.run))


def test_the_users_motion_controller_and_until_stay_in_the_users_process():
    class Nod:
        duration = 5.0

        def sample(self, t):
            times.append(t)
            return Target.at_rest(home + 0.1 * np.sin(t))

    def update(state, target):
        seen.append(bridge.state.t == state.t)
        return Command(bridge.model.gravity_torques(state.q), kp=50.0, kd=3.0)

    with Bridge("bench4", clock="real", rate=100) as bridge:
        home, times, seen, kept = bridge.pose("home"), [], [], Kept(bridge)
        bridge.run(Returns(update), motion=Nod(), until=lambda: len(seen) == 20)
        assert seen == [True] * 20
        state = bridge.run(PID(load_model("bench4")), 0.5, motion=Nod())
        assert state.q == pytest.approx(home + 0.1 * np.sin(times[-1]), abs=0.01)
        assert (
            0.1
            < bridge.run(Impedance(bridge.model), to="side", until=lambda: bridge.state.q[0] > 0.1).q[0]
            < 0.3
        )
        with pytest.raises(ZeroDivisionError) as raised:
            bridge.run(Returns(lambda state, target: 1 / 0), 1)
        assert raised.value.__notes__ == ["The arm was left holding its pose."]
        for _ in range(2):  # it latches
            with pytest.raises(Fault, match="returned None") as raised:
                bridge.run(Returns(lambda state, target: None), 1)
            assert len(raised.value.ticks) > 20
    assert [each["cause"] for each in kept.details("fault")] == ["exception", "command"]


def test_one_log_goes_from_the_users_process_to_the_supervisors_and_back(tmp_path, caplog):
    caplog.set_level(logging.WARNING)
    with Bridge("bench4", rate=100, log=tmp_path / "run.mcap") as bridge:
        for backend in ("emulated", "sim"):
            bridge.run(Impedance(bridge.model), 0.2)
            bridge.switch(backend)
            with pytest.raises(InputError, match="another run is writing"):
                Bridge("bench4", log=tmp_path / "run.mcap", overwrite=True)
        bridge.run(Impedance(bridge.model), 0.2)
    log = read_log(tmp_path / "run.mcap")
    assert [event.details["name"] for event in log.events if event.kind == "backend"] == [
        "sim",
        "emulated",
        "sim",
    ]
    assert "the sign of shoulder" in caplog.text
    assert verify(tmp_path / "run.mcap").identical


def test_a_switch_that_fails_leaves_the_log_to_go_on(tmp_path):
    with Bridge("bench4", log=tmp_path / "run.mcap") as bridge:
        bridge.run(Impedance(bridge.model), 0.2)
        with pytest.raises(ArmbridgeError, match="no-port"):
            bridge.switch("hardware", port=str(tmp_path / "no-port"))
        bridge.switch("sim")
        bridge.run(Impedance(bridge.model), 0.2)
    recording = read_log(tmp_path / "run.mcap").recording
    assert (len(recording.t), recording.notes) == (200, ())


def test_closing_from_another_thread_or_from_until_ends_the_run():
    bridge, running = Bridge("bench4", clock="real", rate=100), threading.Event()
    worker = threading.Thread(
        target=bridge.run, args=[Impedance(bridge.model)], kwargs={"until": running.set}
    )
    worker.start()
    running.wait()
    bridge.close()
    worker.join()
    with Bridge("bench4", clock="real", rate=100) as bridge:
        bridge.run(Impedance(bridge.model), until=bridge.close)
        with pytest.raises(InputError, match="is closed"):
            bridge.run(Impedance(bridge.model), 1)


SIDE_BY_SIDE = """
import gc, os, signal, sys, threading
from armbridge import Bridge, Impedance

def process_wide():
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    return handlers, sys.getswitchinterval(), gc.get_freeze_count(), os.fstat(1).st_ino, os.fstat(2).st_ino

def work():
    for _ in range(5):
        with Bridge("bench4") as bridge:
            bridge.run(Impedance(bridge.model), 0.01)

before = process_wide()
first, second = Bridge("bench4", clock="real", rate=100), Bridge("bench4", "emulated", rate=100)
second.run(Impedance(second.model), 0.1)
assert process_wide() == before
threads = [threading.Thread(target=work) for _ in range(3)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
first.close()
second.run(Impedance(second.model), 0.1)
second.close()
assert process_wide() == before and threading.active_count() == 1
Bridge("bench4", clock="real", rate=100, log=sys.argv[1]).watch(0.1)
print("heard")
"""


def test_bridges_in_any_threads_and_any_order_change_nothing_process_wide_and_close_at_exit(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", SIDE_BY_SIDE, tmp_path / "a.mcap"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "heard\n"), done.stderr
    assert "Traceback" not in done.stderr
    assert not read_log(tmp_path / "a.mcap").recording.notes

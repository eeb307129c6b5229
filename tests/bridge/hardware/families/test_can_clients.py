"""Other people's libraries command the emulated CAN motors, and read their position, speed and torque.

The shafts stand where the test puts them, so that each value is known exactly.
"""

import time
from contextlib import closing

import can
import pytest

from armbridge.hardware.registry import family
from armbridge.logs.ticks import LIMIT
from armbridge.sim.emulation.emulator import Emulator
from tests.bridge.hardware.families.bench import setup_for
from tests.bridge.sim.emulation.serving import serving

pytestmark = pytest.mark.realtime

POSITION, SPEED, TORQUE = 1.25, -3.5, 2.25
COMMAND = {"position": 0.5, "velocity": -2.0, "kp": 30.0, "kd": 1.5, "torque": -2.5}


def emulator_of(driver, model):
    emulator = Emulator(family(driver), setup_for(driver, [model]))
    emulator.rig.position[:], emulator.rig.velocity[:], emulator.rig.torque[:] = POSITION, SPEED, TORQUE
    return emulator


def assert_obeyed(emulator, step):
    """`step` is the coarsest of the fields' steps, but for kp's."""
    position, velocity, kp, kd, torque = COMMAND.values()
    assert emulator.rig.drives[LIMIT] > 0
    assert emulator.rig.drives[[0, 1, 3, 4], 0] == pytest.approx([position, velocity, kd, torque], abs=step)
    assert emulator.rig.drives[2] == pytest.approx(kp, abs=0.13)


def eventually(is_so):
    deadline = time.monotonic() + 20
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("model", ["4310", "4340", "8009"])
def test_damiao_motor_through_slcan(monkeypatch, model):
    sdk = pytest.importorskip("damiao_motor")
    monkeypatch.setenv("CAN_CONFIG", '{"sleep_after_open": 0}')
    emulator = emulator_of("damiao", f"DM{model}")
    with serving(emulator) as port:
        controller = sdk.DaMiaoController(port, "slcan")
        motor = controller.add_motor(1, 0x11, model)
        assert [motor.get_register(register, timeout=10) for register in (7, 8, 21)] == [0x11, 1, 12.5]
        motor.enable()
        eventually(lambda: motor.get_states().get("status_code") == 1)
        motor.send_cmd_mit(*COMMAND.values())
        eventually(lambda: emulator.rig.drives[2, 0])
        assert_obeyed(emulator, 0.03)
        state = motor.get_states()
        controller.shutdown()
    assert [state["pos"], state["vel"], state["torq"]] == pytest.approx([POSITION, SPEED, TORQUE], abs=0.03)


def test_pydamiao_through_the_makers_dongle():
    sdk = pytest.importorskip("pydamiao")
    emulator = emulator_of("damiao", "DM4310")
    with serving(emulator) as port, closing(sdk.SerialBus(port, timeout=0.02)) as bus:
        motor = sdk.Motor(bus, sdk.MotorType.DM4310, 1, 0x11, auto_disable=False)
        assert motor.set_mode(sdk.ControlMode.MIT, timeout=10)
        motor.enable()
        position, velocity, kp, kd, torque = COMMAND.values()
        assert motor.set_mit(position, velocity, kp, kd, torque)
        eventually(lambda: emulator.rig.drives[2, 0] and motor.pos)
    assert_obeyed(emulator, 0.015)
    assert [motor.pos, motor.vel, motor.torque] == pytest.approx([POSITION, SPEED, TORQUE], abs=0.015)


@pytest.mark.parametrize("model", ["02", "04"])
def test_robstrides_own_library(model):
    """For the other models, its table of ranges contradicts the maker's manuals."""
    sdk = pytest.importorskip("robstride_dynamics")
    emulator = emulator_of("robstride", f"RS{model}")
    with serving(emulator) as port:
        bus = sdk.RobstrideBus("unused", {"joint": sdk.Motor(1, f"rs-{model}")})
        link = bus.channel_handler = can.Bus(port, "slcan", bitrate=1_000_000, sleep_after_open=0)
        link.recv = lambda timeout, recv=link.recv: recv(10)  # it waits 0.1 s, which a busy machine can miss
        assert bus.ping_by_id(1)[0] == 1
        read = [
            bus.read("joint", getattr(sdk.ParameterType, f"MECHANICAL_{x}")) for x in ("POSITION", "VELOCITY")
        ]
        bus.write("joint", sdk.ParameterType.CAN_TIMEOUT, 400_000)
        assert bus.read("joint", sdk.ParameterType.CAN_TIMEOUT) == 400_000
        bus.enable("joint")
        bus.write_operation_frame("joint", **COMMAND)
        state = bus.read_operation_frame("joint")
        assert_obeyed(emulator, 0.008)
        bus.disconnect()
    assert not emulator.rig.drives[LIMIT].any()
    assert [*read, *state] == pytest.approx([POSITION, SPEED, POSITION, SPEED, TORQUE, 30.0], abs=0.005)

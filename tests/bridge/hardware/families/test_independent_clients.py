"""Other people's client libraries find, read and move the emulated servos, over a pseudo-terminal."""

import time
from math import tau

import pytest

from armbridge.config.load import load_arm
from tests.bridge.hardware.families.bench import Bench
from tests.bridge.hardware.families.emulate_command import emulate
from tests.bridge.sim.emulation.serving import serving
from tests.commands import cli

pytestmark = pytest.mark.realtime

GOAL_COUNTS = 2048 + 326
GOAL = 326 * tau / 4096


def arm_file(folder, driver, motor):
    """bench4 stands upright at home, where its base and wrist can move under any servo."""
    path = folder / "arm.toml"
    result = cli("init", load_arm("bench4").urdf_path, "--driver", driver, "--motor", motor, "--out", path)
    assert result.status == 0, result.err
    return path


def patient(module, monkeypatch):
    """The serial libraries wait 34 ms for a reply, which a loaded machine can miss, and never catch up."""
    sdk = pytest.importorskip(module)
    monkeypatch.setattr(f"{module}.port_handler.LATENCY_TIMER", 500)
    return sdk


def eventually(attempt, is_right):
    deadline = time.monotonic() + 20
    while not is_right(result := attempt()):
        assert time.monotonic() < deadline, result
        time.sleep(0.05)
    return result


def test_dynamixel_sdk_finds_reads_and_moves_the_servos(tmp_path, monkeypatch):
    sdk = patient("dynamixel_sdk", monkeypatch)
    with emulate(arm_file(tmp_path, "dynamixel", "XM430-W350")) as served:
        port, packets = sdk.PortHandler(served.port), sdk.PacketHandler(2.0)
        assert port.openPort()
        everyone = {servo: [1020, 47] for servo in (1, 2, 3, 4)}
        eventually(lambda: packets.broadcastPing(port), (everyone, sdk.COMM_SUCCESS).__eq__)
        for servo in everyone:
            assert packets.write1ByteTxRx(port, servo, 64, 1) == (0, 0)
        goals, positions = sdk.GroupSyncWrite(port, packets, 116, 4), sdk.GroupSyncRead(port, packets, 132, 4)
        goals.addParam(1, list(GOAL_COUNTS.to_bytes(4, "little")))
        assert goals.txPacket() == sdk.COMM_SUCCESS
        for servo in everyone:
            positions.addParam(servo)
        for read in positions.txRxPacket, positions.fastSyncRead:
            eventually(
                lambda read=read: [read(), *(positions.getData(servo, 132, 4) for servo in everyone)],
                lambda got: got[0] == 0 and got[1:] == pytest.approx([GOAL_COUNTS, 2048, 2048, 2048], abs=8),
            )
        port.closePort()
    assert served.state["q"] == pytest.approx([GOAL, 0, 0, 0], abs=0.03)


@pytest.mark.parametrize(
    ("model", "milliamps", "nm_per_amp"), [("XM430-W350", 2.69, 4.1 / 2.3), ("MX-106", 3.36, 8.4 / 5.2)]
)
def test_dynamixel_sdk_sees_speed_and_current_in_the_manuals_units(monkeypatch, model, milliamps, nm_per_amp):
    sdk, bench = patient("dynamixel_sdk", monkeypatch), Bench("dynamixel", [model])
    bench.rig.velocity[:], bench.rig.torque[:] = -3.0, -2.0
    with serving(bench.emulator) as name:
        port, packets = sdk.PortHandler(name), sdk.PacketHandler(2.0)
        assert port.openPort()
        assert packets.write1ByteTxRx(port, 1, 11, 0) == packets.write1ByteTxRx(port, 1, 64, 1) == (0, 0)
        assert packets.write2ByteTxRx(port, 1, 102, 200) == (0, 0)
        current, speed = packets.read2ByteTxRx(port, 1, 126)[0], packets.read4ByteTxRx(port, 1, 128)[0]
        port.closePort()
    assert (speed - 2**32) * 0.229 * tau / 60 == pytest.approx(-3.0, rel=0.005)
    assert (current - 2**16) * milliamps / 1000 * nm_per_amp == pytest.approx(-2.0, rel=0.005)
    assert bench.rig.given == pytest.approx(200 * milliamps / 1000 * nm_per_amp)


def test_feetech_servo_sdk_sees_speed_and_current_in_the_manuals_units(monkeypatch):
    sdk, bench = patient("scservo_sdk", monkeypatch), Bench("feetech", ["STS3215"])
    bench.rig.velocity[:], bench.rig.torque[:] = -3.0, 1.86 / 2
    with serving(bench.emulator) as name:
        port, packets = sdk.PortHandler(name), sdk.PacketHandler(0)
        assert port.openPort()
        speed, current = (packets.read2ByteTxRx(port, 1, address)[0] for address in (58, 69))
        port.closePort()
    assert sdk.SCS_TOHOST(speed, 15) * 0.0146 * tau / 60 == pytest.approx(-3.0, rel=0.015)
    assert current * 0.0065 == pytest.approx(2.5 / 2, rel=0.005)  # it draws 2.5 A at its stall torque


def test_feetech_servo_sdk_finds_reads_and_moves_the_servos(tmp_path, monkeypatch):
    sdk = patient("scservo_sdk", monkeypatch)
    with emulate(arm_file(tmp_path, "feetech", "STS3215")) as served:
        port, packets = sdk.PortHandler(served.port), sdk.PacketHandler(0)
        assert port.openPort()
        positions = sdk.GroupSyncRead(port, packets, 56, 2)
        for servo in 1, 2, 3, 4:
            assert packets.ping(port, servo) == (777, 0, 0)
            assert packets.write1ByteTxRx(port, servo, 40, 1) == (0, 0)
            positions.addParam(servo)
        assert packets.ping(port, 5)[1] != sdk.COMM_SUCCESS
        assert packets.write2ByteTxRx(port, 1, 42, GOAL_COUNTS) == (0, 0)
        eventually(
            lambda: [positions.txRxPacket(), *(positions.getData(servo, 56, 2) for servo in (1, 2, 3, 4))],
            lambda got: got[0] == 0 and got[1:] == pytest.approx([GOAL_COUNTS, 2048, 2048, 2048], abs=8),
        )
        port.closePort()
    assert served.state["q"] == pytest.approx([GOAL, 0, 0, 0], abs=0.03)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_damiao_motor_finds_reads_and_moves_the_motors(tmp_path, monkeypatch):
    sdk = pytest.importorskip("damiao_motor")
    monkeypatch.setenv("CAN_CONFIG", '{"sleep_after_open": 0}')
    with emulate(arm_file(tmp_path, "damiao", "DM4310")) as served:
        controller = sdk.DaMiaoController(served.port, "slcan")
        motors = [controller.add_motor(each, each + 0x10, "4310") for each in (1, 2, 3, 4)]
        assert [motor.get_register(8, timeout=10) for motor in motors] == [1, 2, 3, 4]
        assert motors[0].get_register(23, timeout=10) == 10.0

        def command_and_read():
            for motor, goal in zip(motors, (GOAL, 0, 0, 0), strict=True):
                motor.enable()
                motor.send_cmd_mit(goal, 0.0, 20.0, 1.0, 0.0)
            return [motor.get_states().get("pos") for motor in motors]

        for _ in range(3):
            eventually(command_and_read, lambda got: got == pytest.approx([GOAL, 0, 0, 0], abs=0.01))
            time.sleep(0.05)
        controller.shutdown()
    assert served.state["q"][0] == pytest.approx(GOAL, abs=0.05)

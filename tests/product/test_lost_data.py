"""Nothing of the user's is destroyed, and what is lost is said."""

import os
import subprocess
import sys

import pytest

from armbridge import Bridge, Impedance, InputError
from armbridge.logs.read import read_log
from tests.bridge.logs.test_damage import disk_full_at
from tests.commands import cli


def test_a_run_whose_log_outgrows_the_disk_fails_and_says_how_much_was_saved(tmp_path):
    cli("run", "bench4", "--seconds", 0.01)  # so that no kernel is still to be cached
    with disk_full_at(100_000):
        result = cli(
            "run", "bench4", "--motion", "sweep", "--seconds", 3, "--log", tmp_path / "a.mcap", "--json"
        )
    saved = len(read_log(tmp_path / "a.mcap").recording.t)
    assert (result.status, result.json["ok"]) == (1, False)
    assert f"{saved} ticks were saved and can be read, {1500 - saved} were lost" in result.json["error"]


@pytest.mark.parametrize("name", ["t.mcap", "t.log"])
@pytest.mark.parametrize(
    "words",
    [
        "run bench4 --motion {log} --log {link}",
        "run bench4 --test {test} --log {log}",
        "compare {log} --report {log}",
        "replay {log} --backend sim --log {link}",
        "export {log} {link}",
    ],
)
def test_an_input_is_not_written_over_whatever_force_says(tmp_path, name, words):
    log, link, test = tmp_path / name, tmp_path / f"link-{name}", tmp_path / "test.toml"
    assert cli("run", "bench4", "--seconds", 0.3, "--log", log).status == 0
    os.link(log, link)
    test.write_text(f"[[steps]]\nseconds = 0.2\n[[steps]]\nmotion = '{name}'")
    before = log.read_bytes()
    result = cli(*(word.format(log=log, link=link, test=test) for word in words.split()), "--force")
    assert (result.status, log.read_bytes()) == (2, before)
    assert "would be destroyed" in result.err


def test_a_script_cannot_log_over_its_own_motion(tmp_path):
    log = tmp_path / "t.mcap"
    assert cli("run", "bench4", "--seconds", 0.3, "--log", log).status == 0
    before = log.read_bytes()
    with Bridge("bench4", log=log, overwrite=True) as bridge, pytest.raises(InputError, match="destroyed"):
        bridge.run(Impedance(bridge.model), motion=log)
    assert log.read_bytes() == before


@pytest.mark.parametrize("seconds", [0.0, 0.3])
def test_a_second_run_cannot_have_the_log_of_one_that_is_open(tmp_path, seconds):
    with Bridge("bench4", log=tmp_path / "a.mcap") as bridge:
        bridge.run(Impedance(bridge.model), seconds)
        result = cli("run", "bench4", "--seconds", 1, "--log", tmp_path / "a.mcap", "--force")
        bridge.run(Impedance(bridge.model), 0.1)
    assert (result.status, "another run is writing" in result.err) == (2, True)
    assert len(read_log(tmp_path / "a.mcap").recording.t) == round(500 * (seconds + 0.1))


PROGRAM = """
import numpy as np
from armbridge_controllers.compiled import compiled
from armbridge_controllers.dynamics.kernels.compiling import OUTPUT, kernel

@kernel(OUTPUT)
def fill(out):
    out[0] = 7.0
    return True

@compiled
def double(x):
    return 2 * x

fill()(out := np.zeros(1))
print(double(out[0]), sum(double.stats.cache_hits.values()))
"""


def test_a_cached_kernel_follows_a_constant_or_a_callee_that_changed_in_another_file(tmp_path):
    header = "from armbridge_controllers.compiled import compiled\n"
    body = "from rows import ROW, scaled\n@compiled\ndef pick(x):\n    return scaled(x[ROW])\n"
    (tmp_path / "program.py").write_text(f"{header}{body}print(pick((1, 2)), len(pick.stats.cache_hits))")

    def printed(row, scale):
        callee = f"ROW = {row}\n@compiled\ndef scaled(x):\n    return {scale} * x\n"
        (tmp_path / "rows.py").write_text(header + callee)
        return subprocess.check_output([sys.executable, "-B", tmp_path / "program.py"], text=True)

    assert [printed(0, 10), printed(1, 10), printed(1, 30), printed(1, 30)] == [
        "10 0\n",
        "20 0\n",
        "60 0\n",
        "60 1\n",
    ]


def test_a_kernel_whose_cached_file_is_empty_or_cut_off_is_compiled_again(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)

    def printed():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.run(
            [sys.executable, program], env=environment, capture_output=True, text=True
        ).stdout

    assert printed() == "14.0 0\n"
    for pattern, kept in (("*.nbi", 0), ("*.nbc", 100)):
        files = list(tmp_path.rglob(pattern))
        assert len(files) == 2
        for file in files:
            file.write_bytes(file.read_bytes()[:kept])
        assert printed() == "14.0 0\n"
    assert printed() == "14.0 1\n"


def test_a_file_that_a_users_controller_leaves_open_is_flushed_at_exit(tmp_path):
    (tmp_path / "mine.py").write_text(
        'notes = open("notes.txt", "w")\n'
        "def hold(state, target):\n"
        '    notes.write("x")\n'
        "    return 50 * (target.q - state.q)\n"
    )
    words = ["run", "bench4", "--controller", "mine.py:hold", "--seconds", "0.02"]
    subprocess.run([sys.executable, "-m", "armbridge", *words], cwd=tmp_path, check=True, capture_output=True)
    assert set((tmp_path / "notes.txt").read_text()) == {"x"}

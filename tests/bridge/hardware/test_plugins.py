"""Families from other packages: the manual's example, installed as its reader would, and broken ones."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from armbridge import Bridge, InputError, plugin
from armbridge.hardware import registry
from armbridge.plugin.bench import bench_arm
from armbridge.workflows.bringup.scan import families_for
from tests.commands import cli

ROOT = Path(__file__).parents[3]
FROM_OURS = "from dataclasses import replace\nfrom armbridge.hardware.native import FAMILY as OURS\n"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a package out as an installer does."""

    def lay_out(package, name, source):
        (info := tmp_path / f"{package}-1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[armbridge.families]\n{name} = {package}:FAMILY\n")
        (tmp_path / f"{package}.py").write_text(source)
        monkeypatch.delitem(sys.modules, package, raising=False)
        monkeypatch.syspath_prepend(tmp_path)

    return lay_out


@pytest.mark.realtime
def test_the_manual_s_example_installs_passes_the_contract_and_runs(tmp_path, monkeypatch):
    pytest.importorskip("flit_core")
    source, site = shutil.copytree(ROOT / "examples/plugin", tmp_path / "source"), tmp_path / "site"

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def python(*words):
        done = subprocess.run([sys.executable, "-m", *words], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    offline = ("--no-index", "--no-build-isolation", "--no-deps", "--disable-pip-version-check")
    python("pip", "install", *offline, "--target", site, source)
    (source / "armbridge_acme.py").unlink()
    assert re.search(r"\b17 passed in", python("pytest", "-q", "-p", "no:cacheprovider", source))
    monkeypatch.syspath_prepend(site)
    assert cli("init", "bench4", "--driver", "acme", "--calibrated", "--out", "arm.toml").status == 0
    options = ("--controller", "impedance", "--to", "0.3,0,0,0", "--rate", "50", "--log", "run.mcap")
    run = cli("run", "arm.toml", "--backend", "emulated", *options)
    assert run.status == 0 and "parked and released" in run.out, run.err


def test_the_example_and_the_manual_use_only_the_public_names():
    assert set(plugin.__all__) == {
        *("SerialFamily", "CanFamily", "MotorModel", "Found", "Settings"),
        *("Driver", "Setup", "Motor", "Modes", "StopMode", "Feedback", "FeedbackRow", "CommandRow"),
        *("SerialLink", "CanLink", "CanFrame", "SerialDevice", "CanDevice", "Rig", "Reply"),
    }
    manual = (ROOT / "docs/adding-a-driver.md").read_text(encoding="utf-8")
    assert [name for name in plugin.__all__ if f"`{name}`" not in manual] == []
    example = (ROOT / "examples/plugin/armbridge_acme.py").read_text()
    assert set(re.findall(r"^from (armbridge\S*)", example, re.MULTILINE)) == {
        "armbridge",
        "armbridge.plugin",
    }


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import a_library_that_is_missing", "cannot be loaded .*a_library_that_is_missing"),
        ("FAMILY = 3", "is of type int, and not a SerialFamily"),
        (FROM_OURS + "FAMILY = OURS", "calls itself 'native'"),
        (FROM_OURS + "FAMILY = replace(OURS, name='odd', default_motor='X')", "has the default_motor 'X'"),
    ],
)
def test_a_broken_plugin_is_named_and_gets_in_the_way_of_no_other_family(install, caplog, source, words):
    install("odd_servos", "odd", source)
    with pytest.raises(InputError, match=f"'odd', from the package odd_servos, {words}"):
        registry.family("odd")
    assert {family.name for family in families_for(None)} == set(registry.DRIVERS)
    assert "odd_servos" in caplog.text


def test_a_plugin_cannot_take_one_of_our_names_nor_two_share_one(install):
    install("usurper", "feetech", "raise SystemExit")
    install("one", "odd", "")
    install("other", "odd", "")
    assert registry.family("feetech").default_motor == "STS3215"
    with pytest.raises(InputError, match="one and other each provide the driver 'odd'"):
        registry.family("odd")
    with pytest.raises(InputError, match="did you mean 'odd'"):
        registry.family("oddd")


def test_a_plugin_needs_no_emulator_but_for_the_emulated_backend(install):
    install("bare_servos", "bare", FROM_OURS + "FAMILY = replace(OURS, name='bare')")
    assert families_for(None)[-1].name == "bare"
    with pytest.raises(InputError, match="the bare driver comes with no emulator"):
        Bridge(bench_arm("bare"), "emulated", clock="stepped")

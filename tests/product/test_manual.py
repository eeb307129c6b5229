"""The manual's `sh` and `python` blocks are run, page by page. `console` marks those that need a bench."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import armbridge
from armbridge.cli.app import COMMANDS
from armbridge.clock import SteppedClock
from armbridge.config.joint_section import JointSection
from armbridge.config.schema import ArmFile, BusSection, GuardSection
from tests.commands import cli
from tests.product.test_public_surface import flags_of

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("firmware_protocol/**/*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def commands(text):
    lines = (shlex.split(line, comments=True) for line in text.replace("\\\n", " ").splitlines())
    return [words for words in lines if words]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if {"sh", "python"} & dict(blocks(page)).keys()],
    ids=lambda page: page.name,
)
def test_what_a_page_shows_runs(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    # The same commands, without waiting for the wall clock.
    monkeypatch.setattr("armbridge.runtime.backends.RealClock", SteppedClock)
    for kind, text in blocks(page):
        if kind == "python":
            exec(text, {})
        for program, *words in commands(text) if kind == "sh" else ():
            assert program == "armbridge"
            result = cli(*words)
            assert result.status == 0, f"{words}: {result.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_for_a_bench_use_real_flags(page):
    for target in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
    shown = [line for kind, text in blocks(page) if kind == "console" for line in text.splitlines()]
    for found in filter(None, (re.match(r"(?:\$ )?armbridge (\w+)(.*)", line) for line in shown)):
        assert set(re.findall(r"--[\w-]+", found[2])) <= set(flags_of(found[1]))


def test_every_command_and_key_is_in_the_manual():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    for name in (name for names in COMMANDS.values() for name in names):
        assert re.search(rf"(armbridge |make |`){name}\b", manual), name
    page = (ROOT / "docs/arm-file.md").read_text(encoding="utf-8")
    for section in (ArmFile, BusSection, GuardSection, JointSection):
        for name, field in section.model_fields.items():
            assert re.search(rf"[`.\[]{field.alias or name}\b", page), name


def test_every_public_name_is_on_the_python_page():
    page = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    members = [name for name in dir(armbridge.Bridge) if not name.startswith("_")]
    assert [name for name in (*armbridge.__all__, *members) if not re.search(rf"`{name}\b", page)] == []

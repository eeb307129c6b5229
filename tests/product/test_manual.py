"""The manual's `sh` and `python` blocks are run, page by page.

`console` marks those that need a bench or the user's own files. A block whose first line is a comment with a
file's name is added to that file, and a command that is meant to fail ends in `# exits with 1`.
"""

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
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/**/*.md")),
    *sorted(ROOT.glob("firmware_protocol/**/*.md")),
]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def commands(text):
    """Each command's words, and the exit status that it should have."""
    for line in text.replace("\\\n", " ").splitlines():
        if words := shlex.split(line, comments=True):
            yield words, int(line.endswith("# exits with 1"))


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if {"sh", "python"} & dict(blocks(page)).keys()],
    ids=lambda page: page.name,
)
def test_what_a_page_shows_runs(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    # The same commands, without waiting for the wall clock.
    monkeypatch.setattr("armbridge.runtime.backends.RealClock", SteppedClock)
    for kind, text in blocks(page):
        if named := re.match(r"# (\w+\.(?:py|toml))\n", text):
            with Path(named[1]).open("a", encoding="utf-8") as file:
                file.write(text)
        elif kind == "python":
            exec(text, {})
        for (program, *words), status in commands(text) if kind == "sh" else ():
            assert program == "armbridge"
            result = cli(*words)
            assert result.status == status, f"{words}: {result.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_for_a_bench_use_real_flags(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"
    consoles = [text.replace("\\\n", " ") for kind, text in blocks(page) if kind == "console"]
    shown = [line for text in consoles for line in text.splitlines()]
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

"""Changes each constant of each servo family in turn, and sees that a test fails.

    python -m benchmarks.constants [WORD...]      only the constants whose line has one of the words

A constant is a number, a truth value, a string of bytes, or a sign or byte order in a struct format, that
stands outside any function in one of a family's modules. A whole number gains 1, another number a tenth,
and the rest are flipped. No file is touched: each change is made as the module is imported, in a fork of a
process that has already imported everything else. POSIX only.
"""

import ast
import importlib
import importlib.machinery
import importlib.util
import os
import resource
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

ROOT = Path(__file__).parents[1]
_TESTS = "tests/bridge/hardware/families/"
_MOST_CPU_SECONDS = 60


class Family(NamedTuple):
    """`tests` are run in order until one fails, so those that pin constants come first.

    `ours` names what no maker's document can pin: our estimates, choices and buffer sizes. Each is the name
    of a variable or of a keyword argument.
    """

    modules: tuple[str, ...]
    tests: tuple[str, ...]
    ours: tuple[str, ...] = ()


_ESTIMATES = ("rotor", "rotor_inertia", "coulomb", "viscous", "_SAFE_SHARE_OF_STALL", "_SAFE_SHARE_OF_SPEED")
_DYNAMIXEL_MARGINS = ("_MOST_FAST_SERVOS", "_MOST_JUMP_COUNTS", "_NEAR_COUNTS", "_NO_CURRENT_COUNTS")
FAMILIES = {
    "feetech": Family(
        modules=(
            "armbridge_protocol.feetech.packets",
            "armbridge_protocol.feetech.table",
            "armbridge.hardware.feetech.models",
            "armbridge.sim.devices.feetech_sheet",
        ),
        tests=("test_feetech_constants.py", "test_feetech.py"),
        ours=(*_ESTIMATES, "load_friction", "derivative_seconds", "ramp_speed", "_MOST_OVER_VOLTAGE"),
    ),
    "dynamixel": Family(
        modules=(
            "armbridge_protocol.dynamixel.packets",
            "armbridge_protocol.dynamixel.table",
            "armbridge.hardware.dynamixel.models",
            "armbridge.hardware.dynamixel.driver",
            "armbridge.sim.devices.dynamixel_sheet",
        ),
        tests=("test_dynamixel_constants.py", "test_dynamixel.py"),
        ours=(*_ESTIMATES, "_LOOP_PERIOD", "LONGEST_PACKET", "_CRC_TABLE", *_DYNAMIXEL_MARGINS),
    ),
    "damiao": Family(
        modules=("armbridge_protocol.damiao", "armbridge.hardware.damiao.models"),
        tests=("test_damiao_constants.py", "test_vectors.py", "test_damiao.py"),
        ours=("estimates",),
    ),
    "damiao's dongle": Family(
        modules=("armbridge_protocol.damiao_dongle",),
        tests=("../buses/test_adapters.py",),
    ),
    "robstride": Family(
        modules=("armbridge_protocol.robstride", "armbridge.hardware.robstride.models"),
        tests=("test_robstride_constants.py", "test_vectors.py", "test_robstride.py"),
        ours=("estimates",),
    ),
    "native": Family(
        modules=("armbridge_protocol.native",),
        tests=("test_native_constants.py",),
        ours=("_LONGEST_ESCAPED",),
    ),
}


class Change(NamedTuple):
    """The literal at `line` and `column` of `module` becomes `new`. `names` lead to it."""

    module: str
    line: int
    column: int
    names: tuple[str, ...]
    old: object
    new: object

    def __str__(self) -> str:
        return f"{self.module}:{self.line} {' '.join(self.names)}: {self.old!r} -> {self.new!r}"


def changes_in(module: str) -> list[Change]:
    return [
        Change(module, node.lineno, node.col_offset, names, node.value, new)
        for node, names in _literals(ast.parse(_path_of(module).read_text(encoding="utf-8")), ())
        for new in _wrong_values(node.value)
    ]


def _path_of(module: str) -> Path:
    """Found without importing it, or the packages that may import it."""
    top, *rest = module.split(".")
    spec = importlib.util.find_spec(top)
    assert spec and spec.origin
    return Path(spec.origin).parent.joinpath(*rest).with_suffix(".py")


def _literals(node: ast.AST, names: tuple[str, ...]) -> Iterator[tuple[ast.Constant, tuple[str, ...]]]:
    match node:
        case ast.FunctionDef() | ast.Lambda() | ast.Expr():
            return
        case ast.Constant():
            yield node, names
        case ast.ClassDef():
            for statement in node.body:
                yield from _literals(statement, (*names, node.name))
        case ast.Assign(targets=[target, *_], value=value) | ast.AnnAssign(target=target, value=value):
            if value:
                yield from _literals(value, (*names, ast.unparse(target)))
        case ast.keyword(arg=str(name)):
            yield from _literals(node.value, (*names, name))
        case ast.Dict():
            for key, value in zip(node.keys, node.values, strict=True):
                if key:
                    yield from _literals(key, names)
                yield from _literals(value, (*names, ast.unparse(key)) if key else names)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _literals(child, names)


def _wrong_values(value: object) -> list[object]:
    match value:
        case bool():
            return [not value]
        case int():
            return [value + 1]
        case float():
            return [value * 1.1 or 1.0]
        case bytes() if value:
            return [value[:-1] + bytes([value[-1] ^ 1])]
        case str() if value.startswith(("<", ">")):
            signs = [
                value[:at] + c.swapcase() + value[at + 1 :] for at, c in enumerate(value) if c in "bBhHiI"
            ]
            has_order = not set(value).isdisjoint("hHiIefd")
            return [*signs, *["<>"[value[0] == "<"] + value[1:]] * has_order]
    return []


class _Finder:
    """Refuses the `barred` modules, and makes the `change` in another."""

    def __init__(self) -> None:
        self.barred: set[str] = set()
        self.change: Change | None = None

    def find_spec(self, name: str, path: Any = None, target: ModuleType | None = None) -> Any:
        if name in self.barred:
            raise ImportError(name)
        if self.change is None or name != self.change.module:
            return None
        change, file = self.change, str(_path_of(name))

        class Loader(importlib.machinery.SourceFileLoader):
            def get_code(self, fullname: str) -> CodeType:  # and so never reads or writes a .pyc
                tree = ast.parse(self.get_data(file))
                for node in ast.walk(tree):
                    if isinstance(node, ast.Constant) and (node.lineno, node.col_offset) == change[1:3]:
                        node.value = change.new  # type: ignore[assignment]
                return compile(tree, file, "exec")

        return importlib.util.spec_from_file_location(name, file, loader=Loader(name, file))


def _in_fork(work: Callable[[], bool]) -> bool:
    """What `work` returns there, or False if it dies or never ends."""
    sys.stdout.flush()
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    passed = False
    try:
        passed = work()
    finally:
        sys.stdout.flush()
        os._exit(not passed)


def _pass(tests: Sequence[str]) -> bool:
    import pytest

    resource.setrlimit(resource.RLIMIT_CPU, (_MOST_CPU_SECONDS, _MOST_CPU_SECONDS))
    for stream in sys.stdout, sys.stderr:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    quick = ["-x", "-s", "-m", "not realtime", "--tb=no", "--assert=plain", "--noconftest"]
    quick += ["-p", "no:cacheprovider"]
    return all(pytest.main([*quick, str(ROOT / _TESTS / test)]) == 0 for test in tests)


def _survivors(family: Family, changes: Sequence[Change]) -> list[Change]:
    """Call in a process that has imported none of the family's modules."""
    with tempfile.TemporaryFile("w+") as needed:

        def as_it_stands() -> bool:
            passed = _pass(family.tests)
            print(*list(sys.modules), file=needed, flush=True)
            return passed

        if not _in_fork(as_it_stands):
            raise SystemExit(f"{', '.join(family.tests)} must pass with nothing changed")
        needed.seek(0)
        names = [name for name in needed.read().split() if name not in sys.modules]
    finder = _Finder()
    sys.meta_path.insert(0, finder)
    survivors = []
    finder.barred = {change.module for change in changes}
    for name in names:
        with suppress(ImportError):  # it needs a barred module, and is left for the forks to import
            importlib.import_module(name)
    finder.barred = set()
    for change in changes:
        finder.change = change
        if _in_fork(lambda: _pass(family.tests)):
            survivors.append(change)
    return survivors


def _check(name: str, words: Sequence[str]) -> bool:
    family = FAMILIES[name]
    every = [change for module in family.modules for change in changes_in(module)]
    every = [change for change in every if not words or any(word in str(change) for word in words)]
    changes = [change for change in every if set(family.ours).isdisjoint(change.names)]
    if not changes:
        return True
    survivors = _survivors(family, changes)
    print(
        f"{name}: {len(changes) - len(survivors)} of {len(changes)} changes failed a test; "
        f"{len(every) - len(changes)} more are our own choice"
    )
    for change in survivors:
        print(f"    UNNOTICED {change}")
    return not survivors


def main(words: Sequence[str] = ()) -> int:
    os.environ |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "OPENBLAS_NUM_THREADS": "1"}

    def check(name: str) -> bool:
        try:
            return _check(name, words)
        except SystemExit as refusal:
            print(f"{name}: {refusal}")
            return False

    passed = [_in_fork(partial(check, name)) for name in FAMILIES]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

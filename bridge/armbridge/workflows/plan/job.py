"""`plan`, from an arm file to a move and the files that hold it."""

from collections.abc import Callable
from pathlib import Path

from armbridge.config.arm import Arm
from armbridge.config.load import load_arm
from armbridge.config.review import estimate_notes
from armbridge.outputs import refuse_overwrite, write_text
from armbridge.runtime.planning.workspace import SLOWEST, Workspace
from armbridge.workflows.plan.options import GoalOptions, SceneOptions
from armbridge.workflows.plan.result import Summary, as_csv, summarise
from armbridge_urdf.errors import InputError

Warn = Callable[[str], None]


def opened(arm: str, scene: SceneOptions, speed: float, warn: Warn) -> Workspace:
    if not SLOWEST <= speed <= 1:
        raise InputError(f"--speed is {speed:g}; give a share of the limits from {SLOWEST} to 1")
    workspace = Workspace(scene.added_to(load_arm(arm)))
    for warning in (*workspace.collisions.warnings, *estimate_notes(workspace.arm)):
        warn(warning)
    return workspace


def plan_move(
    arm: str,
    scene: SceneOptions,
    start: str,
    goal: GoalOptions,
    *,
    speed: float,
    straight: bool,
    out: Path | None,
    feed_forward: bool,
    report: Path | None,
    force: bool,
    warn: Warn,
) -> tuple[Arm, Summary]:
    """The arm in its scene, and what was planned for it. Nothing is written if there is no plan."""
    if out and report and out.resolve() == report.resolve():
        raise InputError(f"--out and --report both name {out}; choose two files")
    if feed_forward and not out:
        raise InputError("--feed-forward adds columns to a table; give --out FILE.csv too")
    for path in filter(None, (out, report)):
        refuse_overwrite(path, force, suffix=".csv" if path is out else ".html")
    workspace = opened(arm, scene, speed, warn)
    loaded = workspace.arm
    plan = workspace.plan(loaded.pose(start), goal.of(loaded), speed=speed, straight=straight)
    summary = summarise(workspace, plan)
    for warning in plan.warnings:
        warn(warning)
    if out:
        write_text(out, as_csv(loaded, plan.move, feed_forward), force=force)
    if report:
        from armbridge.workflows.plan.report import plan_report

        write_text(report, plan_report(workspace, plan, summary), force=force)
    if out and (unsaved := scene.unsaved(loaded)):
        warn(unsaved)
    return loaded, summary

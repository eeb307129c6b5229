"""`armbridge check`."""

import typer

from armbridge.cli.json_output import emit_json
from armbridge.cli.options import ArmArgument, JsonOption
from armbridge.cli.output import say, table
from armbridge_controllers.words import counted


def command(arm: ArmArgument, as_json: JsonOption = False) -> None:
    """Report what is wrong with a description, and how to mend it.

    Exits with 1 if a flaw makes the arm unfit to run.
    """
    from armbridge.arm.load import load_arm
    from armbridge.arm.review import review
    from armbridge.backends.wiring import setup_of
    from armbridge_controllers.control.survey import survey

    loaded = load_arm(arm)
    if "bus" in loaded.file.model_fields_set:
        setup_of(loaded)  # refuses a driver, motor or id that the family does not have
    flaws, limits, gravity = review(loaded), loaded.limits, survey(loaded.model).gravity.round(6)
    fit = all(flaw.severity != "error" for flaw in flaws)
    columns = {"lower": limits.lower, "upper": limits.upper, "velocity": limits.velocity}
    columns |= {"effort": limits.effort, "gravity": gravity}
    joints = loaded.description.independent
    if as_json:
        rows = {
            joint.name: {"kind": joint.kind} | {key: values[i] for key, values in columns.items()}
            for i, joint in enumerate(joints)
        }
        emit_json({"arm": loaded.name, "ok": fit, "tool": loaded.model.tool, "joints": rows, "flaws": flaws})
    else:
        mass = sum(link.inertial.mass for link in loaded.description.links.values())
        table(
            ["joint", "kind", "lower", "upper", "velocity", "effort", "gravity, at most"],
            [
                [j.name, j.kind, *(f"{values[i]:.3g}" for values in columns.values())]
                for i, j in enumerate(joints)
            ],
            f"{loaded.name}: {counted(len(joints), 'joint')}, {mass:.3g} kg, tool {loaded.model.tool}. "
            "In SI units:",
        )
        for mend in dict.fromkeys(flaw.mend for flaw in flaws):
            say()
            for number, flaw in enumerate(flaw for flaw in flaws if flaw.mend == mend):
                # The places tried are alike for every mesh, and long.
                problem = flaw.problem.partition(" (tried ")[0] if number else flaw.problem
                say(f"{flaw.severity}: {flaw.subject} {problem}")
            say(f"  Mend: {mend}")
        say("\nNo flaws found." if not flaws else "\nFit to run." if fit else "\nNot fit to run.")
    if not fit:
        raise typer.Exit(1)

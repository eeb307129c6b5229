"""`armbridge check`."""

from itertools import groupby
from operator import attrgetter

import typer

from armbridge.cli.json_output import emit_json
from armbridge.cli.options import ArmArgument, JsonOption
from armbridge.cli.output import say, table
from armbridge_controllers.words import counted, listed


def command(arm: ArmArgument, as_json: JsonOption = False) -> None:
    """Report what is wrong with a description, and how to mend it.

    Exits with 1 if a flaw makes the arm unfit to run.
    """
    from armbridge.config.limits import written_efforts
    from armbridge.config.load import load_arm
    from armbridge.config.review import review
    from armbridge.hardware.wiring import motors_of
    from armbridge_controllers.control.survey import greatest_gravity

    loaded = load_arm(arm)
    if "bus" in loaded.file.model_fields_set:
        motors_of(loaded)  # refuses a driver, motor or id that the family does not have
    flaws, limits, gravity = review(loaded), loaded.limits, greatest_gravity(loaded.model).round(6)
    fit = all(flaw.severity != "error" for flaw in flaws)
    columns = {"lower": limits.lower, "upper": limits.upper, "velocity": limits.velocity}
    columns |= {"effort": limits.effort, "gravity": gravity}
    joints = loaded.description.independent
    links = loaded.description.links.values()
    estimates = {link.name: link.inertial.mass for link in links if link.inertial.estimated}
    if as_json:
        rows = {
            joint.name: {"kind": joint.kind} | {key: values[i] for key, values in columns.items()}
            for i, joint in enumerate(joints)
        }
        emit_json(
            {"arm": loaded.name, "ok": fit, "tool": loaded.model.tool, "joints": rows, "flaws": flaws}
            | {"estimated_masses": estimates}
        )
    else:
        mass = sum(link.inertial.mass for link in links)
        table(
            ["joint", "kind", "lower", "upper", "velocity", "effort", "gravity, at most"],
            [
                [j.name, j.kind, *(f"{round(values[i], 9):z.3g}" for values in columns.values())]
                for i, j in enumerate(joints)
            ],
            f"{loaded.name}: {counted(len(joints), 'joint')}, {mass:.3g} kg, tool {loaded.model.tool}. "
            "In SI units:",
        )
        if estimates:
            say()
            table(["link", "kg, estimated"], [[name, f"{kg:.3g}"] for name, kg in estimates.items()])
        for mend in dict.fromkeys(flaw.mend for flaw in flaws):
            say()
            alike = groupby((f for f in flaws if f.mend == mend), attrgetter("severity", "problem"))
            for number, ((severity, problem), group) in enumerate(alike):
                subjects = [flaw.subject for flaw in group]
                who = f"each of {listed(subjects)}" if len(subjects) > 1 else subjects[0]
                # The places tried are alike for every mesh, and long.
                say(f"{severity}: {who} {problem.partition(' (tried ')[0] if number else problem}")
            say(f"  Mend: {mend}")
        if fit and None in written_efforts(loaded.model, loaded.joints):
            say("\nFit to simulate, with the effort limits above estimated. A real arm needs its own.")
        else:
            say("\nNo flaws found." if not flaws else "\nFit to run." if fit else "\nNot fit to run.")
    if not fit:
        raise typer.Exit(1)

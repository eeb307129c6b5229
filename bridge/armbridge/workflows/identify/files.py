"""Writes a fitted arm as a folder that stands by itself: arm file, URDF, meshes and report."""

import filecmp
import re
import shutil
from pathlib import Path, PurePosixPath

from armbridge.config.arm import Arm
from armbridge.config.document import ArmDocument, path_from
from armbridge.outputs import drafted, refuse_overwrite, write_text
from armbridge.workflows.identify.report import report
from armbridge.workflows.identify.result import Identification
from armbridge_urdf.errors import InputError
from armbridge_urdf.rewrite import edited_urdf


def output_paths(arm: Arm, folder: Path, *, force: bool) -> dict[str, Path]:
    """Where the arm file, URDF and report go. Raises InputError if any of them could not be written."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file; --out takes a folder")
    # Never the original's own name, which --force would then destroy in its own folder.
    stem = re.sub(r"[^\w-]+", "_", PurePosixPath(arm.file.urdf).name.split(".")[0]).removesuffix("_fitted")
    paths = {
        "arm": folder / "arm.toml",
        "urdf": folder / f"{stem}_fitted.urdf",
        "report": folder / "report.html",
    }
    for path in paths.values():
        refuse_overwrite(path, force)
    return paths


def write(identification: Identification, folder: Path, *, force: bool = False) -> dict[str, Path]:
    """Returns the `output_paths`, and that of the old URDF if the emulated arm needs it."""
    arm = identification.arm
    paths = output_paths(arm, folder, force=force)
    document = ArmDocument.of(arm)
    document.set("urdf", value=paths["urdf"].name)
    document.update(identification.changes)
    page, twin = report(identification), identification.fitted.twin_source
    if twin is arm.source:
        paths["emulated"] = paths["urdf"].with_name("emulated.urdf")
        refuse_overwrite(paths["emulated"], force)
        document.set("emulator", "urdf", value=paths["emulated"].name)
    renamed = _bring_meshes(arm, folder, force)
    write_text(paths["urdf"], edited_urdf(identification.fitted.source.xml, {}, renamed), force=force)
    if twin is arm.source:
        write_text(paths["emulated"], edited_urdf(twin.xml, {}, renamed), force=force)
    write_text(paths["arm"], document.text(folder), force=force)
    write_text(paths["report"], page, force=force)
    return paths


def _bring_meshes(arm: Arm, folder: Path, force: bool) -> dict[str, str]:
    """Copies meshes to where their names lead from `folder`, so that the URDF need not change.

    Returns new names for those whose names lead out of it.
    """
    links = arm.source.links.values()
    found = {
        shape.filename: shape.path
        for link in links
        for shape in (*link.visuals, *link.collisions)
        if shape.path
    }
    copies, renamed = {}, {}
    for name, source in found.items():
        written = PurePosixPath(re.sub(r"^(package|model|file)://", "", name.replace("\\", "/")))
        target = folder / written
        if target.is_file() and filecmp.cmp(target, source):
            continue
        if (
            written.name == source.name
            and target.resolve().is_relative_to(folder.resolve())
            and not {"..", "~"} & set(written.parts)
            and "$" not in name
        ):
            refuse_overwrite(target, force)
            copies[target] = source
        else:
            renamed[name] = path_from(folder, source)
    for target, source in copies.items():
        with drafted(target) as draft:
            shutil.copyfile(source, draft)
    return renamed

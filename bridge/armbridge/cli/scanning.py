"""Scanning a port and showing what is on it, for `scan` and `configure`."""

from typing import TYPE_CHECKING

from armbridge.cli.output import progress, table

if TYPE_CHECKING:
    from armbridge.hardware.family import Found
    from armbridge.workflows.bringup.scan import Bitrates, Scan


def scan_port(
    port: str, driver: str | None, bitrate: int | None, all_ids: bool, *, in_detail: bool = False
) -> "Scan":
    from armbridge.clock import RealClock
    from armbridge.hardware.family import open_link
    from armbridge.workflows.bringup.scan import families_for, scan

    with progress(f"Scanning {port}") as report:
        return scan(
            families_for(driver, port),
            lambda family: open_link(family, port, RealClock()),
            bitrate=bitrate,
            all_ids=all_ids,
            in_detail=in_detail,
            progress=report,
        )


def advice(result: "Scan", port: str, all_ids: bool) -> list[str]:
    """What to do about servos that could not be heard."""
    from armbridge.workflows.bringup.scan import COMMON_IDS

    if result.garbled:
        garbled = f"Garbled replies at {', '.join(map(str, result.garbled))} bit/s"
        shared = (
            "servos may share an id, as new ones do. "
            "Connect one at a time, and give each its own with `armbridge configure --new-id`."
        )
        if not result.narrowed:
            return [f"{garbled}: {shared}"]
        return [f"{garbled}. Scan without --driver and --bitrate, which may be wrong. Or else {shared}"]
    if result.servos:
        return []
    more = "" if all_ids else f" For an id of {COMMON_IDS} or more at an unusual bit rate, add --all-ids."
    return [f"No servo answers on {port}. Check the power and the cable.{more}"]


def show_servos(servos: "list[tuple[Bitrates, Found]]", title: str) -> None:
    columns: dict[str, list[object]] = {
        "id": [servo.id for _, servo in servos],
        "model": [servo.model for _, servo in servos],
        "bit/s": [bitrates for bitrates, _ in servos],
        "firmware": [servo.firmware for _, servo in servos],
        "reply id": [servo.reply_id for _, servo in servos],
        "return delay (us)": [
            None if s.return_delay is None else round(s.return_delay * 1e6) for _, s in servos
        ],
    }
    shown = {
        header: ["" if cell is None else cell for cell in cells]
        for header, cells in columns.items()
        if any(cell is not None for cell in cells)
    }
    table(list(shown), zip(*shown.values(), strict=True), title)

"""Comparisons as the terminal shows them."""

from collections.abc import Iterator
from textwrap import indent

from armbridge.workflows.compare.result import Comparison
from armbridge.workflows.results import Block, Paragraph, Table, remarks


def comparison_text(comparison: Comparison) -> Iterator[Block]:
    """The scores, the verdict with each finding and its mend, and what the log cannot show."""
    yield from (comparison.summary, Table(*comparison.joint_table()), "", Paragraph(comparison.verdict))
    for number, (finding, mend) in enumerate(zip(comparison.findings, comparison.mends, strict=True), 1):
        yield from ("", Paragraph(f"{finding.cause}: {finding.message}", f"{number:2}. "))
        yield Paragraph(mend.advice, "    ")
        if mend.edit:
            yield indent(mend.toml, "      ")
    faults = comparison.health.faults if comparison.health else []
    yield from remarks([*faults, *comparison.blind_spots, *comparison.notes])

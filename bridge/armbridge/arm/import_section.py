"""The `[import]` table: how to read logs that another program wrote."""

from armbridge.arm.section import Section


class ImportSection(Section):
    topic: str | None = None

"""armbridge's own contract, on this family. Install the package first, so that its entry point is found."""

from armbridge.plugin.contract import Contract


class TestAcme(Contract):
    driver = "acme"

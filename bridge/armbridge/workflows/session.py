"""A bridge as the product's own commands use it. These members are not promised to users."""

from armbridge.bridge import Bridge
from armbridge.config.arm import Arm
from armbridge.logs.ticks import Sink


class Session(Bridge):
    _HOW_TO_OVERWRITE = "--force"

    @property
    def arm(self) -> Arm:
        """The arm that runs, with any repairs made."""
        return self._arm

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    def attach(self, sink: Sink) -> None:
        """Gives `sink` every tick and event from now on, and closes it with the bridge."""
        self._recorder.attach(sink)

"""Puts a bridge on the page that `--web` serves, and gives the page's stop button its effect."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from armbridge.bridge import Bridge, arm_of, attach, halt
from armbridge.errors import Fault
from armbridge.view.web.page import Opening, Page, WebOptions


class _Warnings(logging.Handler):
    """Whoever steers from the page must hear why a goal was refused, and may not see the terminal."""

    def __init__(self, page: Page) -> None:
        super().__init__(logging.WARNING)
        self._page = page

    def emit(self, record: logging.LogRecord) -> None:
        self._page.tell(record.getMessage())


@contextmanager
def served(bridge: Bridge, options: WebOptions | None) -> Iterator[Page | None]:
    """Serves the page until the bridge closes, if there are `options`.

    The stop button has the supervisor run the stop policy, without waiting for the code in this block. The
    call that is driving the arm returns, and the next one leaves the block, with no error.
    """
    if options is None:
        yield None
        return
    page = Page(Opening(arm_of(bridge), options), on_stop=partial(halt, bridge))
    attach(bridge, page)
    logger = logging.getLogger("armbridge")
    logger.addHandler(warnings := _Warnings(page))
    try:
        yield page
    except Fault as fault:
        if fault.cause != "halted":
            raise
    finally:
        logger.removeHandler(warnings)

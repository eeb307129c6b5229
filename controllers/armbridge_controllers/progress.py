"""How long work says how far it has come."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

Progress = Callable[[int, int], None]
"""Called with the work done and the whole of it, in any unit."""


def unreported(done: int, total: int) -> None:
    """For work that nobody watches."""


ShowProgress = Callable[[str], AbstractContextManager[Progress]]
"""Shows the progress of the work with this name, for as long as the context lasts."""


def unshown(label: str) -> AbstractContextManager[Progress]:
    return nullcontext(unreported)

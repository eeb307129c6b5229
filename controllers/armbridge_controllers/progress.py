"""How long work says how far it has come."""

from collections.abc import Callable

Progress = Callable[[int, int], None]
"""Called with the work done and the whole of it, in any unit."""


def unreported(done: int, total: int) -> None:
    """For work that nobody watches."""

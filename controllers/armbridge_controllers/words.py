"""Numbers and lists as messages and files give them."""

from collections.abc import Iterable


def significant(value: float, digits: int) -> float:
    """`value` rounded to so many significant digits."""
    return float(f"{value:.{digits}g}")


def figure(value: float) -> str:
    """Three significant digits, without an exponent where it can be helped."""
    return f"{significant(value, 3):g}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[str], last: str = "and") -> str:
    """Names as a sentence has them: a, b and c."""
    *rest, final = names
    return f"{', '.join(rest)} {last} {final}" if rest else final

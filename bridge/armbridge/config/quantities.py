"""Numbers as users write them: SI, unless a suffix says otherwise."""

import re
from math import isfinite, pi

# By SI unit, the size of each suffix that it may have.
SUFFIXES = {
    "rad": {"rad": 1.0, "deg": pi / 180, "°": pi / 180},
    "m": {"m": 1.0, "cm": 1e-2, "mm": 1e-3},
    "N m": {"nm": 1.0},
    "N": {"n": 1.0},
}
_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(\D*)")


def quantity(written: object, unit: str, *, bare: bool = True) -> float | None:
    """The finite value in `unit`, or None if it is not one. Only if `bare` may the suffix be left out."""
    found = _QUANTITY.fullmatch(str(written).strip().lower().replace("\N{MINUS SIGN}", "-"))
    if not found or not isfinite(value := float(found[1])):
        return None
    size = SUFFIXES[unit].get(found[2].replace(" ", "")) if found[2] or not bare else 1.0
    return None if size is None else value * size

"""Zero-phase filtering and differentiation of evenly spaced samples, along axis 0."""

from functools import lru_cache

import numpy as np
from scipy import ndimage, signal

from armbridge_controllers.arrays import Array, Mask

HIGHEST_CUTOFF = 20.0  # Hz

# In periods of the cut-off: the filter's ringing is under 1 % after SETTLING, and gone after _PADDING.
SETTLING = 1.5
_PADDING = 6.0

_SPECTRUM_SECONDS = 2.0  # of each segment of Welch's method
_CLEAR_OF_NOISE = 10.0  # times the power of the noise floor, above which a frequency holds motion


def low_pass(values: Array, rate: float, cutoff: float) -> Array:
    """A 4th-order Butterworth filter, run forwards and backwards."""
    padding = min(len(values) - 1, round(_PADDING * rate / cutoff))
    return np.asarray(signal.sosfiltfilt(_sections(cutoff / rate), values, axis=0, padlen=padding))


def derivatives(values: Array, rate: float) -> tuple[Array, Array]:
    """First and second derivatives by five-point differences. At the ends the second is taken as zero."""
    padded = np.pad(values, [(2, 2), (0, 0)], mode="reflect", reflect_type="odd")
    first = ndimage.correlate1d(padded, np.array([1, -8, 0, 8, -1]) * rate / 12, axis=0)
    second = ndimage.correlate1d(padded, np.array([-1, 16, -30, 16, -1]) * rate**2 / 12, axis=0)
    return first[2:-2], second[2:-2]


def widened(mask: Mask, rows: int) -> Mask:
    """True wherever `mask` is true within `rows` rows."""
    return np.asarray(ndimage.maximum_filter1d(mask, 2 * rows + 1, axis=0), dtype=bool)


def choose_cutoff(q: Array, rate: float) -> float:
    """A cut-off in Hz half as high again as where the positions (N, n) sink into their own noise.

    Above that, differentiating twice gives only noise. The median over the joints that move is taken.
    """
    if len(q) < 32:
        return HIGHEST_CUTOFF
    # Differencing first flattens the spectrum, so that slow, large motion does not leak upwards.
    length = min(len(q) - 1, round(_SPECTRUM_SECONDS * max(rate, 16.0)))
    frequency, power = signal.welch(np.diff(q, axis=0), rate, nperseg=length, axis=0)
    frequency = frequency[1:]
    power = power[1:] / (2 * np.sin(np.pi * frequency / rate))[:, None] ** 2
    power = ndimage.uniform_filter1d(power, 3, axis=0, mode="nearest")
    above = frequency >= min(2 * HIGHEST_CUTOFF, rate / 4)
    floor = np.median(power[above & (frequency <= 5 * HIGHEST_CUTOFF)], axis=0)
    clear = (power > _CLEAR_OF_NOISE * floor) & ~above[:, None]
    reaches = [frequency[column].max() for column in clear.T if column.any()]
    return min(1.5 * float(np.median(reaches or [0.0])), HIGHEST_CUTOFF)


@lru_cache(maxsize=16)
def _sections(fraction: float) -> Array:
    return np.asarray(signal.butter(4, fraction, fs=1.0, output="sos"))

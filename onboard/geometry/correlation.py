"""Slides one series along another. scipy.signal does this too, but takes 0.3 s to import."""

from scipy.fft import irfft, next_fast_len, rfft

from onboard.geometry.frames import Floats


def correlate(fixed: Floats, sliding: Floats) -> Floats:
    """The sum of the overlapping rows' products, for each shift from `1 - len(sliding)` up."""
    length = len(fixed) + len(sliding) - 1
    padded = next_fast_len(length, real=True)
    product = rfft(fixed, padded, axis=0) * rfft(sliding[::-1], padded, axis=0)
    return irfft(product.reshape(len(product), -1).sum(axis=1), padded)[:length]

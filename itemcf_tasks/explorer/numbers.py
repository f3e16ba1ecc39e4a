"""How numbers are written."""

from decimal import Decimal


def count(value: float) -> str:
    return f"{value:,.0f}"


def percent(share: float) -> str:
    return f"{share * 100:.3g}%"


def score(value: float) -> str:
    """Three digits, with no exponent unless it is tiny: 6e-05 among 0.0005 and 0.001 reads as the largest."""
    if abs(value) >= 100:
        return count(value)
    three_digits = f"{value:.3g}"
    if abs(value) < 1e-9:
        return three_digits
    return f"{Decimal(three_digits):f}"


def duration(seconds: float) -> str:
    if 0 < seconds < 0.01:
        return "<0.01 s"
    if seconds < 10:
        return f"{seconds:.2f} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.1f} min"
    return f"{seconds / 3600:.1f} h"

"""Numbers as the keys of limits and lanes."""

from decimal import Decimal


def plain_number(key: object) -> object:
    """Return one spelling for equal numbers, so that 7, 7.0 and `Decimal("7.00")` are one key."""
    number = Decimal(repr(key)) if isinstance(key, float) else key
    # A number with a huge exponent is left alone, since writing it out could take any amount of
    # room.
    if not isinstance(number, Decimal) or not number.is_finite() or abs(number.adjusted()) > 255:
        return key
    digits = f"{number:f}" if number else "0"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits

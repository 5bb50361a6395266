"""Measuring a value that an expression has built, before anything copies it or writes it out."""

from decimal import Decimal

ITEM = 8  # What a place in a list or a dict counts for, in characters.


def weight(value: object, most: int) -> int:
    """Return about how many characters a value takes. It stops counting once it is past `most`.

    Text that a list holds many times counts each time. It is small in memory, but not once it is
    copied or written out.
    """
    total = 0
    pending = [value]
    while pending and total <= most:
        value = pending.pop()
        if isinstance(value, str):
            total += len(value)
        elif isinstance(value, list | dict):
            total += ITEM * len(value)
            pending += value
            pending += value.values() if isinstance(value, dict) else ()
        elif isinstance(value, int):
            # A decimal digit takes about three bits, and a huge number is too slow to write out.
            total += value.bit_length() // 3
        elif isinstance(value, Decimal):
            total += len(str(value))
    return total

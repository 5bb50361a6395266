"""The values at the edges of each type that a variable can hold."""

import sys
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from functools import reduce
from uuid import UUID
from zoneinfo import ZoneInfo

from orchestra.core.values import MAX_DEPTH, MAX_INTEGER

FAR_EAST = timezone(timedelta(hours=23, minutes=59))
FAR_WEST = timezone(-timedelta(hours=23, minutes=59))

EXTREMES = {
    "nothing": None,
    "yes": True,
    "int_max": MAX_INTEGER - 1,
    "int_min": 1 - MAX_INTEGER,
    "int_past_64_bits": 2**64,
    "zero": 0,
    "float_max": sys.float_info.max,
    "float_tiny": 5e-324,
    "decimal_large": Decimal("1e30"),
    "decimal_max": Decimal("9e999999999999999999"),
    "decimal_min": Decimal("-9e999999999999999999"),
    "decimal_tiny": Decimal("1e-999999999999999999"),
    "decimal_zero": Decimal("0e999999999999999999"),
    "decimal_long": Decimal("9" * 5_000),
    "text_empty": "",
    "text_long": "9" * 5_000,
    "text_odd": "²\U0010ffff\u202e\r\n%s%(a)s{0}{{a}}${a}<'\"\\",
    "text_time_max": "9999-12-31T23:59:59-12:00",
    "text_time_min": "0001-01-01T00:00:00Z",
    "text_cycle": "R999999/9999-12-31T23:59:59Z/P36500D",
    "text_duration": "P999999999999D",
    "date_max": date.max,
    "date_min": date.min,
    "naive_max": datetime.max,  # noqa: DTZ901
    "naive_min": datetime.min,  # noqa: DTZ901
    "utc_max": datetime.max.replace(tzinfo=UTC),
    "utc_min": datetime.min.replace(tzinfo=UTC),
    "past_utc_max": datetime.max.replace(tzinfo=FAR_WEST),
    "past_utc_min": datetime.min.replace(tzinfo=FAR_EAST),
    "zoned_max": datetime(9999, 12, 31, 23, 59, tzinfo=ZoneInfo("America/New_York")),
    "zoned_min": datetime.min.replace(tzinfo=ZoneInfo("Asia/Tokyo")),
    "span_max": timedelta.max,
    "span_min": timedelta.min,
    "span_long": timedelta(days=2_900_000),
    "span_tiny": timedelta.resolution,
    "uuid_max": UUID(int=2**128 - 1),
    "list_empty": [],
    "list_deep": reduce(lambda inner, _: [inner], range(MAX_DEPTH - 1), []),
    "dict_odd": {"": None, "$date": "x", "%s": {}, "items": 1, "data": 1},
}

"""Bar charts, as SVG. Each bar is a link."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, tostring

from django.utils.safestring import SafeString, mark_safe
from django.utils.text import Truncator

from orchestra.core.diagram.shapes import add

WIDTH = 520
HEIGHT = 190
LEFT = 52
TOP = 10
FOOT = 24
MAX_LABELS = 6
ROW_HEIGHT = 26
BARS_LEFT = 170  # Where the bars of a chart that lies on its side begin.


class Bar(NamedTuple):
    value: float
    title: str
    url: str


def columns(
    title: str,
    labels: Sequence[str],
    series: Sequence[Sequence[Bar]],
    spell: Callable[[float], str],
) -> SafeString:
    """Draw, for each label, one upright bar of each series. `spell` formats the scale."""
    svg = _canvas(title, HEIGHT)
    top = _round_up(max((bar.value for bars in series for bar in bars), default=0))
    floor = HEIGHT - FOOT
    for share in (0, 0.5, 1):
        y = floor - share * (floor - TOP)
        add(svg, "line", "rule", x1=LEFT, x2=WIDTH, y1=y, y2=y)
        add(svg, "text", "scale", x=LEFT - 6, y=y + 4).text = spell(top * share)
    slot = (WIDTH - LEFT) / len(labels)
    width = min(slot * 0.76 / len(series), 32)
    for index, label in enumerate(labels):
        middle = LEFT + slot * (index + 0.5)
        if index % math.ceil(len(labels) / MAX_LABELS) == 0:
            add(svg, "text", "label", x=middle, y=HEIGHT - 6).text = label
        for number, bars in enumerate(series):
            if (bar := bars[index]).value:
                height = max(1.0, bar.value / top * (floor - TOP))
                x = middle + width * (number - len(series) / 2)
                y = floor - height
                add(_link(svg, bar), "rect", f"bar-{number}", x=x, y=y, width=width, height=height)
    return mark_safe(tostring(svg, encoding="unicode"))


def rows(title: str, bars: Sequence[tuple[str, str, Bar]]) -> SafeString:
    """Draw a horizontal bar for each (name, figure, bar), between its name and its figure."""
    svg = _canvas(title, ROW_HEIGHT * len(bars) + 6)
    largest = max((bar.value for *_, bar in bars), default=0) or 1
    for number, (name, figure, bar) in enumerate(bars):
        y = ROW_HEIGHT * number + 5
        width = max(1.0, bar.value / largest * (WIDTH - BARS_LEFT - 110))
        link = _link(svg, bar)
        add(link, "text", "name", x=BARS_LEFT - 8, y=y + 13).text = Truncator(name).chars(26)
        add(link, "rect", "bar-0", x=BARS_LEFT, y=y, width=width, height=ROW_HEIGHT - 8)
        add(link, "text", x=BARS_LEFT + width + 6, y=y + 13).text = figure
    return mark_safe(tostring(svg, encoding="unicode"))


def _canvas(title: str, height: int) -> Element:
    attributes = {"class": "orchestra-chart", "viewBox": f"0 0 {WIDTH} {height}", "role": "group"}
    return Element("svg", attributes | {"aria-label": title})


def _link(svg: Element, bar: Bar) -> Element:
    link = add(svg, "a", href=bar.url)
    add(link, "title").text = bar.title
    return link


def _round_up(value: float) -> float:
    """Round `value` up to 2, 4, 6, 8 or 10 times a power of ten, for the top of a scale.

    Half of the result, which labels the middle line, is then a round number too.
    """
    power = 10 ** math.floor(math.log10(max(value, 1)))
    return float(next(step * power for step in (2, 4, 6, 8, 10) if step * power >= value))

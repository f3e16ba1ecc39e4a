"""The geometry of a line chart, which history.html draws as SVG."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

# The plot's edges, in a picture of 400 by 164.
LEFT = 76
RIGHT = 388
TOP = 10
BOTTOM = 140


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    day: date
    text: str


@dataclass(frozen=True)
class Chart:
    title: str
    about: str
    points: list[Point]
    ticks: list[tuple[float, str]]  # the height and the label of each line of the scale
    first: date
    last: date
    left: int = LEFT
    right: int = RIGHT


def draw(
    title: str, about: str, values: dict[date, float], written: Callable[[float], str], *, first: date, last: date
) -> Chart:
    """The scale starts at zero, so that a small change looks small."""
    highest = max(values.values(), default=0) or 1
    days = (last - first).days
    step = _round_up(highest / 4)
    if isinstance(highest, int):
        step = math.ceil(step)
    steps = math.ceil(highest / step)

    def x(day: date) -> float:
        position = (day - first).days / days if days else 0.5
        return round(LEFT + (RIGHT - LEFT) * position, 1)

    def y(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * value / (steps * step), 1)

    points = [Point(x(day), y(value), day, written(value)) for day, value in sorted(values.items())]
    ticks = [(y(number * step), written(number * step)) for number in range(steps + 1)]
    return Chart(title=title, about=about, points=points, ticks=ticks, first=first, last=last)


def _round_up(value: float) -> float:
    """The next number that is 1, 2, 2.5 or 5 times a power of ten."""
    unit = 10.0 ** math.floor(math.log10(value))
    return next(unit * factor for factor in (1, 2, 2.5, 5, 10) if unit * factor >= value)

"""The geometry of a line chart, which history.html draws as SVG."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

LEFT, RIGHT, TOP, BOTTOM = 76, 388, 10, 140  # the plot's edges, in a picture of 400 by 164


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
    ticks: list[tuple[float, str]]
    first: date
    last: date
    left: int = LEFT
    right: int = RIGHT


def draw(
    title: str, about: str, values: dict[date, float], written: Callable[[float], str], *, first: date, last: date
) -> Chart:
    """The scale starts at zero, so that a small change looks small."""
    highest, span = max(values.values(), default=0) or 1, (last - first).days
    step = _round_up(highest / 4)
    if isinstance(highest, int):
        step = math.ceil(step)
    steps = math.ceil(highest / step)

    def x(day: date) -> float:
        return round(LEFT + (RIGHT - LEFT) * ((day - first).days / span if span else 0.5), 1)

    def y(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * value / (steps * step), 1)

    points = [Point(x(day), y(value), day, written(value)) for day, value in sorted(values.items())]
    return Chart(title, about, points, [(y(k * step), written(k * step)) for k in range(steps + 1)], first, last)


def _round_up(value: float) -> float:
    unit = 10.0 ** math.floor(math.log10(value))
    return next(unit * factor for factor in (1, 2, 2.5, 5, 10) if unit * factor >= value)

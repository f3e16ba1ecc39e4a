from datetime import date

import pytest

from itemcf_tasks.explorer import chart, numbers

FIRST, LAST = date(2026, 1, 1), date(2026, 1, 5)


def test_points_are_placed_by_date_and_from_zero():
    drawn = chart.draw("", "", {LAST: 400, FIRST: 0, date(2026, 1, 2): 200}, numbers.count, first=FIRST, last=LAST)
    assert [(point.x, point.y) for point in drawn.points] == [
        (chart.LEFT, chart.BOTTOM),
        (chart.LEFT + (chart.RIGHT - chart.LEFT) / 4, (chart.TOP + chart.BOTTOM) / 2),
        (chart.RIGHT, chart.TOP),
    ]


@pytest.mark.parametrize(
    ("value", "written", "ticks"),
    [
        (1, numbers.count, "0 1"),
        (9, numbers.count, "0 3 6 9"),
        (0.0, numbers.score, "0 1"),
        (0.087, numbers.percent, "0% 2.5% 5% 7.5% 10%"),
    ],
)
def test_ticks_are_round_and_distinct(value, written, ticks):
    drawn = chart.draw("", "", {FIRST: value}, written, first=FIRST, last=FIRST)
    assert [text for _, text in drawn.ticks] == ticks.split()


def test_small_scores_have_no_exponent():
    assert [numbers.score(value) for value in (5.802e-5, -0.25, 99.99, 12345.6)] == [
        "0.000058",
        "-0.25",
        "100",
        "12,346",
    ]

"""A report as one HTML page. This works out where things go in the charts, and report.html draws them."""

import math
from dataclasses import dataclass

import jinja2

from itemcf_tasks.evaluation import text
from itemcf_tasks.evaluation.report import Estimate, Group, Report


@dataclass(frozen=True)
class Bar:
    """Places are percentages of the chart's width."""

    model: str
    label: str
    zero: float
    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class LineChart:
    """Places are percentages of the plot, from its top left corner."""

    lines: dict[str, list[tuple[float, float]]]  # by model
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    has_dots: bool


def as_html(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("itemcf_tasks.evaluation", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    ndcg = {name: scores.ndcg for name, scores in report.models.items()}
    gains = {name: difference.ndcg for name, difference in report.differences.items()}
    return environment.get_template("report.html").render(
        report=report,
        text=text,
        colours={name: number for number, name in enumerate(report.models)},
        ndcg_bars=_bars(ndcg, label_format=".4f"),
        difference_bars=_bars(gains, label_format="+.4f"),
        history_chart=_groups_chart(report.by_history, [group.name for group in report.by_history]),
        folds_chart=_groups_chart(report.folds, [f"fold {number + 1}" for number in range(len(report.folds))]),
        concentration_chart=_concentration_chart(report),
    )


def _bars(estimates: dict[str, Estimate], label_format: str) -> list[Bar]:
    """The scale includes zero, so that a small difference looks small."""
    least = min([0, *(estimate.low for estimate in estimates.values())])
    most = max([0, *(estimate.high for estimate in estimates.values())])

    def place(value: float) -> float:
        return round(100 * (value - least) / ((most - least) or 1), 2)

    return [
        Bar(
            model=name,
            label=format(estimate.mean, label_format),
            zero=place(0),
            mean=place(estimate.mean),
            low=place(estimate.low),
            high=place(estimate.high),
        )
        for name, estimate in estimates.items()
    ]


def _groups_chart(groups: list[Group], labels: list[str]) -> LineChart:
    highest = max(ndcg for group in groups for ndcg in group.ndcg.values()) or 1
    unit = 10.0 ** math.floor(math.log10(highest / 4))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= highest / 4)
    steps = math.ceil(highest / step)
    places = [round(100 * (number + 0.5) / len(groups), 2) for number in range(len(groups))]
    lines = {
        model: [(x, _from_top(group.ndcg[model] / (steps * step))) for x, group in zip(places, groups, strict=True)]
        for model in groups[0].ndcg
    }
    return LineChart(
        lines=lines,
        x_ticks=list(zip(places, labels, strict=True)),
        y_ticks=[(_from_top(number / steps), f"{number * step:g}") for number in range(steps + 1)],
        has_dots=True,
    )


def _concentration_chart(report: Report) -> LineChart:
    item_count, _ = report.models[report.subject].concentration[-1]
    decades = math.log10(item_count) or 1
    lines = {
        name: [(round(100 * math.log10(count) / decades, 2), _from_top(share)) for count, share in scores.concentration]
        for name, scores in report.models.items()
    }
    return LineChart(
        lines=lines,
        x_ticks=[(round(100 * power / decades, 2), f"{10**power:,}") for power in range(int(decades) + 1)],
        y_ticks=[(_from_top(share), f"{share:.0%}") for share in (0, 0.25, 0.5, 0.75, 1)],
        has_dots=False,
    )


def _from_top(share: float) -> float:
    return round(100 * (1 - share), 2)

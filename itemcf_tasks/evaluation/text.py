"""A report in words and tables. The terminal and the page show the same ones."""

from dataclasses import dataclass

from itemcf_tasks.evaluation.report import METRICS, Accuracy, Estimate, Group, Report


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        rows = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([self.caption, *lines])


def as_text(report: Report) -> str:
    tables = [accuracy_table(report), lists_table(report)]
    if len(report.folds) > 1:
        tables.append(folds_table(report))
    if report.differences:
        tables.append(differences_table(report))
    sections = ["\n".join(introduction(report)), *map(str, tables), "\n".join(verdicts(report))]
    return "\n\n".join(filter(None, sections))


def introduction(report: Report) -> list[str]:
    return [
        f"Held out {report.held_out}: {report.test_rows:,} rows.",
        f"{report.users:,} users count. Left out are {report.new_users:,} new users, who have no history, and "
        f"{report.users_with_nothing_new:,} with no relevant item.",
    ]


def verdicts(report: Report) -> list[str]:
    """For each other model, whether the subject beats it."""
    sentences = []
    for other, difference in report.differences.items():
        if difference.ndcg.direction == "unclear":
            sentences.append(f"The nDCG of {report.subject} and {other} cannot be told apart.")
            continue
        better, worse = (report.subject, other) if difference.ndcg.direction == "higher" else (other, report.subject)
        sentences.append(f"{better} ranks better than {worse}, by {abs(difference.ndcg.mean):.4f} in nDCG.")
    return sentences


def accuracy_table(report: Report) -> Table:
    return Table(
        caption=f"Accuracy of lists of {report.k}, with 95% confidence intervals",
        header=["", *METRICS.values()],
        rows=[[name, *map(interval, _estimates(scores))] for name, scores in report.models.items()],
    )


def differences_table(report: Report) -> Table:
    return Table(
        caption=f"{report.subject} minus each other model, paired by user",
        header=["", *METRICS.values()],
        rows=[[name, *map(signed_interval, _estimates(gains))] for name, gains in report.differences.items()],
    )


def lists_table(report: Report) -> Table:
    rows = [
        [
            name,
            f"{scores.coverage:.1%}",
            f"{scores.novelty:.1f} bits",
            f"{scores.gini:.3f}",
            f"{scores.top_item_share:.1%}",
            f"{scores.personal_share:.1%}",
        ]
        for name, scores in report.models.items()
    ]
    return Table("The lists of all users", ["", "coverage", "novelty", "Gini", "top item", "personal"], rows)


def folds_table(report: Report) -> Table:
    return _groups_table("nDCG by fold", report.folds, report)


def history_table(report: Report) -> Table:
    caption = "nDCG by the length of the user's history"
    if len(report.folds) > 1:
        caption += "; a user is counted in each fold"
    return _groups_table(caption, report.by_history, report)


def interval(estimate: Estimate) -> str:
    return f"{estimate.mean:.4f} ({estimate.low:.3f}-{estimate.high:.3f})"


def signed_interval(estimate: Estimate) -> str:
    return f"{estimate.mean:+.4f} ± {(estimate.high - estimate.low) / 2:.4f}"


def _groups_table(caption: str, groups: list[Group], report: Report) -> Table:
    rows = [[group.name, f"{group.users:,}", *(f"{ndcg:.4f}" for ndcg in group.ndcg.values())] for group in groups]
    return Table(caption, ["", "users", *report.models], rows)


def _estimates(accuracy: Accuracy) -> list[Estimate]:
    return [getattr(accuracy, metric) for metric in METRICS]

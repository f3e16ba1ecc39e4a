"""What `evaluate` finds. Its JSON is this model, field for field."""

import os
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
from pydantic import BaseModel

METRICS = {"ndcg": "nDCG", "precision": "precision", "recall": "recall", "map": "MAP", "hit_rate": "hit rate"}
LIST_FIGURES = ("coverage", "novelty", "gini", "top_item_share", "personal_share")


class Estimate(BaseModel, frozen=True):
    """A mean over users, and its 95% confidence interval."""

    mean: float
    low: float
    high: float

    @property
    def direction(self) -> Literal["higher", "lower", "unclear"]:
        """Of a difference: which side of zero its whole interval is on."""
        if self.low > 0:
            return "higher"
        return "lower" if self.high < 0 else "unclear"


class Accuracy(BaseModel, frozen=True):
    ndcg: Estimate
    precision: Estimate
    recall: Estimate
    map: Estimate
    hit_rate: Estimate


class Scores(Accuracy, frozen=True):
    """One model's figures. Those after the accuracy describe the lists of all users, and are means over the folds."""

    coverage: float  # the share of the training items that are in some list
    novelty: float  # the mean of -log2(the share of users who have the item), over the recommendations
    gini: float  # 0 if all training items are recommended equally often, and near 1 if a few take everything
    top_item_share: float  # the share of the lists that have the most recommended item
    personal_share: float  # the share of the recommendations that come from the user's own items
    concentration: list[tuple[int, float]]  # in the last fold: n, and the n most recommended items' share of all
    notes: list[str]  # what the jobs said in the last fold


class Group(BaseModel, frozen=True):
    """Some of the users who count: those of one fold, or those with histories of about one length."""

    name: str
    users: int
    ndcg: dict[str, float]  # by model


class Report(BaseModel, frozen=True):
    """Print it for the tables that `itemcf evaluate` shows."""

    k: int
    held_out: str
    how_read: list[str]
    train_rows: int  # in the last fold
    test_rows: int  # This and the two counts of users who are left out are sums over the folds.
    users: int
    new_users: int
    users_with_nothing_new: int
    models: dict[str, Scores]
    subject: str  # the model under test
    differences: dict[str, Accuracy]  # the subject's figures minus each other model's, paired by user
    folds: list[Group]
    by_history: list[Group]

    def __str__(self) -> str:
        from itemcf_tasks.evaluation.text import as_text

        return as_text(self)

    def to_arrow(self) -> pa.Table:
        """One row for each model."""
        rows = []
        for name, scores in self.models.items():
            row: dict[str, Any] = {"model": name}
            for metric in METRICS:
                estimate: Estimate = getattr(scores, metric)
                row |= {metric: estimate.mean, f"{metric}_low": estimate.low, f"{metric}_high": estimate.high}
            rows.append(row | {figure: getattr(scores, figure) for figure in LIST_FIGURES})
        return pa.Table.from_pylist(rows)

    def to_pandas(self) -> Any:
        return self.to_arrow().to_pandas()

    def to_polars(self) -> Any:
        import polars

        return polars.from_arrow(self.to_arrow())

    def write_html(self, path: str | os.PathLike[str]) -> None:
        """One page with charts, which needs no other file."""
        from itemcf_tasks.evaluation.page import as_html

        Path(path).write_text(as_html(self), encoding="utf-8")
